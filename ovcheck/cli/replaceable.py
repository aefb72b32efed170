"""Which files a report may replace. `run --json *.yaml` takes a case for the report, and never reads it."""

import re
from pathlib import Path

from ovcheck import files

_READ_BYTES = 2**16
_REPORT = re.compile(
    r"""\s*(?:\{.*"(?:format"\s*:\s*\d+,\s*"ovcheck"|ovcheck"\s*:\s*"\d)"""
    r"|<!doctype html.*ovcheck|<\?xml[^>]*>\s*<testsuites)",
    re.IGNORECASE | re.DOTALL,
)
_BINARY = re.compile(r"[\x00-\x08\x0e-\x1a]")
# JSON, XML and ONNX text by their first sign; then any key of YAML, TOML or protobuf's text.
_DATA = re.compile(r"""\A\s*[{\[<]|^\s*(?:- )?["']?[\w.-]+["']?\s*(?::(?:\s|$)|=|\{)""", re.MULTILINE)
# A case, an accepted list, ONNX text with no header, Python, and a Git LFS pointer.
_INPUT = re.compile(
    r"""^[\s{]*["']?(?:op|graph|model|timing|alternatives)["']?\s*:|^\s*- id:|\)\s*=>\s*\("""
    r"|^(?:import \w+|from [\w.]+ import |def \w+\(|class \w+[(:]|oid sha256:)",
    re.MULTILINE | re.IGNORECASE,
)


def is_replaceable(path: Path) -> bool:
    """By its content: an earlier report or plain prose is, and a model, a tensor, data or code is not."""
    if not path.is_file() or files.standard_stream(path):
        return True
    try:
        with path.open("rb") as file:
            start = file.read(_READ_BYTES)
    except OSError:
        return False
    text = start.decode("utf-8-sig", errors="replace")
    if _REPORT.match(text):
        return True
    if _BINARY.search(text) or "\ufffd" in text[:-1]:  # the last character may be cut
        return False
    if text.startswith("# "):  # a comment, or Markdown, whose prose has colons and whose code is fenced
        return "\n- **" in text or not _INPUT.search(text.partition("\n```")[0])
    return not (_DATA.search(text) or _INPUT.search(text))
