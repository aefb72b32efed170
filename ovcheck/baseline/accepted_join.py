"""Moves the user's words from some entries of the accepted list to the entry that takes their place."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ovcheck.baseline.accepted_file import Entry, entry_nodes, fields, read_entry
from ovcheck.baseline.entry_lines import (
    Edit,
    EntryLines,
    applied,
    comments_in,
    entry_lines,
    indent_of,
    indented,
    one_line,
    plain_value,
    split_lines,
)
from ovcheck.casefile.yaml_tree import YamlNode
from ovcheck.text import grouped

_WRITTEN_BY_UPDATE = ("id", "fault")
_KEY = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:''|[^'])*'|.*?)\s*:(?=\s)""")
_ANCHOR = re.compile(r"\A( +)&\S+")
_STEP = 2  # of indentation


class _Value(NamedTuple):
    """One key of one entry, as the user wrote it."""

    key: str
    text: str  # all that follows the key's colon, indented as if the key began its line
    node: YamlNode

    @property
    def texts(self) -> set[str]:
        return set(_texts(self.node))


def with_sources_joined(text: str, entries: Sequence[Entry], file: str) -> str:
    """The text, in which each entry that has sources holds their words, and stands where the first stood.

    The `fault` keys of those entries are left to be filled in.
    """
    lines = split_lines(text)
    blocks = list(entry_lines(lines, entry_nodes(text, file)))
    heirs = [entry for entry in entries if entry.sources]
    untouched = {entry.id for entry in entries if not entry.sources}
    added: dict[str, str] = {}  # the text that follows an entry, or takes its place
    moved = set[str]()
    edits: list[Edit] = []
    for heir in heirs:
        parts = [block for block in blocks if block.entry.id in (heir.id, *heir.sources)]
        leaving = [block for block in parts if block.entry.id not in untouched | moved]
        moved.update(block.entry.id for block in leaving)
        first = parts[0]
        joined = ""
        for block in leaving:
            if block is first:
                edits.append((block.start, block.end, ""))
            else:
                start = _first_comment_above(block, blocks)
                joined += "".join(line.lstrip() for line in lines[start : block.start])
                edits.append((start, block.end, ""))
        joined += _joined_entry(heir.id, parts, leaving)
        added[first.entry.id] = added.get(first.entry.id, "") + indented(joined, first.indent)
    edits += [(block.end, block.end, added[block.entry.id]) for block in blocks if block.entry.id in added]
    return applied(lines, edits)


def _first_comment_above(block: EntryLines, blocks: Sequence[EntryLines]) -> int:
    """The line at which the comments start that stand right above an entry, and are no part of another."""
    limit = max((other.end for other in blocks if other.start < block.start), default=0)
    start = block.start
    while start > limit and block.lines[start - 1].lstrip().startswith("#"):
        start -= 1
    return start


def _joined_entry(id_: str, parts: Sequence[EntryLines], leaving: Sequence[EntryLines]) -> str:
    """The lines of an entry with that id, and with the user's keys and comments of all the parts."""
    values = []
    comments = []
    for block in parts:
        for value in _values(block):
            if block not in leaving:  # this is a copy, and an anchor may be defined only once
                value = value._replace(text=_ANCHOR.sub("", value.text))
            values.append(value)
        comments += _loose_comments(block)
    body = f"fault: {one_line(_users_fault_keys(parts))}\n"
    for same_key in grouped(values, lambda value: value.key.lower()):
        kept = _distinct(same_key)
        comments += [item for value in same_key if value not in kept for item in _comments_of(value)]
        body += _key_text(kept)
    body = "".join(f"{comment}\n" for comment in dict.fromkeys(comments)) + body
    return f'- id: "{id_}"\n{indented(body, _STEP)}'


def _values(block: EntryLines) -> Iterator[_Value]:
    """The user's keys of an entry. Those that `<<` merges in from elsewhere are written out."""
    for key, item in block.node.mapping().items():
        if key.lower() in _WRITTEN_BY_UPDATE:
            continue
        start, end = block.span(item)
        column = item.place.column
        first = block.lines[start][column:]
        match = _KEY.match(first)
        if match and block.start <= start < block.end and column == block.node.place.column:
            rest = "".join(_dedented(line, column) for line in block.lines[start + 1 : end])
            yield _Value(match[1], first[match.end() :] + rest, item)
        else:
            yield _Value(key, f" {one_line([plain_value(item)])[1:-1]}\n", item)


def _dedented(line: str, columns: int) -> str:
    return line[min(columns, len(line) - len(line.lstrip(" "))) :]


def _loose_comments(block: EntryLines) -> list[str]:
    """The comments of an entry that stand beside none of the user's keys."""
    keys = fields(block.node)
    in_users_keys = set[int]()
    for key, item in keys.items():
        if key not in _WRITTEN_BY_UPDATE:
            in_users_keys.update(range(*block.span(item)))
    others = [block.lines[at] for at in range(block.start, block.end) if at not in in_users_keys]
    return comments_in("".join(others))


def _comments_of(value: _Value) -> list[str]:
    """The comments beside a value. A line of a block of text may look like one, and is none."""
    return [item for item in comments_in(value.text) if not any(item in text for text in value.texts)]


def _distinct(values: Sequence[_Value]) -> list[_Value]:
    """The values of one key that say something that no earlier one says, or else the first."""
    kept = []
    said = set[str]()
    for value in values:
        if not value.texts <= said:
            kept.append(value)
            said |= value.texts
    return kept or [values[0]]


def _key_text(values: Sequence[_Value]) -> str:
    """The lines of a key, whose value is a list if the entries gave it several."""
    if len(values) == 1:
        return f"{values[0].key}:{values[0].text}"
    return f"{values[0].key}:\n{indented(''.join(map(_as_items, values)), _STEP)}"


def _as_items(value: _Value) -> str:
    """A value as an item of a list. The items of a list with dashes stay items, so that lists do not nest."""
    first, *rest = split_lines(value.text)
    content = [line for line in rest if line.strip() and not line.lstrip().startswith("#")]
    if isinstance(value.node.value, list) and content and content[0].lstrip().startswith("-"):
        comments = "".join(f"{comment}\n" for comment in comments_in(first))
        return comments + "".join(_dedented(line, indent_of(content[0])) for line in rest)
    return f"-{value.text}"


def _users_fault_keys(parts: Sequence[EntryLines]) -> dict[str, Any]:
    """What the user has added under the parts' `fault` keys, with a list where they differ."""
    found: dict[str, list[Any]] = {}
    for block in parts:
        for key, value in block.users_fault_keys().items():
            if value not in found.setdefault(key, []):
                found[key].append(value)
    return {key: values[0] if len(values) == 1 else values for key, values in found.items()}


def _texts(node: YamlNode) -> Iterator[str]:
    """Each key and each value that the node holds, at any depth."""
    if isinstance(node.value, dict):
        yield from node.value
        for item in node.value.values():
            yield from _texts(item)
    elif isinstance(node.value, list):
        for item in node.value:
            yield from _texts(item)
    elif node.value and node.text().strip():
        yield node.text().strip()


def _users_words(node: YamlNode) -> set[tuple[str, str]]:
    """Each text of the user's in an entry, with the key under which it stands."""
    keys = {key: item for key, item in fields(node).items() if key not in _WRITTEN_BY_UPDATE}
    return {(key, text) for key, item in keys.items() for text in _texts(item)}


def has_all_words(before: Sequence[YamlNode], after: Sequence[YamlNode], entries: Sequence[Entry]) -> bool:
    """Whether each entry reads back with just the user's words that it and its sources had before."""
    had = {read_entry(node).id: _users_words(node) for node in before}
    has = {read_entry(node).id: _users_words(node) for node in after}
    for entry in entries:
        words = {word for id_ in (entry.id, *entry.sources) for word in had.get(id_, ())}
        if has[entry.id] != words:
            return False
    return True
