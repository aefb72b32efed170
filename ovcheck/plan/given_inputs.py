"""What a user says about a model's inputs. Light to import: it is read before the runners start."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ovcheck.errors import SourceLocation

_SHAPE = re.compile(r"(.+)=\[?(\d{1,18}(?: *[x,] *\d{1,18})*)?\]?")


class GivenShape(NamedTuple):
    """The shape of a seeded input, or the size of a named dimension."""

    name: str
    sizes: tuple[int, ...]
    place: SourceLocation  # how an error names it
    text: str  # as a report's `arguments` have it, by which an accepted list knows the command


class GivenInputs(NamedTuple):
    sources: Sequence[str | Mapping[str, Any]] = ()  # each is FILE, NAME=FILE, or a set of arrays by name
    shapes: Sequence[GivenShape] = ()
    seed: int = 0
    from_python: bool = False  # then an error names the API's keywords


def shape_from_text(text: str) -> GivenShape:
    """From the command line's NAME=1x128."""
    place = SourceLocation(f"--shape {text}")
    match = _SHAPE.fullmatch(text)
    if not match:
        raise place.error("write it as NAME=1x128.")
    sizes = tuple(int(size) for size in re.findall(r"\d+", match[2] or ""))
    return GivenShape(match[1], sizes, place, text)


def shape_from_sizes(name: str, sizes: Sequence[int]) -> GivenShape:
    """From one item of the API's `shapes`."""
    text = f"{name}={'x'.join(map(str, sizes))}"
    return GivenShape(name, tuple(sizes), SourceLocation(f"shapes[{name!r}]"), text)
