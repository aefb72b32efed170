"""Where the nodes of a graph in ONNX text stand in their file."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ovcheck.casefile.yaml_tree import YamlNode
from ovcheck.errors import SourceLocation

_NAME = r'"[^"]*"|\w+'
_STATEMENT = re.compile(rf"(?<![\w,])((?:{_NAME})(?:[ ,]+(?:{_NAME})){{0,99}})[ ,]*=\s*[\w.]+\s*[<(]")
_CONSTANT = re.compile(rf"(?<!\w)({_NAME})\s*=\s*(?:{{|$)")


def _numbered_lines(item: YamlNode) -> Iterator[tuple[int, str]]:
    """Text of several lines starts below its key."""
    lines = item.text().split("\n")
    return enumerate(lines, item.place.line + (len(lines) > 1))


def constant_places(item: YamlNode) -> dict[str, SourceLocation]:
    """Of the initializers."""
    places: dict[str, SourceLocation] = {}
    for number, line in _numbered_lines(item):
        for name in _CONSTANT.findall(line):
            places.setdefault(name.strip('"'), replace(item.place, line=number))
    return places


def graph_places(item: YamlNode) -> dict[str, SourceLocation]:
    """As `Graph.places` holds them."""
    places: dict[str, SourceLocation] = {}
    for number, line in _numbered_lines(item):
        names = [name for match in _STATEMENT.finditer(line) for name in re.findall(_NAME, match[1])]
        for name in [*names, *[""] * ("=>" in line)]:
            places.setdefault(name.strip('"'), replace(item.place, line=number))
    return places
