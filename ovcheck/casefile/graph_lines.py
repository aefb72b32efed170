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
    """Each line of the text, after its number in the file."""
    lines = item.text().split("\n")
    first = item.place.line
    if len(lines) > 1:  # text of several lines starts on the line below its key
        first += 1
    return enumerate(lines, first)


def constant_places(item: YamlNode) -> dict[str, SourceLocation]:
    """The line of each initializer, by name."""
    places: dict[str, SourceLocation] = {}
    for number, line in _numbered_lines(item):
        for name in _CONSTANT.findall(line):
            places.setdefault(name.strip('"'), replace(item.place, line=number))
    return places


def graph_places(item: YamlNode) -> dict[str, SourceLocation]:
    """The line that gives each result, and under "" the line that declares the outputs."""
    places: dict[str, SourceLocation] = {}
    for number, line in _numbered_lines(item):
        names = [name for match in _STATEMENT.finditer(line) for name in re.findall(_NAME, match[1])]
        if "=>" in line:
            names.append("")
        for name in names:
            places.setdefault(name.strip('"'), replace(item.place, line=number))
    return places
