"""Holds a case's points to the spec and to the limits, and blames the key that is at fault."""

import contextlib
import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np
import onnx

from ovcheck import reference
from ovcheck.casefile.case import SHORTHAND_KEY, Case
from ovcheck.errors import InputError, Mistakes, SourceLocation
from ovcheck.ir.build import INVALID_MODEL
from ovcheck.ir.graph import Graph, declared_shape, has_shape, known_shape
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import numpy_type
from ovcheck.ir.structure import onnx_message
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.conversion import checked_shape
from ovcheck.operators.constraints.check import OUTPUTS, Key, Violation
from ovcheck.operators.operator import NoReference
from ovcheck.operators.signature import Mismatch, Signature
from ovcheck.operators.validity import Invalid
from ovcheck.plan.points import Block, Points
from ovcheck.reference.validator import Validator

# Of the points that may differ in validity. One that is not among them is still never judged.
_MOST_POINTS = {Node: 10_000, Graph: 1000}
_MOST_MODELS = 1000


def validated(case: Case, points: Points) -> tuple[Points, dict[str, DType]]:
    """The points, told their largest result, and the outputs' dtypes. Raises InputError."""
    validator = Validator()
    (first,) = points.blocks(np.zeros(1, int))
    _check_point(case, first, validator)
    types = output_types(case, first)
    if not case.unread_among("dtype", "combine"):
        most = _MOST_POINTS[type(points.subject)]
        for block in points.blocks(_differing(points, {*validator.read, *points.mixed_shapes}, most)):
            for position in range(block.count):
                _check_point(case, block.point(position), validator)
        for block in points.blocks(_differing(points, points.model_changers, _MOST_MODELS)):
            output_types(case, block)
    return replace(points, largest_result=validator.largest), types


def _differing(points: Points, names: Collection[str], most: int) -> Array:
    """Points that differ from the first in these inputs: all of them, or `most` spread over them."""
    counts = [points.sources[axis[0]].count for axis in points.axes]
    sizes = [1 if set(axis).isdisjoint(names) else n for axis, n in zip(points.axes, counts, strict=True)]
    if (total := math.prod(sizes)) == 1:
        return np.zeros(0, int)
    chosen = np.linspace(1, total - 1, min(total - 1, most)).round().astype(int)
    return np.asarray(np.ravel_multi_index(np.unravel_index(chosen, sizes), counts))


def _check_point(case: Case, block: Block, validator: Validator) -> None:
    subject, mistakes = block.subject, Mistakes()
    if isinstance(subject, Node):
        try:
            validator.call(subject, block.tensors)
        except Invalid as invalid:
            raise blamed(case, invalid) from None
        return
    place = case.place_of("graph", "model")
    mistakes.add(*_dimensions_at_odds(case, subject, block.tensors))
    mistakes.check()
    outputs = validator.walk(subject, block.tensors)
    for found in validator.invalid:
        mistakes.add(*(subject.mistake(found.node.proto, place, item.message) for item in found.violations))
    for port in subject.model.graph.output:
        if port.name in outputs:
            mistakes.add(*_against_declaration(subject, port, outputs[port.name], place))
    mistakes.check()


def blamed(case: Case, invalid: Invalid) -> InputError:
    """For an `op` case."""
    signature, errors = Signature(invalid.node.op, invalid.node.opset), []
    places: dict[Key, SourceLocation] = {OUTPUTS: case.place_of("outputs", "op")}
    for kind, keys in (("input", case.inputs), ("attribute", case.section("attributes"))):
        for key, item in keys.items():
            with contextlib.suppress(Mismatch):
                places.setdefault(signature.locate(0 if key == SHORTHAND_KEY else key, kind), item.place)
    for violation in invalid.violations:
        section = "attributes" if isinstance(violation.key, str) else "inputs"
        errors.append((places.get(violation.key) or case.place_of(section, "op")).error(violation.message))
    return InputError.of(errors)


def _dimensions_at_odds(case: Case, graph: Graph, tensors: Mapping[str, Array]) -> Iterator[InputError]:
    """Exporters reuse names such as 'batch' for sizes that differ, so a model file is not held to this."""
    first: dict[str, tuple[str, int]] = {}
    for port in () if graph.must_load else graph.model.graph.input:
        shape = tensors[port.name].shape if port.name in tensors else ()
        for name, size in zip(declared_shape(port) or (), shape, strict=False):
            if isinstance(name, str) and name != "?":
                other, wanted = first.setdefault(name, (port.name, size))
                if size != wanted:
                    written = {str(key).lower(): spec.place for key, spec in case.inputs.items()}
                    yield (written.get(port.name.lower()) or case.place_of("inputs", "shape", "graph")).error(
                        f"'{port.name}' needs the size {wanted} for {name}, as '{other}' has, and has "
                        f"{size}. Change it, or give the dimension another name."
                    )


def _against_declaration(
    graph: Graph, port: onnx.ValueInfoProto, result: Array, place: SourceLocation
) -> Iterator[InputError]:
    code, place = port.type.tensor_type.elem_type, graph.places.get("", place)
    if code and numpy_type(code) != result.dtype and result.dtype in dtypes.TYPES:
        declared, found = numpy_type(code).name, result.dtype.name
        yield place.error(f"the output '{port.name}' is declared as {declared}, and is {found}. Change one.")
    elif not has_shape(port, result.shape) and not graph.must_load:
        sizes = ", ".join(map(str, declared_shape(port) or ()))
        yield place.error(
            f"the output '{port.name}' is declared with the shape [{sizes}], and has {list(result.shape)}. "
            "Change one."
        )


def output_types(case: Case, block: Block) -> dict[str, DType]:
    """By ONNX's own inference, which also holds the nodes that the reference cannot reach."""
    place = case.place_of("graph", "model", "inputs", "sweep", "attributes")
    try:
        graph = block.infer_shapes().graph
    except (*INVALID_MODEL, ValueError) as error:
        if isinstance(block.subject, Node) and (vectors := _vectors_for_scalars(block.subject, block)):
            raise blamed(case, Invalid(block.subject, vectors)) from error
        refusal = f"ONNX refuses these inputs and attributes at opset {block.subject.opset}"
        raise place.error(f"{refusal}: {onnx_message(error)}") from error
    largest = max((tensor.size for tensor in block.tensors.values()), default=0)
    largest = max([largest, *(math.prod(tensor.dims) for tensor in graph.initializer)])
    for port in (*graph.value_info, *graph.output):
        shape = tuple(max(size.dim_value, 0) for size in port.type.tensor_type.shape.dim)
        if math.prod(shape) > largest:
            checked_shape(shape, place)
    codes = {port.name: port.type.tensor_type.elem_type for port in graph.output}
    types = {name: numpy_type(code) for name, code in codes.items() if code}
    for name in codes:
        if name not in types or types[name] not in dtypes.TYPES:
            fix = "Use a graph that turns it into one."
            raise place.error(f"the output '{name}' is not a numeric tensor. {fix}")
    return types


def _vectors_for_scalars(node: Node, block: Block) -> list[Violation]:
    """ONNX lets a fed vector of one value stand for a scalar, but not always a constant one."""
    signature = Signature(node.op, node.opset)
    return [
        Violation(position, f"{node.op}'s {name} needs a scalar, and has the shape [1]. Remove the brackets.")
        for position, name in enumerate(node.inputs)
        if name in block.constants and block.tensors[name].shape == (1,) and signature.takes_scalar(position)
    ]


def output_shapes(points: Points) -> dict[str, tuple[int, ...]]:
    """Of the first point, where the spec settles them."""
    block = points.first_block()
    if all(record.verified for record in reference.records(block.subject)):
        with contextlib.suppress(NoReference), np.errstate(all="ignore"):
            truths = reference.truths(block.subject, block.stacks)
            return {
                name: truth.value.shape[1:] for name, truth in truths.items() if not truth.wholly_undefined
            }
    shapes = ((port.name, known_shape(port, {})) for port in block.infer_shapes().graph.output)
    return {name: shape for name, shape in shapes if shape is not None}
