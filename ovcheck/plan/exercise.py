"""Whether a model's inputs exercise it. Any provider, and any conversion, gets NaN or zeros right."""

from typing import NamedTuple

import numpy as np

from ovcheck.ir.node import Node
from ovcheck.numerics import Array, dtypes
from ovcheck.operators.registry import operator
from ovcheck.plan.always_zero import is_always_zero
from ovcheck.reference.trace import Trace
from ovcheck.results.remarks import Reason, Remark

# Of a tensor's elements. With this share of NaN, too few are left to show much. A few NaN do no harm.
_NEARLY_ALL = 0.9
_FEW = 8  # so few values may all be 0 by chance, as the labels of a small batch are
_SAMPLED_ELEMENTS = 256  # elements, which settle it for nearly every tensor


class _Blank(NamedTuple):
    """A tensor that holds nothing of the inputs."""

    reason: Remark
    harmless: bool  # if another output is exercised; an empty cache and a flag that is never set are examples


def unexercised_outputs(trace: Trace, *, seeded: bool) -> dict[str, Remark]:
    """The outputs to which every way from the inputs leads through a blank tensor, with the reason."""
    blanks = _blanks(trace, seeded=seeded)
    outputs = {name: blanks[name] for name in trace.graph.outputs if name in blanks}
    if not outputs:  # they are constants or sizes
        outputs = {name: _why_blank(trace, name, seeded=False) for name in trace.graph.outputs}
    none_exercised = all(outputs.values())
    return {
        name: blank.reason
        for name, blank in outputs.items()
        if blank and (none_exercised or not blank.harmless)
    }


def _blanks(trace: Trace, *, seeded: bool) -> dict[str, _Blank | None]:
    """For each tensor that depends on the inputs' values, why it is blank, or None if it is not."""
    found = {name: _why_blank(trace, name, seeded=False) for name in trace.inputs}
    for node in trace.graph.nodes:
        operands = [found[name] for name in trace.wiring.operands[node] if name in found]
        if not operands or operator(node.op).in_graphs.measures:
            continue
        for name in filter(None, node.outputs):
            if all(operands):
                # A harmful blank goes before a harmless one.
                found[name] = min(filter(None, operands), key=lambda blank: blank.harmless)
            else:
                found[name] = _why_result_is_blank(trace, node, name, seeded=seeded)
    return found


def _why_result_is_blank(trace: Trace, node: Node, name: str, *, seeded: bool) -> _Blank | None:
    """Like `_why_blank`, but other inputs are not asked for where none could change the result."""
    blank = _why_blank(trace, name, seeded=seeded)
    if blank is None or not is_always_zero(trace, node, name):
        return blank
    if trace.values[name].size:
        return None
    return blank._replace(harmless=True)  # there is still no value to judge


def _why_blank(trace: Trace, name: str, *, seeded: bool) -> _Blank | None:
    """Why the tensor's own values are blank, or None. Zeros count only if the inputs are `seeded`."""
    if not trace.is_numeric(name):
        return None
    tensor = trace.values[name]
    if not tensor.size:
        return _Blank(Remark(Reason.TENSOR_EMPTY, name), harmless=name in trace.inputs)
    if _looks_filled(tensor):
        return None
    is_float = dtypes.is_float(tensor.dtype)
    if is_float and np.mean(np.isnan(tensor)) >= _NEARLY_ALL:
        return _Blank(Remark(Reason.TENSOR_NAN, name), harmless=False)
    if is_float and not np.isfinite(tensor).any():
        return _Blank(Remark(Reason.TENSOR_INFINITE, name), harmless=True)
    many = tensor.size > _FEW
    if seeded and (is_float or many) and not np.any(tensor != 0):
        return _Blank(Remark(Reason.TENSOR_ZERO, name), harmless=not (is_float and many))
    return None


def _looks_filled(tensor: Array) -> bool:
    """Whether a sample of its elements is finite, and not all zeros."""
    some = tensor.flat[:: 1 + tensor.size // _SAMPLED_ELEMENTS].astype(np.float64)
    return bool(np.isfinite(some).all() and some.any())
