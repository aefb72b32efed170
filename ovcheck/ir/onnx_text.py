"""Parses a model in ONNX's text syntax."""

import re

import onnx
import onnx.parser

from ovcheck import limits

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*"|#.*')


def nests_too_deep(text: str) -> bool:
    """Whether the text's brackets pass the limit. The parser recurses on the C stack, and would crash."""
    depth = 0
    for bracket in re.findall(r"[(){}]", _STRING_OR_COMMENT.sub("", text)):
        depth += 1 if bracket in "({" else -1
        if depth > limits.NESTING:
            return True
    return False


def parse_model(text: str) -> onnx.ModelProto:
    """The header, the graph and the functions in the text. Raises ValueError, or as the parser does."""
    if nests_too_deep(text):
        raise ValueError(f"it is nested deeper than the limit of {limits.NESTING}")
    return onnx.parser.parse_model(text)
