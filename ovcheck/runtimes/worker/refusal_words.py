"""The words in which runtimes say that they lack something. They have one error code for every failure."""

from __future__ import annotations

import re

_UNSUPPORTED = re.compile(
    r"unsupported|(?:not|n't|only)(?: yet| currently| be)? support|supports? only|not(?: yet)?[ _]implemented"
    r"|\bonly\b[^.]* (?:is|are)(?: currently)? supported|\blimitation:|the implementation provides"
    r"|could not find an implementation|no conversion rule|unknown \w+(?: \w+)?(?::| ')"
    r"|no implementation for|unimplemented|unrecognized attribute"
    r"|Type '[^']+' of input parameter .* is invalid"
    r"|std::is_same(?:_v)?<T\b",  # a kernel's failed check of the dtype that it was built for
    re.IGNORECASE,
)
# With these, it is a bug whatever else the message says. The last three are Python's own.
_INTERNAL = re.compile(
    r"internal (?:compiler )?error|assertion failed: "
    r"|unsupported operand type|not supported between instances|object does not support",
    re.IGNORECASE,
)
# tract's, for an input that it needs as a constant, a size that it needs to know, and a dtype that it lacks.
TRACT_LACKS = re.compile(
    r"(?:be|as|is|are not|expects?) (?:an? )?const|input is variable|to be determined|can not be typed"
    r"|undetermined symbol|square of symbols|unknown DatumType|is not a number|eval in-place not defined",
    re.IGNORECASE,
)
# OpenCV's, for a model that its parser leaves out, and for a check that lists the dtypes which a layer takes.
OPENCV_LACKS = re.compile(r"cannot be loaded by the DNN engine|== CV_\w+|only .* supported")
# onnxoptimizer's, whose passes onnxsim has too, for a dtype that a pass lacks.
ONNXOPTIMIZER_LACKS = "no supported data type"
# The version converter's, for a step that it lacks, and for a node that the other opset cannot express.
CONVERTER_LACKS = re.compile(
    r"No Adapter|No Previous Version|no registered schema|unallowed for Opset|can't express"
    r"|cannot (?:be (?:converted|downgraded|upgraded)|convert|include)|(?:down|up)grade\b|when converting"
    r"|in opset (?:version )?\d+ (?:requires|supports|can only)|for conversion to opset|being converted from"
    r"|must (?:not )?have value|must be (?:a )?constant|No initializer or constant input"
    r"|is a param instead|Shape of input .* is not available",
    re.IGNORECASE,
)
# ONNX Runtime says this as it loads a StringNormalizer, or for a case-sensitive one only in a call.
MISSING_LOCALE = "Failed to construct locale"
NOT_UTF8 = "'utf-8' codec can't decode"  # Python says this of a string output that it cannot take


def is_internal_error(message: str) -> bool:
    return bool(_INTERNAL.search(message))


def says_unsupported(message: str) -> bool:
    return bool(_UNSUPPORTED.search(message)) and not is_internal_error(message)
