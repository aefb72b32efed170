"""Writes a first case for an operator, from its schema and its plainest probe."""

import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np

from ovcheck.casefile.write import node_keys, to_yaml
from ovcheck.errors import InputError
from ovcheck.ir import schemas
from ovcheck.ir.node import Node
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.operators import registry
from ovcheck.operators.signature import Signature, scan_dtypes
from ovcheck.plan.points import Points
from ovcheck.plan.probes import Overrides, probe_context, probe_experiments

_FLOAT_SWEEP = ["lowest", -100, -1, "-tiny", 0, "tiny", 1, 100, "max", {"from": -25, "to": 25, "step": 0.5}]
_LITERAL_ELEMENTS = 8  # a first input with more is drawn at random, so that the file stays easy to edit
_LITERAL_PARAMETERS = 12  # a later input may have a structure, such as the corners of boxes
_SPECIAL_PROBES = ("empty", "nan", "infinity", "overflow", "underflow", "large", "exact")


def starter_case(op: str) -> str:
    """The text of a case file for the operator. Raises InputError if it has no probes."""
    opset = schemas.default_opset(op)
    signature = Signature(op, opset)
    schema = signature.schema
    allowed = scan_dtypes(signature)
    experiments = list(probe_experiments(signature, probe_context(signature, allowed[0]), Overrides()))
    if not experiments:
        why = registry.operator(op).unprobed.rstrip(".")
        raise InputError(f"there is no starter for {op}: {why}. Write the case by hand.")
    plain = [item for item in experiments if not item.probe.startswith(_SPECIAL_PROBES)]
    points = min((item.points for item in plain or experiments), key=_mixes_signs)
    assert isinstance(points.subject, Node)
    help_text = (
        f"Opsets: {', '.join(map(str, schemas.since_versions(op)))}, or all. "
        f"Dtypes: {', '.join(map(dtypes.name_of, allowed))}. "
        f"Inputs: {', '.join(formal.name for formal in schema.inputs) or 'none'}. "
        f"Attributes: {', '.join(sorted(schema.attributes)) or 'none'}. "
        "An input takes value, sweep, points, random or file. Without inputs, the built-in probes run."
    )
    case = {
        "description": f"{op} gives the right values",
        **node_keys(points.subject, dtypes.name_of(allowed[0])),
    }
    if points.sources:
        case["inputs"] = dict(_inputs(points, signature, allowed[0]))
    return textwrap.fill(help_text, 100, initial_indent="# ", subsequent_indent="# ") + "\n" + to_yaml(case)


def _mixes_signs(points: Points) -> bool:
    """Whether the inputs have int8 beside uint8, for which runtimes have few kernels."""
    return {"int8", "uint8"} <= {tensor.dtype.name for tensor in points.first_block().tensors.values()}


def _inputs(points: Points, signature: Signature, variant: DType) -> Iterator[tuple[str, dict[str, Any]]]:
    elementwise = registry.operator(signature.op).numerics.elementwise
    for name, tensor in points.first_block().tensors.items():
        position = points.subject.inputs.index(name)
        if name == points.swept or (elementwise and tensor.size > 1):
            shape = list(tensor.shape) if name == points.swept else [1]
            sweep = _FLOAT_SWEEP if dtypes.is_float(tensor.dtype) else "edges"
            fields: dict[str, Any] = {"shape": shape, "sweep": sweep}
        else:
            fields = _sample(tensor, fed=name not in points.constants, first=position == 0)
        # In a list of mixed types, an input would inherit the dtype that another input names.
        mixed = not signature.formal(position).is_homogeneous
        if mixed or tensor.dtype != signature.input_dtype(position, variant, {}):
            fields["dtype"] = tensor.dtype.name
        if (name in points.constants) != signature.constant_by_default(position):
            fields["constant"] = name in points.constants
        yield name, fields


def _sample(tensor: Array, *, fed: bool, first: bool) -> dict[str, Any]:
    """Random data like the probe's, unless its exact values may matter."""
    most = _LITERAL_ELEMENTS if first else _LITERAL_PARAMETERS
    if tensor.size > most and not dtypes.is_string(tensor.dtype) and (dtypes.is_float(tensor.dtype) or first):
        values = tensor.astype(np.float64)
        low = int(np.floor(values.min()))
        high = int(np.ceil(values.max()))
        count = {"count": 10} if fed and first else {}
        return {"shape": tensor.shape, "random": {"low": low, "high": high, **count}}
    return {"value": np.asarray(tensor)}
