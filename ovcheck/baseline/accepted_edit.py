"""Rewrites the accepted list line by line, so that all else in it stays as the user wrote it."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from ovcheck import files
from ovcheck.baseline.accepted_file import Entry, entry_nodes, read_entry, variant_text
from ovcheck.baseline.accepted_join import has_all_words, with_sources_joined
from ovcheck.baseline.entry_lines import (
    EntryLines,
    applied,
    comments_in,
    entry_lines,
    indented,
    one_line,
    split_lines,
)
from ovcheck.casefile.yaml_tree import YamlNode, parse_documents, read_text
from ovcheck.errors import InputError, MeasurementError
from ovcheck.text import grouped

HEADER = """\
# The faults that `ovcheck --accepted` lets pass. Give each a reason and a link.
# --update-accepted writes `id` and `fault`, and keeps all else.

"""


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
    added = sum(entry.id not in before and not entry.sources for entry in new)
    changed = sum(before.get(entry.id) != entry for entry in new) - added
    dropped = len(before.keys() - {id_ for entry in new for id_ in (entry.id, *entry.sources)})
    return added, changed, dropped


def edited(text: str, entries: Sequence[Entry], file: str) -> str:
    """The text, edited to hold just these entries. The entries that it already holds keep their order."""
    ending = "\r\n" if "\r\n" in text else "\n"
    wanted = {entry.id: entry for entry in entries}
    try:
        plain = text.replace("\ufeff", "").replace("\r\n", "\n")
        joined = with_sources_joined(_in_lines(plain, wanted, file), entries, file)
        result = _edited(joined, wanted, file)
        nodes = entry_nodes(result, file)
        right = _entry_facts(map(read_entry, nodes)) == _entry_facts(entries)
        right = right and has_all_words(entry_nodes(plain, file), nodes, entries)
    except (InputError, yaml.YAMLError):
        right = False
    if not right:
        fix = "Write out each *alias that stands for a part of an entry that changes or goes."
        raise InputError(f"{file}: cannot update it without changing your text. {fix}")
    return result.replace("\n", ending)


def _entry_facts(entries: Iterable[Entry]) -> dict[str, object]:
    """What the edited text must read back as, besides the user's words."""
    return {item.id: (item.severity, item.target, item.seen, item.other_ids, item.fuzzed) for item in entries}


def _edited(text: str, wanted: Mapping[str, Entry], file: str) -> str:
    """Drops, changes and adds entries, in a text that `_in_lines` has prepared."""
    lines = split_lines(text)
    blocks = list(entry_lines(lines, entry_nodes(text, file)))
    edits = []
    for block in blocks:
        entry = wanted.get(block.entry.id)
        if entry is None:
            edits.append((block.start, block.end, ""))
        elif entry != block.entry:
            edits.append(block.with_fault(_fault_value(entry)))
    listed = {block.entry.id for block in blocks}
    for entry in sorted((entry for entry in wanted.values() if entry.id not in listed), key=_order):
        at, indent = _insertion_point(lines, blocks, entry)
        edits.append((at, at, indented(_entry_text(entry), indent)))
    return applied(lines, edits)


def _order(entry: Entry) -> tuple[object, ...]:
    return entry.severity.rank, entry.target, entry.ops[:1], entry.id


def _fault_value(entry: Entry) -> dict[str, Any]:
    """The value of an entry's `fault` key."""
    seen: dict[str, dict[str, dict[str, str]]] = {}
    for (target, command), items in sorted(entry.seen.items()):
        by_op = grouped(sorted(items), lambda item: item.op)
        variants = {alike[0].op: " ".join(map(variant_text, alike)) for alike in by_op}
        seen.setdefault(target, {})[command] = variants
    value: dict[str, Any] = {
        "severity": str(entry.severity),
        "provider": entry.target,
        "title": entry.title,
        "seen": seen.pop(entry.target, {}),
    }
    if seen:
        value["also_on"] = seen
    if entry.other_ids:
        value["other_ids"] = " ".join(sorted(entry.other_ids))
    if entry.fuzzed:
        value["fuzzed"] = True
    return value


def _entry_text(entry: Entry) -> str:
    """The lines of a new entry. Its id is quoted, because other tools would take some ids for numbers."""
    return f'- id: "{entry.id}"\n  fault: {one_line(_fault_value(entry))}\n  reason: ""\n  link: ""\n'


def _unfolded(text: str) -> str:
    """Rewrites a list in brackets, or an entry in braces, with a line for each key and its comments above."""
    roots: list[Any] = list(yaml.compose_all(text, yaml.SafeLoader))
    for root in roots:
        for node in (root, *root.value):
            node.flow_style = False
    body = yaml.serialize_all(roots, width=sys.maxsize, allow_unicode=True)
    return "".join(f"{comment}\n" for comment in comments_in(text)) + body


def _starts_with(sign: str, lines: Sequence[str], node: YamlNode) -> bool:
    return lines[node.place.line - 1][node.place.column :].startswith(sign)


def _in_lines(text: str, wanted: Mapping[str, Entry], file: str) -> str:
    """The text, with the entries that are to change unfolded to one line for each key."""
    lines = split_lines(text)
    documents = parse_documents(text, file)
    if any(document.root and _starts_with("[", lines, document.root) for document in documents):
        return _unfolded(text).removesuffix("[]\n")
    sources = {id_ for entry in wanted.values() if entry.sources for id_ in (entry.id, *entry.sources)}
    edits = []
    for block in entry_lines(lines, entry_nodes(text, file)):
        id_ = block.entry.id
        changes = id_ in sources or wanted.get(id_, block.entry) != block.entry
        if changes and _starts_with("{", lines, block.node):
            edits.append((block.start, block.end, indented(_unfolded(block.text), block.indent)))
    return applied(lines, edits)


def _insertion_point(lines: Sequence[str], blocks: Sequence[EntryLines], entry: Entry) -> tuple[int, int]:
    """The line and the indent of a new entry. It never parts another entry from the comment above it."""
    if not blocks:
        return len(lines), 0
    if earlier := [block for block in blocks if _order(block.entry) < _order(entry)]:
        return earlier[-1].end, earlier[-1].indent
    first = blocks[0]
    commented = first.start > 0 and lines[first.start - 1].lstrip().startswith("#")
    line = first.end if commented else first.start
    return line, first.indent
