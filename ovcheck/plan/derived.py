"""Probes that every operator gets, made from its own probes and its schema."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from onnx import defs

from ovcheck.ir import schemas
from ovcheck.ir.build import INVALID_MODEL
from ovcheck.ir.node import Node
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.sources import Listed, Source, Swept, fixed
from ovcheck.operators import Call
from ovcheck.operators.probe import ProbeContext
from ovcheck.operators.registry import operator
from ovcheck.operators.signature import Signature
from ovcheck.operators.validity import Invalid, validate
from ovcheck.plan.points import Points
from ovcheck.plan.variant import Experiment
from ovcheck.reference.node import point_call

DYNAMIC = "dynamic-dimensions"
_PLAIN = ("ordinary", "defaults")  # the hazards that set a probe apart from no other
_UNSWEPT_SHAPE = (3, 17)  # for an input that a probe sweeps: several rows, each a vector and a tail


def probed_dtypes(op: str, allowed: Sequence[DType]) -> list[DType]:
    """The dtypes that a scan tries unasked. Dozens of operators admit low-bit types only to move them."""
    numerics = operator(op).numerics
    converts = numerics.casts or numerics.quantizes or numerics.dequantizes or numerics.unpacks
    return [dtype for dtype in allowed if converts or not dtypes.is_low_bit(dtype)]


def check_points(points: Points) -> None:
    """Raises Invalid or one of INVALID_MODEL unless the first point is a valid call."""
    validate(point_call(_node(points), points.first_block().stacks), types=True, strict=True)
    points.first_block().infer_shapes()


def with_dynamic_dimensions(context: ProbeContext, probed: Sequence[Experiment]) -> Iterator[Experiment]:
    """The plainest probe that feeds a tensor, in a model that leaves its dimensions open."""
    if base := plainest(item for item in probed if fed_size(item.points)):
        sources = {name: unswept(context, source) for name, source in base.points.sources.items()}
        points = replace(base.points, sources=sources)
        if axes := _free_axes(points):
            points = replace(points, subject=_node(points).as_dynamic(axes))
            yield Experiment(points, probe_name(base, DYNAMIC), base.tolerance)


def with_other_types(
    signature: Signature, context: ProbeContext, probed: Sequence[Experiment], kept: Collection[int]
) -> Iterator[Experiment]:
    """Each type that the schema admits for an input, and that no probe gives it.

    The variant settles the first open type. The inputs at the positions in `kept` stay as they are.
    """
    choices = _type_choices(signature)
    settled = {formal.type_str for formal, _ in choices[:1]} | {signature.formal(i).type_str for i in kept}
    choices = [(formal, allowed) for formal, allowed in choices if formal.type_str not in settled]
    if not choices:
        return
    seen = {pair for item in probed for pair in _input_types(signature, item.points).items()}
    for formal, allowed in choices:
        having = [item for item in probed if formal.name in _input_types(signature, item.points)]
        if not having:
            continue
        for dtype in allowed:
            if (formal.name, dtype) not in seen:
                for item in _retyped(signature, context, having, formal.name, dtype):
                    seen |= _input_types(signature, item.points).items()
                    yield item


def with_optional_inputs(
    signature: Signature, dtype: DType, probed: Sequence[Experiment], further: Iterable[Experiment]
) -> Iterator[Experiment]:
    """For each input that a variant's own probes leave out, the first of `further` that has it in `dtype`."""
    missing = {
        formal.name
        for formal, allowed in _type_choices(signature)
        if dtype in allowed and any(map(dtypes.is_float, allowed))  # an index does not follow the variant
    }
    for item in probed:
        node = _node(item.points)
        missing -= {formal for formal, name in zip(node.formal_inputs, node.inputs, strict=False) if name}
    if not missing:
        return
    for item in further:
        if item.is_large:
            continue
        types = _input_types(signature, item.points)
        if given := {name for name in missing if name in types and types[name] == dtype}:
            missing -= given
            yield item
        if not missing:
            return


@cache
def _type_choices(signature: Signature) -> list[tuple[defs.OpSchema.FormalParameter, list[DType]]]:
    """The inputs that admit several types, with those types."""
    typed = (
        (formal, probed_dtypes(signature.op, schemas.allowed_dtypes(formal))) for formal in signature.formals
    )
    return [(formal, allowed) for formal, allowed in typed if len(allowed) > 1]


def _free_axes(points: Points) -> dict[str, list[int]]:
    """By fed input, the axes whose length is not fixed by the spec, a constant or an output's rank."""
    node = _node(points)
    tensors = points.first_block().tensors
    fed = [(name, tensor.shape) for name, tensor in tensors.items() if name not in points.constants]
    lengths = {(name, axis): length for name, shape in fed for axis, length in enumerate(shape)}

    @cache
    def ranks(doubled: frozenset[tuple[str, int]]) -> list[int] | None:
        """The outputs' ranks if these axes are twice as long. None if that call is invalid."""
        grown = dict(tensors)
        for name, axis in doubled:
            grown[name] = grown[name].repeat(2, axis)
        with contextlib.suppress(Invalid):
            shapes = validate(Call(node, tuple(grown.get(name) for name in node.inputs))).shapes
            return [len(shape) for shape in shapes]
        return None

    free: set[tuple[str, int]] = set()
    for (name, axis), length in lengths.items():
        # An axis may have to grow with the same axis of other inputs, or with all that are as long.
        alike = frozenset(place for place in lengths if lengths[place] == length)
        same_axis = frozenset(place for place in alike if place[1] == axis)
        for group in (frozenset([(name, axis)]), same_axis, alike):
            if ranks(group) == ranks(frozenset()):
                free |= group
                break
    by_input: dict[str, list[int]] = {}
    for name, axis in sorted(free):
        by_input.setdefault(name, []).append(axis)
    return by_input


def _node(points: Points) -> Node:
    assert isinstance(points.subject, Node)
    return points.subject


def _distinguishing_hazards(experiment: Experiment) -> list[str]:
    """The hazards in the experiment's probe name, without the plain ones."""
    return [feature for feature in experiment.probe.split(",") if feature not in _PLAIN]


def probe_name(base: Experiment, feature: str) -> str:
    return ",".join([*_distinguishing_hazards(base), feature])


def fed_size(points: Points) -> int:
    """The number of elements of the largest fed input that has a dimension."""
    tensors = points.first_block().tensors.items()
    return max((item.size for name, item in tensors if item.ndim and name not in points.constants), default=0)


def plainest(experiments: Iterable[Experiment]) -> Experiment | None:
    """The largest experiment with no special hazard, or else the first. Dimensions of 1 hide mistakes."""
    candidates = list(experiments)
    plain = [item for item in candidates if not _distinguishing_hazards(item)]
    return max(plain or candidates[:1], key=lambda item: fed_size(item.points), default=None)


def unswept(context: ProbeContext, source: Source) -> Source:
    """Ordinary values in place of a sweep. Any other source stays."""
    if isinstance(source, Swept):
        return fixed(replace(context, dtype=source.sweep.dtype).normal(*_UNSWEPT_SHAPE))
    return source


def _input_types(signature: Signature, points: Points) -> dict[str, DType]:
    """The dtype of each input that is given, by its name in the schema."""
    stacks = points.first_block().stacks
    names = enumerate(_node(points).inputs)
    return {signature.formal(i).name: stacks[name].dtype for i, name in names if name}


def _retyped(
    signature: Signature, context: ProbeContext, having: Sequence[Experiment], name: str, dtype: DType
) -> Iterator[Experiment]:
    """The plainest probe with that input in `dtype`, and those of its session that vary other inputs."""
    variable = next(formal.type_str for formal in signature.formals if formal.name == name)
    numeric = [item for item in having if _input_types(signature, item.points)[name] != dtypes.BOOL]
    base = plainest(numeric or having)
    assert base is not None
    inputs = enumerate(_node(base.points).inputs)
    changed = [given for i, given in inputs if given and signature.formal(i).type_str == variable]

    def stacks(experiment: Experiment) -> list[Array]:
        sources = (experiment.points.sources[given] for given in changed)
        return [source.take(np.arange(source.count)) for source in sources]

    before = stacks(base)
    after = [np.asarray(rows > 0) if dtype == dtypes.BOOL else context.cast(rows, dtype) for rows in before]
    # Real numbers may be rounded, but an index that changes may point outside its tensor.
    if any(dtypes.is_integer(a.dtype) and (a != b).any() for a, b in zip(before, after, strict=True)):
        return
    retyped = dict(zip(changed, map(Listed, after), strict=True))
    for item in having:
        if _session_key(item.points) == _session_key(base.points) and all(
            map(np.array_equal, stacks(item), before)
        ):
            # ONNX's shape inference reads some constants only as int64, so another type must be fed.
            for constants in (item.points.constants, item.points.constants.difference(changed)):
                points = replace(item.points, sources={**item.points.sources, **retyped}, constants=constants)
                with contextlib.suppress(Invalid, *INVALID_MODEL):
                    check_points(points)
                    yield replace(item, points=points, probe=probe_name(item, f"{name}={dtype.name}"))
                    break


def _session_key(points: Points) -> list[object]:
    """What decides whether two probes share a session."""
    parts: list[object] = [_node(points).proto]
    for name, rows in points.first_block().stacks.items():
        stored = rows.tobytes() if name in points.constants else None
        parts.append((rows.shape, rows.dtype, stored))
    return parts
