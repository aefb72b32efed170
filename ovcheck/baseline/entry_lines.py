"""The lines of the accepted list, by its entries and their keys."""

import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from ovcheck.baseline.accepted_file import fields, read_entry
from ovcheck.casefile.yaml_tree import YamlNode

_LINE = re.compile(r"[^\n\r\x85\u2028\u2029]*(?:\r\n|[\n\r\x85\u2028\u2029])")
_DASH = re.compile(r"\s*-(\s|$)")
_BETWEEN = re.compile(r"\s*(#|$)|---|\.\.\.|```|%")  # a line that holds no part of a value
_QUOTED_OR_COMMENT = re.compile(r"""(?<![^\s\[{,:])(?:"(?:\\.|[^"\\])*"|'(?:''|[^'])*')|(?<!\S)(#.*)""")

Edit = tuple[int, int, str]  # the lines from one number up to another, and what replaces them


# The keys under `fault` that an update writes. Any other is the user's.
_FAULT_KEYS = ("severity", "provider", "title", "seen", "also_on", "other_ids", "fuzzed")


def split_lines(text: str) -> list[str]:
    """The lines as YAML counts them, each with its ending."""
    if text and not text.endswith("\n"):
        text += "\n"
    return _LINE.findall(text)


def applied(lines: list[str], edits: Sequence[Edit]) -> str:
    """The text after the edits. They are made from the last to the first, so their line numbers hold."""
    in_order = sorted(edits, key=lambda edit: edit[:2])
    for start, end, replacement in reversed(in_order):
        lines[start:end] = [replacement]
    return "".join(lines)


def one_line(data: object) -> str:
    """YAML on one line."""
    text = yaml.safe_dump(
        data, default_flow_style=True, sort_keys=False, width=sys.maxsize, allow_unicode=True
    )
    return text.rstrip("\n")


def indented(text: str, indent: int) -> str:
    return "".join(" " * indent + line for line in _LINE.findall(text))


def indent_of(line: str) -> int:
    return len(line) - len(line.lstrip())


def comments_in(text: str) -> list[str]:
    return list(filter(None, _QUOTED_OR_COMMENT.findall(text)))


def plain_value(node: YamlNode) -> Any:
    """A node as dicts, lists and text."""
    if isinstance(node.value, dict):
        return {key: plain_value(item) for key, item in node.value.items()}
    if isinstance(node.value, list):
        return [plain_value(item) for item in node.value]
    return node.value


class EntryLines:
    """The lines of one entry. Indented comments belong to the entry, and all other comments to the list."""

    def __init__(self, lines: Sequence[str], node: YamlNode, start: int, limit: int) -> None:
        """`limit` is the line at which the next entry starts."""
        self.lines = lines
        self.node = node
        self.entry = read_entry(node)
        self.start = start
        self.indent = indent_of(lines[start])
        self.end = limit
        while self._belongs_to_list(lines[self.end - 1]):
            self.end -= 1

    @property
    def text(self) -> str:
        return "".join(self.lines[self.start : self.end])

    def _belongs_to_list(self, line: str) -> bool:
        is_indented = bool(line.strip()) and indent_of(line) > self.indent
        return bool(_BETWEEN.match(line)) and not is_indented

    def span(self, item: YamlNode) -> tuple[int, int]:
        """The lines of one of its keys, up to the next key."""
        starts = [other.place.line - 1 for other in fields(self.node).values()]
        start = item.place.line - 1
        return start, min((line for line in starts if start < line < self.end), default=self.end)

    def users_fault_keys(self) -> dict[str, Any]:
        """What the user has added under the `fault` key."""
        fault = fields(self.node).get("fault")
        if fault is None or not fields(fault):
            return {}
        return {
            key: plain_value(item) for key, item in fault.mapping().items() if key.lower() not in _FAULT_KEYS
        }

    def with_fault(self, fault: dict[str, Any]) -> Edit:
        """Replaces the `fault` key, or adds it after the id. The user's keys and comments in it stay."""
        keys = fields(self.node)
        value = one_line(fault | self.users_fault_keys())
        item = keys.get("fault", keys["id"])
        column = item.place.column
        start, end = self.span(item)
        while _BETWEEN.match(self.lines[end - 1]):
            end -= 1
        if "fault" not in keys:
            return end, end, f"{' ' * column}fault: {value}\n"
        remarks = "".join(f"  {comment}" for comment in comments_in("".join(self.lines[start:end])))
        return start, end, f"{self.lines[start][:column]}fault: {value}{remarks}\n"


def entry_lines(lines: Sequence[str], nodes: Sequence[YamlNode]) -> Iterator[EntryLines]:
    starts = [_dash_line(lines, node) for node in nodes]
    for node, start, limit in zip(nodes, starts, [*starts[1:], len(lines)], strict=False):
        yield EntryLines(lines, node, start, limit)


def _dash_line(lines: Sequence[str], node: YamlNode) -> int:
    """The line with the dash that starts an entry, which may stand above its first key."""
    return next(at for at in reversed(range(node.place.line)) if _DASH.match(lines[at]))
