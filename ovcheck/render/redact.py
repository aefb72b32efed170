"""Keeps the user's name, home folder and passwords out of reports that are made to be shared."""

import functools
import os
import re

from ovcheck.text import without_passwords

_ANY_HOME = r"(?:/home|/Users|[A-Za-z]:\\Users)[/\\][^/\\\s'\"]+"


@functools.cache
def _homes(home: str) -> re.Pattern[str]:
    """A pattern for the user's home folder, and for any folder that looks like another's."""
    spellings = {home.rstrip("/\\"), os.path.realpath(home).rstrip("/\\")} - {"", "~"}
    patterns = [*map(re.escape, sorted(spellings, key=len, reverse=True)), _ANY_HOME]
    return re.compile(rf"(?<![\w.-])(?:{'|'.join(patterns)})(?![\w-])")


def without_home(text: str) -> str:
    """The text with "~" for a home folder, and with no user name or password in its paths and addresses.

    Paths reach a report through errors and provider options. Nothing else names the user or the host.
    """
    if "/" not in text and "\\" not in text:
        return text
    text = without_passwords(text)
    text = _homes(os.path.expanduser("~")).sub("~", text)  # noqa: PTH111 - never raises
    if user := os.environ.get("USER") or os.environ.get("LOGNAME") or os.environ.get("USERNAME"):
        text = re.sub(rf"(?<=[/\\]){re.escape(user)}(?=[/\\])", "USER", text)
    return text
