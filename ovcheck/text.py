"""Numbers, lists and bytes as text."""

import json
import math
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
_UNITS_OF_TIME = (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6))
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
    """The count with its noun, as in "1 run" or "1,200 runs"."""
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"


def percent(share: float) -> str:
    """A share as a percentage, which is never rounded to 0% or up to 100%."""
    if 0.99 < share < 1:
        return "99%"
    if share >= 0.1:
        return f"{share:,.0%}"
    if 0 < share < 1e-5:
        return "under 0.001%"
    return f"{100 * share:.2g}%"


def relative(error: float) -> str:
    """A relative error as text. It is infinite if a NaN or an infinity came in."""
    if error == math.inf:
        return "infinity"
    if error >= 1e3:
        return f"{error:.1e} times".replace("e+", "e")
    return percent(error)


def ulp_text(error: float) -> str:
    """An error in ULP, as in "0.5", "32" or "2.0e6"."""
    if error < 1000:
        return f"{error:.1f}".removesuffix(".0")
    return f"{error:.1e}".replace("e+0", "e").replace("e+", "e")


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """Groups the items that have the same key, in order of first appearance."""
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def listed(items: Iterable[object]) -> str:
    """The items between commas, each once."""
    return ", ".join(dict.fromkeys(map(str, items)))


def some_of(names: Sequence[str], most: int = 6) -> str:
    """The first names between commas, and how many more there are."""
    if len(names) <= most:
        return listed(names)
    return f"{listed(names[:most])} and {len(names) - most:,} more"


def duration(seconds: float) -> str:
    """A time to three digits, in the largest unit of which it is at least one."""
    seconds = float(f"{seconds:.3g}")
    for unit, size in _UNITS_OF_TIME:
        if seconds >= size:
            return f"{seconds / size:g} {unit}"
    return f"{seconds / 1e-9:g} ns"


def factor(ratio: float) -> str:
    """A ratio as text, with decimals only below 10."""
    return f"{ratio:.2f}" if ratio < 10 else f"{ratio:,.0f}"


def clipped(text: str, most: int) -> str:
    """The text, cut to `most` characters that end in dots if it is longer."""
    return text if len(text) <= most else text[: most - 3] + "..."


def printable(text: str) -> str:
    """Escapes control characters, so that users' text cannot move the cursor or reorder a line."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def without_passwords(text: str) -> str:
    """Masks the password, token or signature of each address in the text."""
    if "://" not in text:
        return text
    text = _CREDENTIALS.sub(lambda match: f"{match['user'] or ''}****@", text)
    return _QUERY.sub(r"\1****", text)


def decode(raw: bytes) -> str | None:
    """The text of a file in UTF-8, UTF-16, UTF-32 or Windows-1252. None if it is none of them."""
    from charset_normalizer import from_bytes

    # It scores a reading as prose, which a case is not. With one character to score and no threshold, an
    # encoding only has to decode the file, and Unicode comes first.
    best = from_bytes(
        raw,
        cp_isolation=[json.detect_encoding(raw).removesuffix("-sig"), "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        language_threshold=math.inf,
        preemptive_behaviour=False,
    ).best()
    return None if best is None else str(best)
