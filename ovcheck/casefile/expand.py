"""Expands a Case into its variants, and refuses what could not run, before anything runs."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
from onnx import TensorProto

from ovcheck import limits
from ovcheck.casefile import literals
from ovcheck.casefile.bind_op import bind_op, read_overrides
from ovcheck.casefile.case import Case
from ovcheck.casefile.inputs import OutputType, mistakes_alone, read_stated
from ovcheck.casefile.sweeps import without_skipped_points
from ovcheck.casefile.validity import blamed, output_shapes, output_types, validated
from ovcheck.errors import InputError, Mistakes, read_each, suggest
from ovcheck.ir import schemas
from ovcheck.ir.container_types import is_container_port
from ovcheck.ir.graph import Graph, graph_dtype
from ovcheck.ir.schemas import TYPE_VALUED, schema_at
from ovcheck.numerics import Array, DType, containers, dtypes
from ovcheck.numerics.conversion import Overflow
from ovcheck.operators.signature import Signature, case_dtypes, scan_dtypes
from ovcheck.plan.points import Points, can_batch
from ovcheck.plan.probes import broken_by_every_probe, probe_context, probe_experiments
from ovcheck.plan.variant import Experiment, Variant
from ovcheck.results.remarks import Reason, Remark, quoted


def plan(case: Case) -> list[Variant]:
    """The variants of a case. Raises InputError, with all the mistakes of the case."""
    mistakes = Mistakes()
    if case.op:
        variants = _op_variants(case, mistakes)
    else:
        variants = mistakes.each_reading(partial(_graph_variant, case), case.graphs)
    if not case.op and not case.graphs:
        for spec in case.inputs.values():
            mistakes.add(*mistakes_alone(spec, case.folder))
    if mistakes.found or not variants:
        with mistakes:
            _check_expect_alone(case, mistakes)
    mistakes.add(*case.mistakes)
    mistakes.check()
    if case.op and all(variant.skipped == Remark(Reason.NO_PROBE) for variant in variants):
        place = case.place_of("attributes", "op")
        raise place.error("no built-in probe fits this variant as given. Add 'inputs'.")
    return [replace(variant, session_options=case.session_options) for variant in variants]


def _graph_variant(case: Case, graph: Graph) -> Variant:
    from ovcheck.casefile.bind_graph import bind_graph  # an `op` case starts sooner without it

    variant = Variant(case.name, graph.op, graph.opset, graph_dtype(graph))
    return _with_case_inputs(case, variant, partial(bind_graph, graph=graph))


def _op_variants(case: Case, mistakes: Mistakes) -> list[Variant]:
    if signatures := mistakes.each(partial(_signature, case), case.opsets):
        return _variants_at(case, signatures, mistakes)
    # No named opset is valid, so the rest of the case is checked at the opset that gives the fewest mistakes.
    trials = []
    for opset in (schemas.default_opset(case.op), *schemas.since_versions(case.op)):
        trial = Mistakes()
        _variants_at(case, [Signature(case.op, opset)], trial)
        trials.append(trial.found)
    mistakes.add(*min(trials, key=len))
    return []


def _variants_at(case: Case, signatures: list[Signature], mistakes: Mistakes) -> list[Variant]:
    """A variant for each of these opsets and each of the case's dtypes. Wrong ones go to `mistakes`."""
    taken = (dtype for item in signatures for dtype in case_dtypes(item.schema))
    allowed = list(dict.fromkeys(taken))
    chosen = [dtype for dtype in case.dtypes if dtype in allowed]
    if refused := " or ".join(dtypes.name_of(dtype) for dtype in case.dtypes if dtype not in allowed):
        names = ", ".join(map(dtypes.name_of, allowed))
        error = case.place_of("dtype").error(f"{case.op} does not take {refused} here. Choose from: {names}.")
        mistakes.add(error)
        case = replace(case, unread={**case.unread, "dtype": error})
    if not chosen and "dtype" in case.unread:  # the rest is read in a dtype that holds most values
        roomy = [dtype for dtype in (dtypes.FLOAT32, dtypes.INT64, np.dtype("uint64")) if dtype in allowed]
        chosen = roomy[:1]
    written = case.fields["opset"].items() if "opset" in case.fields else []
    every_opset = any(str(item.value).lower() == "all" for item in written)

    def planned(pair: tuple[Signature, DType]) -> Variant:
        signature, dtype = pair
        variant = Variant(case.name, case.op, signature.opset, dtypes.name_of(dtype))
        try:
            return _op_variant(case, variant, signature, dtype)
        except InputError as error:
            # With `opset: all`, the case must fit the default opset. Other opsets that fail are skipped.
            if not every_opset or signature.opset == schemas.default_opset(case.op):
                raise
            reason = str(error.mistakes[0]).rstrip(".")
            return replace(variant, skipped=Remark(Reason.CASE_DOES_NOT_FIT, reason))

    return mistakes.each_reading(planned, product(signatures, chosen or allowed[:1]))


def _op_variant(case: Case, variant: Variant, signature: Signature, dtype: DType) -> Variant:
    if dtype not in case_dtypes(signature.schema):
        return replace(variant, skipped=Remark(Reason.NO_SUCH_DTYPE, case.op, dtypes.name_of(dtype)))
    if case.inputs or not signature.formals:
        return _with_case_inputs(case, variant, partial(bind_op, signature=signature, dtype=dtype))
    if dtype not in scan_dtypes(signature):
        return replace(variant, skipped=Remark(Reason.NO_PROBE))
    return _with_probes(case, variant, signature, dtype)


def _signature(case: Case, opset: int) -> Signature:
    if schema_at(case.op, opset) is None:
        first = schemas.since_versions(case.op)[0]
        place = case.place_of("opset")
        raise place.error(f"{case.op} does not exist at opset {opset}. Use {first} or later.")
    return Signature(case.op, opset)


def _with_probes(case: Case, variant: Variant, signature: Signature, dtype: DType) -> Variant:
    """The variant with the built-in probes as its experiments, for a case that gives no inputs."""
    mistakes = Mistakes(defer=(Overflow,))
    if "expect" in case.fields and "inputs" not in case.unread:
        mistakes.add(case.place_of("expect").error("'expect' needs one point. Add 'inputs'."))
    with mistakes:
        overrides = read_overrides(case, signature, dtype)
    context = replace(probe_context(signature, dtype), main_dtype=True)
    try:
        mistakes.check()
    except Overflow as overflow:
        return replace(variant, skipped=quoted(overflow))
    experiments = partial(probe_experiments, signature, context, overrides)
    first = next(experiments(), None)
    if first is None:
        if invalid := broken_by_every_probe(signature, context, overrides):
            raise blamed(case, invalid)
        return replace(variant, skipped=Remark(Reason.NO_PROBE))
    if any(name.lower() in TYPE_VALUED for name in case.section("attributes")):
        output_types(case, first.points.first_block())  # the output may be of a type that is not judged
    return replace(variant, experiments=experiments)


def _with_case_inputs(case: Case, variant: Variant, bind: "partial[Points]") -> Variant:
    """The variant with one experiment: the points that `bind` makes of the case's inputs, once checked."""
    notes: list[Remark] = []
    try:
        points = without_skipped_points(bind(case, notes=notes))
        if points.swept and case.zipped and points.count > 1:
            # A lone sweep has nothing to keep step with, and bisection needs it in order.
            points = bind(replace(case, zipped=False), notes=[])
        if not case.unread_among("dtype", "combine"):
            _check_counts(case, points)
        points, types = validated(case, points)
    except Overflow as overflow:
        return replace(variant, skipped=quoted(overflow))
    except MemoryError as error:
        place = case.place_of("graph", "model", "inputs")
        raise place.error("the inputs do not fit in memory. Use smaller shapes.") from error
    experiment = Experiment(points, tolerance=case.tolerance, expect=_expected_outputs(case, points, types))
    return replace(variant, experiments=lambda: [experiment], notes=tuple(notes))


def _check_counts(case: Case, points: Points) -> None:
    """Raises InputError if zipped inputs differ in length, or if the points are over a limit."""
    place = case.place_of("sweep", "inputs")
    for axis in points.axes:
        if len({points.sources[name].count for name in axis}) > 1:
            counts = ", ".join(f"{name} has {points.sources[name].count:,}" for name in axis)
            raise place.error(f"inputs that advance together need equally many points, but {counts}.")
    place.check_limit(points.count, "points", limits.POINTS, "Sweep fewer values.")
    if points.count > limits.UNBATCHED_POINTS and not can_batch(points):
        place.check_limit(points.count, "points that cannot be batched", limits.UNBATCHED_POINTS)
    changing = [axis for axis in points.axes if set(axis) & set(points.model_changers)]
    sessions = math.prod(points.sources[axis[0]].count for axis in changing)
    place.check_limit(sessions, "different constants", limits.SESSIONS, "Say 'constant: false'.")


def _expected_outputs(case: Case, points: Points, types: Mapping[str, OutputType]) -> dict[str, Array]:
    """The outputs that the case states for its one point, if it states any."""
    if "expect" not in case.fields:
        return {}
    if points.count != 1:
        raise case.place_of("expect").error(f"'expect' needs one point, but the case has {points.count:,}.")
    return _read_expect(case, types, output_shapes(points))


def _read_expect(
    case: Case, types: Mapping[str, OutputType], shapes: Mapping[str, tuple[int, ...]] = {}
) -> dict[str, Array]:
    """The tensors under `expect`, by output. They must have the `shapes` that are known."""
    by_lower = {name.lower(): name for name in types}

    def read(key: str) -> tuple[str, Array]:
        item = case.section("expect")[key]
        name = key if key in types else by_lower.get(key.lower())
        if name is None:
            raise item.error(f"there is no output '{key}'. {suggest(key, types)}")
        stated = read_stated(item, types[name])
        if containers.is_container(stated):
            return name, stated
        shape = shapes.get(name, stated.shape)
        if stated.shape != shape and (stated.ndim or math.prod(shape) != 1):
            fix = f" Write {{shape: {list(shape)}}}." if 0 in shape else ""
            raise item.error(f"{name} has the shape {list(shape)}, and this has {list(stated.shape)}.{fix}")
        return name, stated

    return dict(read_each(read, case.section("expect")))


def _may_give_other_than_numbers(case: Case) -> bool:
    """Whether an output may be a string or a container, as far as a case with a mistake tells."""
    ports = [port for graph in case.graphs for port in graph.model.graph.output]
    if any(
        is_container_port(port) or port.type.tensor_type.elem_type == TensorProto.STRING for port in ports
    ):
        return True
    if not case.op:
        return False
    outputs = Signature(case.op, schemas.default_opset(case.op)).schema.outputs
    if not all(map(schemas.allowed_dtypes, outputs)):
        return True
    return any(map(literals.holds_only_words, case.section("expect").values()))


def _check_expect_alone(case: Case, mistakes: Mistakes) -> None:
    """Checks the names and numbers under `expect`, when another mistake leaves the outputs' types unknown."""
    if _may_give_other_than_numbers(case):
        return
    names = [port.name for graph in case.graphs for port in graph.model.graph.output]
    if case.op and "outputs" not in case.fields:
        schema = Signature(case.op, schemas.default_opset(case.op)).schema
        if schema.max_output == len(schema.outputs):
            inputs = {formal.name for formal in schema.inputs}
            history = (formal.name for other in schemas.schema_history(case.op) for formal in other.outputs)
            names = [f"{name}_out" if name in inputs else name for name in history]
    types = dict.fromkeys(names or case.section("expect"), dtypes.FLOAT64)
    mistakes.each_reading(partial(_read_expect, case), [types])
