"""Whether a model's inputs exercise it. Any provider, and any conversion, gets NaN or zeros right."""

from collections.abc import Mapping

import numpy as np

from ovcheck.numerics import Array, dtypes
from ovcheck.results.remarks import Reason, Remark

_NEARLY_ALL = 0.9
_FEW_INDICES = 8  # so few may all be 0 by chance, as the labels of a small batch are


def why_blank(name: str, output: Array, *, seeded: bool) -> Remark | None:
    """Why an output of the reference shows nothing of the model, if it does not."""
    if not output.size:
        return Remark(Reason.OUTPUT_EMPTY, name)
    is_float = dtypes.is_float(output.dtype)
    if _is_nearly_all_nan(output):
        return Remark(Reason.OUTPUT_NAN, name)
    if is_float and not np.isfinite(output).any():
        return Remark(Reason.OUTPUT_INFINITE, name)
    if seeded and (is_float or output.size > _FEW_INDICES) and not np.any(output != 0):
        return Remark(Reason.OUTPUT_ZERO, name)
    return None


def why_inputs_are_blank(inputs: Mapping[str, Array]) -> Remark | None:
    """A model may make ordinary outputs of these, such as a bias or the index 0."""
    filled = [tensor for tensor in inputs.values() if tensor.size]
    if inputs and not filled:
        return Remark(Reason.INPUTS_EMPTY)
    if filled and all(map(_is_nearly_all_nan, filled)):
        return Remark(Reason.INPUTS_NAN)
    return None


def why_not_exercised(
    inputs: Mapping[str, Array], outputs: Mapping[str, Array], *, seeded: bool
) -> Remark | None:
    """One output may be empty or zero beside the others, as an unused cache is. None may be lost to NaN."""
    if reason := why_inputs_are_blank(inputs):
        return reason
    # Integers beside floats are mostly sizes and counts, which are there whatever the values.
    floats = {name: tensor for name, tensor in outputs.items() if dtypes.is_float(tensor.dtype)}
    reasons = [why_blank(name, tensor, seeded=seeded) for name, tensor in (floats or outputs).items()]
    for reason in reasons:
        if reason and reason.code is Reason.OUTPUT_NAN:
            return reason
    return reasons[0] if reasons and all(reasons) else None


def _is_nearly_all_nan(tensor: Array) -> bool:
    return dtypes.is_float(tensor.dtype) and bool(np.mean(np.isnan(tensor)) >= _NEARLY_ALL)
