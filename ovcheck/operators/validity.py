"""Holds a call to its operator's constraints, and to those that all operators share."""

import contextlib
import re
from collections.abc import Iterable
from functools import cache
from weakref import WeakKeyDictionary

from onnx import TensorProto

from ovcheck.errors import suggest
from ovcheck.ir import schemas
from ovcheck.ir.node import Node
from ovcheck.numerics import dtypes
from ovcheck.operators import Call
from ovcheck.operators.constraints.check import Check, Shapes, Stop, Violation
from ovcheck.operators.operator import NoReference
from ovcheck.operators.registry import operator

# In every operator, these are 0 or 1. Runtimes differ on whether 2 means yes.
FLAGS = frozenset((
    "align_corners", "allowzero", "antialias", "broadcast", "ceil_mode", "center_point_box",
    "count_include_pad", "detect_negative", "detect_positive", "exclude_outside", "exclusive", "fmod",
    "input_forget", "interleaved", "inverse", "is_causal", "keepdims", "largest", "layout",
    "linear_before_reset", "noop_with_empty_axes", "onesided", "periodic", "reverse", "saturate",
    "select_last_index", "sorted", "spatial", "storage_order", "training_mode", "upper",
))  # fmt: skip

_TOLERATED: WeakKeyDictionary[Node, Violation] = WeakKeyDictionary()


class Invalid(NoReference):
    """The call breaks the spec, or would pass the limit on a tensor's size."""

    def __init__(self, node: Node, violations: Iterable[Violation], read: Iterable[int] = ()) -> None:
        """`read` has the positions of the inputs whose values mattered, and not only their shapes."""
        self.node = node
        self.read = frozenset(read)
        self.violations = list(violations)
        super().__init__(self.violations[0].message.rstrip("."))

    @property
    def too_large(self) -> bool:
        return any(violation.too_large for violation in self.violations)


def validate(call: Call, *, types: bool = False, strict: bool = False) -> Check:
    """Checks the call, and gives the outputs' shapes in the result. Raises Invalid.

    It computes nothing, so it is safe on any sizes. `types` also checks the dtypes. `strict` also refuses
    what the spec forbids although its meaning is plain, which is otherwise kept for `tolerated`.
    """
    check = Check(call)
    record = operator(call.node.op)
    if call.node.schema is None:
        return check
    with contextlib.suppress(Stop):
        _check_required_inputs(check)
        if types:
            _check_input_types(check)
            _check_named_types(check)
            check.stop_if_broken()
        _check_enumerations(check)
        check.stop_if_broken()
        check.shapes = record.spec.constraints(check) if record.spec.constraints else []
        check.stop_if_broken()
        _check_output_sizes(check, check.shapes)
    violations = [*check.tolerated, *check.violations] if strict else check.violations
    if violations:
        raise Invalid(call.node, violations, check.read)
    if check.tolerated:
        _TOLERATED[call.node] = check.tolerated[0]
    return check


def tolerated(node: Node) -> Violation | None:
    """How the node broke the spec in a call that `validate` let pass, if it did."""
    return _TOLERATED.get(node)


def validate_types(call: Call) -> None:
    """The part of `validate` that a reference does not repeat. Raises Invalid."""
    check = Check(call)
    _check_input_types(check)
    _check_named_types(check)
    if check.violations:
        raise Invalid(call.node, check.violations)


def _check_required_inputs(check: Check) -> None:
    """Refuses a required input that is left out. ONNX's checker misses a variadic one, and runtimes crash."""
    schema = check.call.node.schema
    assert schema is not None
    for position, tensor in enumerate(check.call.inputs):
        if tensor is None:
            is_optional = schemas.formal_input(schema, position).is_optional
            check.that(is_optional, position, "cannot be left out. Close the gap")
    check.stop_if_broken()


def _check_output_sizes(check: Check, shapes: Shapes) -> None:
    """Refuses outputs over the size limit, and blames the input that fixes their shape."""
    key: str | int = 0
    if check.read:  # some input's values, and not only its shape, went into the constraints
        key = next((name for name in operator(check.op).spec.constant_inputs if check.has(name)), 0)
    for name, shape in zip(check.call.node.outputs, shapes, strict=False):
        if name:
            check.bounded(key, "output", shape)


def _check_enumerations(check: Check) -> None:
    """Refuses a flag that is not 0 or 1, and an unknown choice. It tolerates that of a later opset."""
    attributes = check.call.node.attributes
    for name in sorted(FLAGS & attributes.keys()):
        check.one_of(name, 0, 1)
    for name, choices in operator(check.op).spec.choices.items():
        if (value := attributes.get(name)) is None:
            continue
        if value not in choices:
            check.that(False, name, f"cannot be '{value}'. {suggest(value, choices)}")
        elif (first := _first_opset(check.op, name, value)) > check.opset:
            too_early = f"cannot be '{value}' at opset {check.opset}. Use opset {first} or later"
            with check.tolerating():  # ONNX Runtime's kernels mostly serve all opsets
                check.that(False, name, too_early)


@cache
def _first_opset(op: str, attribute: str, choice: str) -> int:
    """The first opset whose description of the attribute names the choice, or 0."""
    for schema in schemas.schema_history(op):
        described = schema.attributes.get(attribute)
        if described and re.search(rf"\b{choice}\b", described.description):
            return int(schema.since_version)
    return 0


def _type_text(code: int) -> str:
    return f"tensor({TensorProto.DataType.Name(code).lower()})"


def _check_input_types(check: Check) -> None:
    """Refuses an input's dtype that the schema does not allow, or that differs within one type variable."""
    schema = check.call.node.schema
    assert schema is not None
    first_of: dict[str, int] = {}
    for position, tensor in enumerate(check.call.inputs):
        formal = schemas.formal_input(schema, position)
        if tensor is None or tensor.dtype not in dtypes.TYPES:
            continue
        dtype = tensor.dtype
        if not schemas.allows_dtype(formal, dtype):
            allowed = schemas.allowed_dtypes(formal)
            names = ", ".join(item.name for item in allowed) or "a sequence or an optional"
            check.that(
                False, position, f"cannot be {dtype.name} at opset {check.opset}. Choose from: {names}"
            )
        elif formal.is_homogeneous and (position or not check.call.node.is_early):
            first = first_of.setdefault(formal.type_str, position)
            if dtype != (wanted := check.call.raw(first).dtype):
                check.that(
                    False, position, f"must be {wanted.name}, as {check.name(first)} is, and is {dtype.name}"
                )


def _check_named_types(check: Check) -> None:
    """Refuses an attribute that names a type which is not allowed there."""
    node = check.call.node
    for name, code in node.attributes.items():
        if name not in schemas.TYPE_VALUED or not isinstance(code, int) or code == node.defaults.get(name):
            continue
        assert node.schema is not None
        if name in schemas.OUTPUT_TYPE_VALUED:
            output = node.schema.outputs[0]
            allowed = schemas.allowed_dtypes(output)
            known = code in TensorProto.DataType.values() and _type_text(code) in output.types
        else:
            allowed = [dtype for dtype in dtypes.COMMON_TYPES if dtypes.is_float(dtype)]
            known = code in map(schemas.onnx_type, allowed)
        if allowed:
            choices = ", ".join(f"{dtype.name} ({schemas.onnx_type(dtype)})" for dtype in allowed)
            check.that(known, name, f"cannot be {code} at opset {check.opset}. Choose from: {choices}")
