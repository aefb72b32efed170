"""Which files a report may replace.

In `run --json *.yaml`, the first case file becomes the report's path. It is never read as an input, so only
its content shows that it must be kept.
"""

import re
from pathlib import Path

from ovcheck import files

_READ_BYTES = 2**18  # Markdown names ovcheck near its end
_REPORTS = (
    r"""\{.*"(?:format"\s*:\s*\d+,\s*"ovcheck"|ovcheck"\s*:\s*"\d)""",
    r"<!doctype html.*ovcheck",
    r"<\?xml[^>]*>\s*<testsuites",
    r"# .*(?:Checked by:|Found by)\W*ovcheck \d",
    r"# (?:Changes: |No change)",  # of `ovcheck diff`
)
_REPORT = re.compile("|".join(_REPORTS), re.IGNORECASE | re.DOTALL)
_PLACEHOLDER = re.compile(r"[A-Za-z ]{0,40}|\{\}")


def is_replaceable(path: Path) -> bool:
    """Whether a report may overwrite the file: only an earlier report, or one that holds next to nothing."""
    if not path.is_file() or files.standard_stream(path):
        return True
    try:
        with path.open("rb") as file:
            text = file.read(_READ_BYTES).decode("utf-8-sig", errors="replace").strip()
    except OSError:
        return False
    return bool(_REPORT.match(text) or _PLACEHOLDER.fullmatch(text))
