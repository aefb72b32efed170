"""The names that ONNX Runtime's `disabled_optimizers` takes."""

from __future__ import annotations

import re
from typing import Any

from .ort_log import native_log

# The log names only the groups that hold these rewrite rules. A release ignores a name that it lacks.
_RULES = [
    *("Pad_Fusion", "FuseReluClip", "DivMulFusion", "NotWhereFusion", "GemmSumFusion", "GemmTransposeFusion"),
    *("ConvAddFusion", "ConvMulFusion", "ConvBNFusion", "MatMul_BatchNormalization_Fusion"),
    *("ClipQuantRewrite", "ReluQuantRewrite", "LabelEncoderFusion", "CastChainElimination"),
    *("PreShapeNodeElimination", "NoopElimination", "ExpandElimination", "UnsqueezeElimination"),
    *("CastElimination", "EliminateSlice", "EliminateDropout", "EliminateIdentity"),
]
# These mostly prepare a graph for other passes, so switching one off can hide another's fault.
_PREPARING = re.compile(r"Constant|CommonSubexpression|EnsureUnique|FreeDimension|RuleBased")


def optimizer_passes(ort: Any, model: bytes) -> list[str]:
    """Read from the log of a session for any model, so that a new release's passes are found too.

    Later passes come first, as an earlier one may only have made the pattern that they get wrong.
    """
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.log_severity_level = 1
    with native_log() as log:
        ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    logged = re.findall(r"GraphTransformer (\S+) modified", log.getvalue())
    names = dict.fromkeys([*reversed(logged), *_RULES])
    return sorted(names, key=lambda name: bool(_PREPARING.search(name)))
