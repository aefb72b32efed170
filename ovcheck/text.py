"""Numbers and lists as text."""

import math
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
_RANKS = {"utf_8": 0, "cp1252": 1}
_ENCODINGS = [*_RANKS, *(f"utf_{bits}{order}" for bits in (16, 32) for order in ("", "_le", "_be"))]
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_CREDENTIALS = re.compile(r"(?<=://)(?:(?P<user>[^\s/:]*:)\S*|[^\s/]+)@")
_QUERY = re.compile(r"(://\S+?\.whl\?)[^\s'`\"]+")  # as a signed address of a wheel has


def show(value: Any) -> str:
    """A plain number, or nested lists of them, as text."""
    if isinstance(value, list):
        return "[" + ", ".join(map(show, value)) + "]"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace("e+", "e")
    return str(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    if share >= 0.1:
        return "99%" if 0.99 < share < 1 else f"{share:,.0%}"
    return "under 0.001%" if 0 < share < 1e-5 else f"{100 * share:.2g}%"


def relative(error: float) -> str:
    """A relative error, which is infinite if a NaN or an infinity came in."""
    return (
        "infinity"
        if error == math.inf
        else f"{error:.1e} times".replace("e+", "e")
        if error >= 1e3
        else percent(error)
    )


def ulp_text(error: float) -> str:
    if error < 1000:
        return f"{error:.1f}".removesuffix(".0")
    return f"{error:.1e}".replace("e+0", "e").replace("e+", "e")


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """In order of first appearance."""
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def listed(items: Iterable[object]) -> str:
    return ", ".join(dict.fromkeys(map(str, items)))


def some_of(names: Sequence[str], most: int = 6) -> str:
    return listed(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def duration(seconds: float) -> str:
    seconds = float(f"{seconds:.3g}")
    units = ("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)
    unit, size = next((pair for pair in units if seconds >= pair[1]), ("ns", 1e-9))
    return f"{seconds / size:g} {unit}"


def factor(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio < 10 else f"{ratio:,.0f}"


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def printable(text: str) -> str:
    """Users' text cannot move the cursor or reorder a line."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def without_passwords(text: str) -> str:
    """With the password or token of each address masked, and any signature."""
    if "://" not in text:
        return text
    text = _CREDENTIALS.sub(lambda match: f"{match['user'] or ''}****@", text)
    return _QUERY.sub(r"\1****", text)


def decode(raw: bytes) -> str | None:
    """From UTF-8, UTF-16, UTF-32 or Windows-1252. None if it is none of them."""
    from charset_normalizer import from_bytes

    # Its own ranking judges prose, and takes a short UTF-8 file with one symbol in it for another encoding.
    readings = from_bytes(raw, cp_isolation=_ENCODINGS, threshold=math.inf)
    texts = [str(item) for item in sorted(readings, key=lambda item: _RANKS.get(item.encoding, 2))]
    # Every case and every report has a colon, and none has a NUL.
    return min(texts, key=lambda text: (":" not in text, "\0" in text), default=None)
