"""Keeps the user's name, home folder and passwords out of reports that are made to be shared."""

import functools
import os
import re

from ovcheck.text import without_passwords

_ANY_HOME = r"(?:/home|/Users|[A-Za-z]:\\Users)[/\\][^/\\\s'\"]+"


@functools.cache
def _homes(own: str) -> re.Pattern[str]:
    spellings = {own.rstrip("/\\"), os.path.realpath(own).rstrip("/\\")} - {"", "~"}
    patterns = [*map(re.escape, sorted(spellings, key=len, reverse=True)), _ANY_HOME]
    return re.compile(rf"(?<![\w.-])(?:{'|'.join(patterns)})(?![\w-])")


def without_home(text: str) -> str:
    """Paths reach a report through errors and provider options. Nothing else names the user or the host."""
    if "/" not in text and "\\" not in text:
        return text
    text = without_passwords(text)
    text = _homes(os.path.expanduser("~")).sub("~", text)  # noqa: PTH111 - never raises
    if user := os.environ.get("USER") or os.environ.get("LOGNAME") or os.environ.get("USERNAME"):
        text = re.sub(rf"(?<=[/\\]){re.escape(user)}(?=[/\\])", "USER", text)
    return text
