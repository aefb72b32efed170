"""Where the nodes of a graph in ONNX text stand in their file."""

import re
from dataclasses import replace

from ovcheck.casefile.yaml_tree import YamlNode
from ovcheck.errors import SourceLocation

_NAME = r'"[^"]*"|\w+'
_STATEMENT = re.compile(rf"(?<![\w,])((?:{_NAME})(?:[ ,]+(?:{_NAME})){{0,99}})[ ,]*=\s*[\w.]+\s*[<(]")


def graph_places(item: YamlNode) -> dict[str, SourceLocation]:
    """As `Graph.places` holds them. Text of several lines starts below its key."""
    lines = item.text().split("\n")
    places: dict[str, SourceLocation] = {}
    for number, line in enumerate(lines, item.place.line + (len(lines) > 1)):
        names = [name for match in _STATEMENT.finditer(line) for name in re.findall(_NAME, match[1])]
        for name in [*names, *[""] * ("=>" in line)]:
            places.setdefault(name.strip('"'), replace(item.place, line=number))
    return places
