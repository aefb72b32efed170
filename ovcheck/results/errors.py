"""Every reading of a runtime's error message. Ids rest on these, so their results may never change."""

import re


def error_words(message: str) -> list[str]:
    """The words by which two errors count as the same. Sizes and the numbers in names may differ."""
    return re.findall(r"[a-z]+", message.lower())
