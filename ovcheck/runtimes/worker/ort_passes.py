"""The names that ONNX Runtime's `disabled_optimizers` takes."""

from __future__ import annotations

import contextlib
import re
from typing import Any

from .ort_log import native_log
from .session_settings import OPTIMIZER_LEVELS

REMOVES_IDENTITY = "EliminateIdentity"
# The log names only the groups that hold these rewrite rules. A release ignores a name that it lacks.
_RULES = [
    *("Pad_Fusion", "FuseReluClip", "DivMulFusion", "NotWhereFusion", "GemmSumFusion", "GemmTransposeFusion"),
    *("ConvAddFusion", "ConvMulFusion", "ConvBNFusion", "MatMul_BatchNormalization_Fusion"),
    *("ClipQuantRewrite", "ReluQuantRewrite", "LabelEncoderFusion", "CastChainElimination"),
    *("PreShapeNodeElimination", "NoopElimination", "ExpandElimination", "UnsqueezeElimination"),
    *("CastElimination", "EliminateSlice", "EliminateDropout", REMOVES_IDENTITY),
]
# These mostly prepare a graph for other passes, so switching one off can hide another's fault.
_PREPARING = re.compile(r"Constant|CommonSubexpression|EnsureUnique|FreeDimension|RuleBased")
# These run with the optimizer off too, to compute float16 in float32.
_WIDENING = re.compile(r"Float16|Fp16|RemoveDuplicateCast|Memcpy")
_PASS_LINE = re.compile(r"GraphTransformer (\S+) modified: (\d)")


def _logged_passes(ort: Any, model: bytes, level: str) -> list[tuple[str, str]]:
    """Each pass that ran, and "1" if it changed the model."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 1  # "info", at which the passes are logged
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, OPTIMIZER_LEVELS[level])
    with native_log() as log, contextlib.suppress(Exception):  # a missing kernel shows after the passes
        ort.InferenceSession(model, options, providers=["CPUExecutionProvider"], enable_fallback=0)
    return _PASS_LINE.findall(log.getvalue())


def fired_passes(log: str) -> dict[str, bool]:
    """Each pass that a session's log names, and whether it changed the model in any of its turns."""
    lines = _PASS_LINE.findall(log)
    return {name: False for name, _ in lines} | {name: True for name, modified in lines if modified == "1"}


def only_widens(name: str) -> bool:
    """Whether the pass of that name only serves to compute float16 in float32."""
    return bool(_WIDENING.search(name))


def is_rewritten(ort: Any, model: bytes, level: str) -> bool:
    """Whether a pass changes the model at this level, other than to compute float16 in float32."""
    passes = _logged_passes(ort, model, level)
    return any(modified == "1" and not only_widens(name) for name, modified in passes)


def optimizer_passes(ort: Any, model: bytes) -> list[str]:
    """The names of all passes, read from a session's log, so that a new release's passes are found too.

    Later passes come first, as an earlier pass may only have made the pattern that a later one gets wrong.
    """
    logged = [name for name, _ in _logged_passes(ort, model, "all")]
    names = dict.fromkeys([*reversed(logged), *_RULES])
    return sorted(names, key=lambda name: bool(_PREPARING.search(name)))
