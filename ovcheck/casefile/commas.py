"""Commas as people type them: in tuples, in lists without brackets, and inside numbers."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ovcheck.casefile.pasted import CLOSING_QUOTES, OPENING_QUOTES

_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(, ?\d{3})+(\.\d*)?")
_DECIMAL = re.compile(r"[+-]?\d+,\d+([eE][+-]?\d+)?")
# A decimal comma cannot be meant under these keys.
_WHOLE = ("shape", "opset", "at", "n", "axes", "pads", "strides", "dilations", "kernel_shape", "perm")
_LONGEST_JOINED = 10_000  # characters; each join reads the whole text again, so more would take long


@dataclass(slots=True)
class Piece:
    """Unquoted text between the commas of [ ] or { }."""

    text: str
    comma: str  # before it: ",", ", ", or ",\n" at the start of a line


def continues(text: str, piece: Piece) -> bool:
    """Whether YAML cut a tuple, smart-quoted text or a number such as 1,000 between the two."""
    if len(text) > _LONGEST_JOINED:
        return False
    if text.startswith("("):
        return text.count("(") > text.count(")")
    if text.startswith(OPENING_QUOTES):
        return not text.endswith(CLOSING_QUOTES)
    # Only a leading zero shows that the piece is no number by itself, unless the text has such a zero too.
    has_leading_zero = piece.text.startswith("0") and piece.text[1:2].isdigit()
    if not has_leading_zero or re.match(r"[+-]?0\d", text):
        return False
    joined = text + piece.comma + piece.text
    return bool(_THOUSANDS.fullmatch(joined) or _DECIMAL.fullmatch(joined))


def continues_value(key: str, text: str, piece: Piece) -> bool:
    """Whether a piece inside { }, which YAML takes for a key with no value, belongs to the value of `key`."""
    if len(text) > _LONGEST_JOINED:
        return False
    return continues(text, piece) or key.lower() == "equation" or not piece.text[0].isidentifier()


def split(text: str) -> list[str] | None:
    """The items of `(2, 3)` or `13, 18`. None if the text is one value."""
    text = text.strip()
    if _THOUSANDS.fullmatch(text) and re.search(r",\d|, 0", text):
        return None
    parts = list(_outer_parts(text))
    if len(parts) == 1:
        if text[:1] + text[-1:] not in ("()", "[]"):
            return None
        parts = list(_outer_parts(text[1:-1]))
    if not parts[-1]:  # after a last comma, as in (2,)
        parts.pop()
    return [part.strip("'\"") for part in parts]


def _outer_parts(text: str) -> Iterator[str]:
    """The text between the commas that stand outside all brackets."""
    depth = 0
    start = 0
    for sign in re.finditer(r"[()\[\],]", text):
        if sign[0] in "([":
            depth += 1
        elif sign[0] in ")]":
            depth -= 1
        elif depth == 0:
            yield text[start : sign.start()].strip()
            start = sign.end()
    yield text[start:].strip()


def as_one_number(text: str) -> str | None:
    """A sentence on how to write a number that has a comma in it. None if the text is no such number."""
    meant = []
    if _THOUSANDS.fullmatch(text):
        meant.append(text.replace(",", "").replace(" ", ""))
    if _DECIMAL.fullmatch(text) and not text.endswith(",000"):
        meant.append(text.replace(",", "."))
    if not meant:
        return None
    return f"'{text[:40]}' has a comma in a number. Write {' or '.join(meant)[:90]}."


def doubtful(groups: Iterable[str], key: str = "") -> str | None:
    """The first group that may be one number, such as `0,5`, or else None.

    A group such as `1,2,3` shows that commas with no space separate values here, so then none is in doubt.
    """
    kinds = [_THOUSANDS] if key.rpartition(".")[2].lower() in _WHOLE else [_THOUSANDS, _DECIMAL]
    tight = [group for group in groups if "," in group]
    for group in tight:
        if not any(kind.fullmatch(group) for kind in kinds):
            return None
    return tight[0] if tight else None


def list_warning(pieces: list[Piece], key: str) -> str | None:
    """A warning for a list such as [0,5, 1,5], in which only some commas have a space after them."""
    if not {",", ", "} <= {piece.comma for piece in pieces[1:]}:
        return None
    written = pieces[0].text + "".join(piece.comma + piece.text for piece in pieces[1:])
    group = doubtful(re.split(r",\s", written), key)
    if group is None:
        return None
    one = group.replace(",", "" if _THOUSANDS.fullmatch(group) else ".")
    read = f"'{group}' is read as the separate numbers {group.replace(',', ' and ')}"
    return f"{read}. Write {one} if it is one number, or else put a space after each comma."
