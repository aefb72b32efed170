"""Operators that exporters wrote before the standard had them. Each is judged as its standard form."""

from collections.abc import Callable, Sequence

import numpy as np

from ovcheck.ir.onnxruntime_schemas import DOMAIN
from ovcheck.operators import Budget, Call, Evaluation, InGraphs, Operator, Spec, Truth
from ovcheck.operators.constraints.check import Check, Shapes
from ovcheck.operators.onnxruntime.steps import optional_input, standard_call, standard_shapes
from ovcheck.operators.registry import operator

_FIRST_GRID_SAMPLE = 16  # the opset whose names for the modes are those of ONNX Runtime's operator


def _range(call: Call) -> Call:
    delta = optional_input(call, "delta")
    bounds = (call.raw(0), call.raw(1), np.ones((), call.dtype) if delta is None else delta)
    return standard_call("Range", bounds, {})


def _expand_dims(call: Call) -> Call:
    return standard_call("Unsqueeze", (call.raw(0), call.raw(1).astype(np.int64).reshape(-1)), {})


def _gather_nd(call: Call) -> Call:
    return standard_call("GatherND", (call.raw(0), call.raw(1).astype(np.int64)), {})


def _pad(call: Call) -> Call:
    pads = call.raw(1).reshape(-1)  # they may also come as a matrix of one row
    return standard_call("Pad", (call.raw(0), pads, *call.inputs[2:]), call.node.attributes)


def _grid_sample(call: Call) -> Call:
    return standard_call("GridSample", call.inputs, call.node.attributes, _FIRST_GRID_SAMPLE)


def _conv_transpose(call: Call) -> Call:
    attributes = dict(call.node.attributes)
    if (pads := optional_input(call, "Pads")) is not None and pads.size:
        attributes["pads"] = pads.reshape(-1).tolist()
    return standard_call("ConvTranspose", (*call.inputs[:2], *call.inputs[3:]), attributes)


def _record(
    name: str, op: str, as_standard: Callable[[Call], Call], *settings: str, from_source: str = ""
) -> Operator:
    """The record of a form of the standard `op`. `settings` are the inputs whose values fix its shape."""
    standard = operator(op)

    def constraints(c: Check) -> Shapes:
        for key in settings:
            c.get(key)  # reading them has the constraints checked again whenever their values change
        return standard_shapes(c, as_standard(c.call))

    def reference(call: Call) -> Truth | Sequence[Truth]:
        return standard.reference(as_standard(call))

    return Operator(
        name,
        reference,
        Budget(standard.budget.text),
        domain=DOMAIN,
        unprobed=f"It is a form of {op}, which is probed.",
        spec=Spec(
            constraints=constraints,
            constant_inputs=settings,
            choices=standard.spec.choices,
            silent_on_nan=standard.spec.silent_on_nan,
            from_source=from_source,
        ),
        evaluation=Evaluation(borrowed=standard.evaluation.borrowed),
        numerics=standard.numerics,
        in_graphs=InGraphs(keeps_values=standard.in_graphs.keeps_values),
    )


OPERATORS = (
    _record("Range", "Range", _range, "start", "limit", "delta"),
    _record("ExpandDims", "Unsqueeze", _expand_dims, "axis"),
    _record("GatherND", "GatherND", _gather_nd),
    _record("Pad", "Pad", _pad, "pads"),
    _record("GridSample", "GridSample", _grid_sample),
    _record(
        "ConvTransposeWithDynamicPads",
        "ConvTranspose",
        _conv_transpose,
        "Pads",
        from_source="that it is the standard ConvTranspose, with its pads as an input",
    ),
)
