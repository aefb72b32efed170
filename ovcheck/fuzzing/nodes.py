"""Makes and evaluates the nodes of a draft, and refuses those that are unfit for one."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ovcheck.fuzzing.bodies import BodyWalk
from ovcheck.fuzzing.scalars import wants_scalar
from ovcheck.ir.build import INVALID_MODEL
from ovcheck.ir.graph import bodies
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import default_opset, schema_at
from ovcheck.judge.truth import Truth, anywhere
from ovcheck.numerics import Array, containers, dtypes
from ovcheck.numerics.ulp import round_to
from ovcheck.operators.call import Call
from ovcheck.operators.operator import NoReference
from ovcheck.operators.signature import NotInSchema
from ovcheck.operators.validity import validate
from ovcheck.reference.interpreter import only_holds
from ovcheck.reference.node import NotBatchable, call_truths, with_headroom

# Of any tensor in most graphs. Larger ones reach more kernels, and leave time for fewer graphs.
MOST_ELEMENTS = 4096
MOST_LARGE_ELEMENTS = 2**18  # in the few large graphs; runtimes split such a tensor over threads
_MOST_RANK = 5  # that of a batch of volumes
# Every tensor stays ordinary in every dtype, and so do the product of two and a short sum.
_LARGEST = 2000
_SMALLEST = 2.0**-14  # the smallest normal float16
_LARGEST_INTEGER = 2**20  # float32 holds it exactly, and a short sum stays far inside int32


class Unfit(Exception):
    """The node is valid, but its result is undefined, extreme or large."""


REJECTIONS = (Unfit, NotInSchema, NoReference, NotBatchable, *INVALID_MODEL)


def node_results(
    node: Node, values: Mapping[str, Array], *, ordinary: bool = True, most_elements: int = MOST_ELEMENTS
) -> dict[str, Truth]:
    """The truths of one call, with no axis of points. Raises one of REJECTIONS.

    With `ordinary`, they must be small, defined, and of ordinary magnitude.
    """
    reads_container = any(containers.is_container(values[name]) for name in node.inputs if name)
    if only_holds(node.op) or (reads_container and node.op == "Identity"):
        compute = partial(node_results, ordinary=ordinary, most_elements=most_elements)
        return BodyWalk(compute).results(node, values)
    if reads_container:
        raise Unfit
    call = Call(node, tuple(values[name] if name else None for name in node.inputs))
    shapes = validate(call, types=True, strict=True).shapes
    # A result of large inputs could take gigabytes, so its size is checked before it is computed.
    if ordinary and any(math.prod(shape) > most_elements for shape in shapes):
        raise Unfit
    # A case may give a vector of one value for a scalar, but no runtime is at fault for broadcasting that.
    for position, name in enumerate(node.inputs):
        if ordinary and name and values[name].ndim and wants_scalar(node, position, values):
            raise Unfit
    truths = with_headroom(call_truths(call))
    if not all(map(_is_fit if ordinary else _holds_numbers, truths.values())):
        raise Unfit
    if ordinary and any(truth.value.size > most_elements for truth in truths.values()):
        raise Unfit
    return truths


def _holds_numbers(truth: Truth) -> bool:
    return truth.dtype in dtypes.TYPES and not truth.outline


def _is_fit(truth: Truth) -> bool:
    """Whether a result is defined, and of ordinary rank and magnitude."""
    value = truth.value
    if value.ndim > _MOST_RANK or truth.dtype not in dtypes.TYPES:
        return False
    if anywhere(truth.undefined) or anywhere(truth.excused) or anywhere(truth.nan_excused):
        return False
    peak = np.abs(value.astype(np.float64, copy=False)).max(initial=0)
    if dtypes.is_float(truth.dtype):
        return bool(peak == 0 or _SMALLEST <= peak <= _LARGEST)
    return bool(peak <= _LARGEST_INTEGER)


def rounded(truth: Truth) -> Array:
    return containers.filled(truth.outline, np.asarray(round_to(truth.value, truth.dtype)))


def own_opset(op: str, opset: int) -> int:
    """The operator's opset in a graph of the given opset. Other domains count their own versions."""
    return default_opset(op) if "." in op else opset


def rebuilt(node: Node, **changes: Any) -> Node:
    """The node with another `op`, `inputs`, `outputs` or `attributes`. Raises NotInSchema."""
    parts = {"op": node.op, "inputs": node.inputs, "outputs": node.outputs, "attributes": node.attributes}
    parts |= changes
    made = make_node(opset=node.opsets[""], **parts)  # type: ignore[arg-type]
    return Node(made.proto, node.opsets) if bodies(made) else made  # a body may need further domains


def make_node(
    op: str, opset: int, inputs: Sequence[str], outputs: Sequence[str], attributes: Mapping[str, Any]
) -> Node:
    """A node for a graph of that opset.

    Raises NotInSchema if the opset lacks the operator, or it does not take such inputs or attributes.
    """
    given = list(inputs)
    while given and not given[-1]:
        given.pop()
    if schema_at(op, own_opset(op, opset)) is None:
        raise NotInSchema(f"{op} does not exist at opset {opset}")
    try:
        node = Node.make(op, own_opset(op, opset), given, outputs, attributes)
    except (KeyError, TypeError, ValueError) as error:
        raise NotInSchema(str(error)) from error
    schema = node.schema
    if schema is None or schema.deprecated or not schema.min_input <= len(given) <= schema.max_input:
        raise NotInSchema(f"{op} does not take {len(given)} inputs at opset {opset}")
    if not schema.min_output <= len(outputs) <= schema.max_output:
        raise NotInSchema(f"{op} does not give {len(outputs)} outputs at opset {opset}")
    return Node(node.proto, {**node.opsets, "": opset}) if "." in op else node
