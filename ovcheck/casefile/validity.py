"""Holds a case's points to the spec and to the limits, and blames the key that is at fault."""

import contextlib
import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import onnx

from ovcheck import reference
from ovcheck.casefile.case import Case, name_or_position
from ovcheck.casefile.inputs import OutputType
from ovcheck.errors import InputError, Mistakes, SourceLocation
from ovcheck.ir.build import INVALID_MODEL
from ovcheck.ir.container_types import is_container_port
from ovcheck.ir.graph import Graph, known_shape
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import numpy_type
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.conversion import checked_shape
from ovcheck.operators.constraints.check import OUTPUTS, Key, Violation
from ovcheck.operators.operator import NoReference
from ovcheck.operators.signature import NotInSchema, Signature
from ovcheck.operators.validity import Invalid, tolerated
from ovcheck.plan.points import Block, Points
from ovcheck.reference.interpreter import CONTAINER_OPS
from ovcheck.reference.validator import Validator

if TYPE_CHECKING:
    from ovcheck.casefile.graph_validity import GraphCheck

# How many of the points that may differ in validity are checked here. An invalid point that this check
# misses is still never judged.
_MOST_POINTS = {Node: 10_000, Graph: 1000}
_MOST_MODELS = 1000  # that go through ONNX's inference; more would hold up the start of a run
_SECOND_LOOKS = 16  # at other points, in case only the data made a node invalid


def validated(case: Case, points: Points) -> tuple[Points, dict[str, OutputType]]:
    """Checks the points, and returns them with their largest result noted, and the outputs' dtypes.

    Raises InputError.
    """
    validator = Validator(strict=not _is_model_file(points.subject))
    check = _check_for(case, points.subject, validator)
    (first,) = points.blocks(np.zeros(1, int))
    check.point(first)

    def other_blocks(names: Collection[str], most: int) -> Iterable[Block]:
        """Points that differ from the first in these inputs, unless a mistake leaves them in doubt."""
        if case.unread_among("dtype", "combine"):
            return ()
        return points.blocks(_differing(points, names, most))

    def check_points(names: Collection[str], most: int) -> None:
        for block in other_blocks(names, most):
            for position in range(block.count):
                check.point(block.point(position))

    check_points({*check.settings, *points.mixed_shapes}, _MOST_POINTS[type(points.subject)])
    if check.mistakes(points):
        check_points(points.sources, _SECOND_LOOKS)
    Mistakes(check.mistakes(points)).check()
    types = output_types(case, first)
    for block in other_blocks(points.model_changers, _MOST_MODELS):
        output_types(case, block)
    return replace(points, largest_result=validator.largest), types


def _is_model_file(subject: Node | Graph) -> bool:
    """Whether a tool wrote the subject, and not the case's author. A saved finding's subject is one too."""
    return isinstance(subject, Graph) and subject.must_load


def _check_for(case: Case, subject: Node | Graph, validator: Validator) -> "_NodeCheck | GraphCheck":
    if isinstance(subject, Node):
        return _NodeCheck(case, validator)
    from ovcheck.casefile.graph_validity import GraphCheck  # an `op` case starts sooner without it

    return GraphCheck(case, subject, validator)


@dataclass
class _NodeCheck:
    """Checks the points of an `op` case, where every violation is a mistake at once."""

    case: Case
    validator: Validator

    @property
    def settings(self) -> set[str]:
        return self.validator.read

    def point(self, block: Block) -> None:
        assert isinstance(block.subject, Node)
        try:
            self.validator.call(block.subject, block.tensors)
        except Invalid as invalid:
            raise blamed(self.case, invalid) from None

    def mistakes(self, points: Points) -> list[InputError]:
        return []


def _differing(points: Points, names: Collection[str], most: int) -> Array:
    """Points that differ from the first in these inputs: all of them, or `most` spread over them."""
    counts = [points.sources[axis[0]].count for axis in points.axes]
    sizes = [1 if set(axis).isdisjoint(names) else n for axis, n in zip(points.axes, counts, strict=True)]
    total = math.prod(sizes)
    if total == 1:
        return np.zeros(0, int)
    chosen = np.linspace(1, total - 1, min(total - 1, most)).round().astype(int)
    return np.asarray(np.ravel_multi_index(np.unravel_index(chosen, sizes), counts))


def blamed(case: Case, invalid: Invalid) -> InputError:
    """The violations of an `op` case as one error, each at the key that gives its input or attribute."""
    signature = Signature(invalid.node.op, invalid.node.opset)
    places: dict[Key, SourceLocation] = {OUTPUTS: case.place_of("outputs", "op")}
    for kind, keys in (("input", case.inputs), ("attribute", case.section("attributes"))):
        for key, item in keys.items():
            with contextlib.suppress(NotInSchema):
                places.setdefault(signature.locate(name_or_position(key), kind), item.place)
    errors = []
    for violation in invalid.violations:
        section = "attributes" if isinstance(violation.key, str) else "inputs"
        place = places.get(violation.key) or case.place_of(section, "op")
        errors.append(place.error(violation.message))
    return InputError.of(errors)


def output_types(case: Case, block: Block) -> dict[str, OutputType]:
    """The outputs' dtypes, by ONNX's inference, which also checks nodes that the reference cannot reach.

    Raises InputError.
    """
    place = case.place_of("graph", "model", "inputs", "sweep", "attributes")
    try:
        graph = _inferred(block).graph
    except (*INVALID_MODEL, ValueError) as error:
        from ovcheck.ir.structure import onnx_message  # only a wrong case needs it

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
    return {port.name: _output_type(port, block.subject, place) for port in graph.output}


def _inferred(block: Block) -> onnx.ModelProto:
    """The block's model with its inferred shapes. Raises one of INVALID_MODEL if the spec refuses it."""
    if any(map(tolerated, block.subject.nodes)):  # only in a model's file, and ONNX would refuse that node
        return onnx.shape_inference.infer_shapes(block.model())
    return block.infer_shapes()


def _output_type(port: onnx.ValueInfoProto, subject: Node | Graph, place: SourceLocation) -> OutputType:
    """Raises InputError if an output of that type cannot be judged."""
    if is_container_port(port):
        if isinstance(subject, Node) and subject.op.startswith(CONTAINER_OPS):
            raise place.error(f"the output '{port.name}' is not a tensor. Use 'graph' instead of 'op'.")
        return port.type
    code = port.type.tensor_type.elem_type
    if not code or not dtypes.is_supported(numpy_type(code)):
        fix = "Use a graph that casts it to another."
        raise place.error(f"the output '{port.name}' has a type that ovcheck does not support. {fix}")
    return numpy_type(code)


def _vectors_for_scalars(node: Node, block: Block) -> list[Violation]:
    """A violation for each constant of shape [1] where a scalar belongs.

    ONNX lets such a tensor pass if it is fed, but not always if it is a constant.
    """
    signature = Signature(node.op, node.opset)
    return [
        Violation(position, f"{node.op}'s {name} needs a scalar, and has the shape [1]. Remove the brackets.")
        for position, name in enumerate(node.inputs)
        if name in block.constants and block.tensors[name].shape == (1,) and signature.takes_scalar(position)
    ]


def output_shapes(points: Points) -> dict[str, tuple[int, ...]]:
    """The shapes of the first point's outputs, where the spec settles them."""
    block = points.first_block()
    if all(record.evaluation.verified for record in reference.records(block.subject)):
        with contextlib.suppress(NoReference), np.errstate(all="ignore"):
            truths = reference.truths(block.subject, block.stacks)
            return {
                name: truth.value.shape[1:] for name, truth in truths.items() if not truth.wholly_undefined
            }
    shapes = ((port.name, known_shape(port, {})) for port in block.infer_shapes().graph.output)
    return {name: shape for name, shape in shapes if shape is not None}
