"""The characters that word processors and web pages put into text."""

import re
import unicodedata

OPENING_QUOTES = tuple("\u201c\u201d\u201e\u2018\u2019\u201a\xab")
CLOSING_QUOTES = tuple("\u201d\u201c\u2019\u2018\xbb")
INVISIBLE = re.compile("[\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069]")
_SIGNS = {"\u2026": "...", "\u2192": "->"} | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")


def cleaned(text: str) -> str:
    """The text without invisible characters, and without smart quotes around it."""
    if text.isascii():
        return text
    visible = INVISIBLE.sub("", text).strip()
    quoted = len(visible) > 1 and visible.startswith(OPENING_QUOTES) and visible.endswith(CLOSING_QUOTES)
    inner = visible[1:-1] if quoted else visible
    if inner.isascii():
        return inner
    return text[1:-1] if quoted else text  # non-Latin writing needs its invisible joiners


def plain_signs(text: str) -> str:
    """The text with its dashes, arrows and ellipses in ASCII."""
    return text if text.isascii() else text.translate(str.maketrans(_SIGNS))


def odd_character(text: str) -> str:
    """A sentence on the first character that passes for ASCII or cannot be seen, if there is one."""
    for character in re.findall(r"[^\x00-\x7f]", text):
        if unicodedata.category(character).startswith(("P", "Z", "Cf")):
            named = f"U+{ord(character):04X} ({unicodedata.name(character, 'unnamed').lower()})"
            fix = "Remove it" if INVISIBLE.match(character) else "Type the plain ASCII character instead"
            return f"It holds the character {named}. {fix}."
    return ""
