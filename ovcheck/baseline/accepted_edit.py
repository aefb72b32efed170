"""Rewrites the accepted list line by line, so that all else in it stays as the user wrote it."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from ovcheck import files
from ovcheck.baseline.accepted_file import Entry, entry_nodes, fields, read_entry, variant_text
from ovcheck.casefile.yaml_tree import YamlNode, parse_documents, read_text
from ovcheck.errors import InputError, MeasurementError
from ovcheck.text import grouped

HEADER = """\
# The faults that `ovcheck --accepted` lets pass. Give each a reason and a link.
# --update-accepted writes `id` and `fault`, and keeps all else.

"""
_LINE = re.compile(r"[^\n\r\x85\u2028\u2029]*(?:\r\n|[\n\r\x85\u2028\u2029])")
_DASH = re.compile(r"\s*-(\s|$)")
_BETWEEN = re.compile(r"\s*(#|$)|---|\.\.\.|```|%")  # a line that holds no part of a value
_QUOTED_OR_COMMENT = re.compile(r"""(?<![^\s\[{,:])(?:"(?:\\.|[^"\\])*"|'(?:''|[^'])*')|(?<!\S)(#.*)""")

Edit = tuple[int, int, str]  # the lines from one number up to another, and what replaces them


def update_accepted(path: Path, update: Callable[[list[Entry]], list[Entry]]) -> tuple[int, int, int]:
    """Rewrites the file with `update` of its entries, and returns how many it added, changed and dropped.

    It reads the file anew, because the user may have edited it while the check ran.
    """
    try:
        with files.locked(path):
            text = read_text(path) if path.exists() else HEADER
            old = list(map(read_entry, entry_nodes(text, str(path))))
            new = update(old)
            if new != old or not path.exists():
                files.write_whole(path, edited(text, new, str(path)))
    except InputError as error:
        raise MeasurementError(f"{error} The accepted list is left as it was.") from error
    before = {entry.id: entry for entry in old}
    added = sum(entry.id not in before for entry in new)
    changed = sum(entry.id in before and before[entry.id] != entry for entry in new)
    dropped = len(old) + added - len(new)
    return added, changed, dropped


def edited(text: str, entries: Sequence[Entry], file: str) -> str:
    """The text, edited to hold just these entries. The entries that it already holds keep their order."""
    ending = "\r\n" if "\r\n" in text else "\n"
    wanted = {entry.id: entry for entry in entries}
    try:
        plain = text.replace("\ufeff", "").replace("\r\n", "\n")
        result = _edited(_in_lines(plain, wanted, file), wanted, file)
        right = _entry_facts(map(read_entry, entry_nodes(result, file))) == _entry_facts(entries)
    except (InputError, yaml.YAMLError):
        right = False
    if not right:
        fix = "Write out each *alias that stands for a part of an entry that changes or goes."
        raise InputError(f"{file}: cannot update it without changing your text. {fix}")
    return result.replace("\n", ending)


def _entry_facts(entries: Iterable[Entry]) -> dict[str, object]:
    """What the edited text must read back as."""
    return {item.id: (item.severity, item.target, item.seen, item.reason, item.link) for item in entries}


def _lines(text: str) -> list[str]:
    """The lines as YAML counts them, each with its ending."""
    if text and not text.endswith("\n"):
        text += "\n"
    return _LINE.findall(text)


def _applied(lines: list[str], edits: Sequence[Edit]) -> str:
    """The text after the edits. They are made from the last to the first, so their line numbers hold."""
    in_order = sorted(edits, key=lambda edit: edit[:2])
    for start, end, replacement in reversed(in_order):
        lines[start:end] = [replacement]
    return "".join(lines)


def _edited(text: str, wanted: Mapping[str, Entry], file: str) -> str:
    """Drops, changes and adds entries, in a text that `_in_lines` has prepared."""
    lines = _lines(text)
    blocks = list(_blocks(lines, entry_nodes(text, file)))
    edits = [edit for block in blocks for edit in block.edits(wanted.get(block.entry.id))]
    listed = {block.entry.id for block in blocks}
    for entry in sorted((entry for entry in wanted.values() if entry.id not in listed), key=_order):
        at, indent = _insertion_point(lines, blocks, entry)
        edits.append((at, at, _indented(_entry_text(entry), indent)))
    return _applied(lines, edits)


def _order(entry: Entry) -> tuple[object, ...]:
    return entry.severity.rank, entry.target, entry.ops[:1], entry.id


def _dump(data: object) -> str:
    """YAML on one line."""
    text = yaml.safe_dump(
        data, default_flow_style=True, sort_keys=False, width=sys.maxsize, allow_unicode=True
    )
    return text.rstrip("\n")


def _fault_value(entry: Entry) -> dict[str, Any]:
    """The value of an entry's `fault` key."""
    seen: dict[str, dict[str, str]] = {}
    for command, items in sorted(entry.seen.items()):
        by_op = grouped(sorted(items), lambda item: item.op)
        seen[command] = {alike[0].op: " ".join(map(variant_text, alike)) for alike in by_op}
    return {"severity": str(entry.severity), "provider": entry.target, "title": entry.title, "seen": seen}


def _entry_text(entry: Entry) -> str:
    """The lines of a new entry. Its id is quoted, because other tools would take some ids for numbers."""
    return f'- id: "{entry.id}"\n  fault: {_dump(_fault_value(entry))}\n  reason: ""\n  link: ""\n'


def _indented(text: str, indent: int) -> str:
    return "".join(" " * indent + line for line in _LINE.findall(text))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _comments(text: str) -> list[str]:
    return list(filter(None, _QUOTED_OR_COMMENT.findall(text)))


def _plain(node: YamlNode) -> Any:
    """A node as dicts, lists and text."""
    if isinstance(node.value, dict):
        return {key: _plain(item) for key, item in node.value.items()}
    if isinstance(node.value, list):
        return [_plain(item) for item in node.value]
    return node.value


def _unfolded(text: str) -> str:
    """Rewrites a list in brackets, or an entry in braces, with a line for each key and its comments above."""
    roots: list[Any] = list(yaml.compose_all(text, yaml.SafeLoader))
    for root in roots:
        for node in (root, *root.value):
            node.flow_style = False
    body = yaml.serialize_all(roots, width=sys.maxsize, allow_unicode=True)
    return "".join(f"{comment}\n" for comment in _comments(text)) + body


def _starts_with(sign: str, lines: Sequence[str], node: YamlNode) -> bool:
    return lines[node.place.line - 1][node.place.column :].startswith(sign)


def _in_lines(text: str, wanted: Mapping[str, Entry], file: str) -> str:
    """The text, with the entries that are to change unfolded to one line for each key."""
    lines = _lines(text)
    documents = parse_documents(text, file)
    if any(document.root and _starts_with("[", lines, document.root) for document in documents):
        return _unfolded(text).removesuffix("[]\n")
    edits = []
    for block in _blocks(lines, entry_nodes(text, file)):
        changes = block.entry.id in wanted and wanted[block.entry.id] != block.entry
        if changes and _starts_with("{", lines, block.node):
            edits.append((block.start, block.end, _indented(_unfolded(block.text), block.indent)))
    return _applied(lines, edits)


class _EntryLines:
    """The lines of one entry. Indented comments belong to the entry, and all other comments to the list."""

    def __init__(self, lines: Sequence[str], node: YamlNode, start: int, limit: int) -> None:
        """`limit` is the line at which the next entry starts."""
        self.lines = lines
        self.node = node
        self.entry = read_entry(node)
        self.start = start
        self.indent = _indent(lines[start])
        self.end = limit
        while self._belongs_to_list(lines[self.end - 1]):
            self.end -= 1

    @property
    def text(self) -> str:
        return "".join(self.lines[self.start : self.end])

    def _belongs_to_list(self, line: str) -> bool:
        is_indented = bool(line.strip()) and _indent(line) > self.indent
        return bool(_BETWEEN.match(line)) and not is_indented

    def edits(self, new: Entry | None) -> Iterator[Edit]:
        """What turns the entry into `new`, or drops it for None."""
        if new is None:
            yield self.start, self.end, ""
        elif new != self.entry:
            yield self._with_fault(_fault_value(new))

    def _with_fault(self, fault: dict[str, Any]) -> Edit:
        """Replaces the `fault` key, or adds it after the id. The user's keys and comments in it stay."""
        keys = fields(self.node)
        written = keys["fault"].mapping() if fields(keys.get("fault")) else {}
        users_keys = {key: _plain(item) for key, item in written.items() if key.lower() not in fault}
        value = _dump(fault | users_keys)
        place = keys.get("fault", keys["id"]).place
        start = place.line - 1
        later = [item.place.line - 1 for item in keys.values() if place.line < item.place.line <= self.end]
        end = min(later, default=self.end)
        while _BETWEEN.match(self.lines[end - 1]):
            end -= 1
        if "fault" not in keys:
            return end, end, f"{' ' * place.column}fault: {value}\n"
        comments = "".join(f"  {comment}" for comment in _comments("".join(self.lines[start:end])))
        return start, end, f"{self.lines[start][: place.column]}fault: {value}{comments}\n"


def _blocks(lines: Sequence[str], nodes: Sequence[YamlNode]) -> Iterator[_EntryLines]:
    starts = [_dash_line(lines, node) for node in nodes]
    for node, start, limit in zip(nodes, starts, [*starts[1:], len(lines)], strict=False):
        yield _EntryLines(lines, node, start, limit)


def _dash_line(lines: Sequence[str], node: YamlNode) -> int:
    """The line with the dash that starts an entry, which may stand above its first key."""
    return next(at for at in reversed(range(node.place.line)) if _DASH.match(lines[at]))


def _insertion_point(lines: Sequence[str], blocks: Sequence[_EntryLines], entry: Entry) -> tuple[int, int]:
    """The line and the indent of a new entry. It never parts another entry from the comment above it."""
    if not blocks:
        return len(lines), 0
    if earlier := [block for block in blocks if _order(block.entry) < _order(entry)]:
        return earlier[-1].end, earlier[-1].indent
    first = blocks[0]
    commented = first.start > 0 and lines[first.start - 1].lstrip().startswith("#")
    line = first.end if commented else first.start
    return line, first.indent
