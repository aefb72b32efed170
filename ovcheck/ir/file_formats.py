"""Parses a model's file in each form that onnx reads, and names the files that only look like models."""

import re
from dataclasses import replace
from pathlib import Path

import onnx
from onnx import serialization

from ovcheck import limits
from ovcheck.errors import InputError, SourceLocation, one_line
from ovcheck.ir.data_files import LFS_FIX, LFS_POINTER

_BINARY = "protobuf"
_ONNX_TEXT = "onnxtxt"
_FORM_NAMES = {_ONNX_TEXT: "ONNX text", "textproto": "protobuf text", "json": "ONNX in JSON"}
_ORT_MARK = slice(4, 8), b"ORTM"  # where a flatbuffer has its file identifier, and ONNX Runtime's
_WEB_PAGE = re.compile(rb"\s*<(?:!doctype html|html)", re.IGNORECASE)
_LINE = re.compile(r"\bline:? (\d+)|^(\d+):\d+ :")  # as the three parsers of text name it


def parse_file(path: Path, place: SourceLocation, file_label: str) -> onnx.ModelProto:
    """The model in the file, without its external data. `file_label` is what an error calls the file."""
    try:
        if path.stat().st_size > limits.MODEL_FILE_BYTES:
            raise _unusable(place, file_label, "it is over the limit of 2 GiB for one file")
        data = path.read_bytes()
    except OSError as error:
        raise place.error(f"cannot read {file_label}: {error.strerror}.") from error
    except ValueError as error:  # a name that no file can have
        raise _unusable(place, file_label, one_line(error)) from error
    if what := _other_kind(data):
        raise place.error(f"{file_label} is {what}")
    form = serialization.registry.get_format_from_file_extension(path.suffix.lower()) or _BINARY
    try:
        model = _parse(data, form, place)
    except InputError:
        raise
    except Exception as error:
        if form == _BINARY:
            raise _unusable(place, file_label, one_line(error)) from error
        raise _syntax_error(path, place, file_label, form, one_line(error)) from error
    if not model.graph.output:
        raise _unusable(place, file_label, "it has no outputs")
    return model


def _other_kind(data: bytes) -> str:
    """What a file that is often taken for a model really is, and the fix. Empty for any other file."""
    where, mark = _ORT_MARK
    if data[where] == mark:
        return "in ONNX Runtime's .ort format, and not ONNX. Name the .onnx file that it was converted from."
    if data.startswith(LFS_POINTER):
        return f"a Git LFS pointer, and not the model. {LFS_FIX}"
    if _WEB_PAGE.match(data):
        return "a web page, and not the model. Download the raw file."
    return ""


def _parse(data: bytes, form: str, place: SourceLocation) -> onnx.ModelProto:
    if form == _BINARY:
        return onnx.load_model_from_string(data)
    text = data.decode("utf-8-sig")
    if form != _ONNX_TEXT:
        model = onnx.ModelProto()
        serialization.registry.get(form).deserialize_proto(text, model)
        return model
    from ovcheck.ir.onnx_text import parse_model
    from ovcheck.ir.text_constants import settle, text_constants

    model = parse_model(text)
    for name, tensor in text_constants(model):
        settle(name, tensor, place)
    return model


def _unusable(place: SourceLocation, file_label: str, cause: str) -> InputError:
    return place.error(f"{file_label} is not a usable ONNX model ({cause}). Name an .onnx file.")


def _syntax_error(path: Path, place: SourceLocation, file_label: str, form: str, message: str) -> InputError:
    """The parser's message, at the line that it names if the place is the file itself."""
    line = _LINE.search(message)
    if line and place.file == str(path):
        place = replace(place, line=int(line[1] or line[2]))
    return place.error(
        f"{file_label} is not valid {_FORM_NAMES.get(form, form)} ({message.rstrip('.')}). "
        "Correct it, or name an .onnx file."
    )
