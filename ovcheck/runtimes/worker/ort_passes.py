"""The names that ONNX Runtime's `disabled_optimizers` takes."""

from __future__ import annotations

import os
import re
import tempfile
from typing import Any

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
    standard_error = os.dup(2)
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 2)
        try:
            ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)
        log.seek(0)
        logged = re.findall(r"GraphTransformer (\S+) modified", log.read().decode(errors="replace"))
    names = dict.fromkeys([*reversed(logged), *_RULES])
    return sorted(names, key=lambda name: bool(_PREPARING.search(name)))
