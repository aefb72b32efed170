"""Reads YAML into a tree of text that remembers its lines.

Only the parser is used: no tag is ever constructed, so loading cannot run code, and each scalar
stays text until its key says what it should be. That is why `1e-5` and `"3"` are numbers.
"""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ovcheck import input_files, limits
from ovcheck.casefile import commas, pasted
from ovcheck.errors import InputError, Mistakes, SourceLocation, suggest
from ovcheck.text import decode

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # PyYAML may be built without libyaml
TOO_DEEP = f"nested deeper than the limit of {limits.NESTING}."
_LINE_END = re.compile(r"\r\n|[\n\r\x85\u2028\u2029]")
_LIST_SIGN = re.compile(r"[,(\[]")
_MOST_UNREADABLE = 100  # documents in a file; the parser starts again after each, which takes time
_NEAR_MISS = 0.75  # one wrong letter of four; an unknown key this close to a known key is read as that key
_PLAIN_TAGS = ("str", "int", "float", "bool", "seq", "map")
_NULLS = ("", "~", "null")
_FREE_TEXT = ("name", "description", "link")  # kept as the user wrote it
_PATHS = ("file", "model", "python")
_FLAGS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


@dataclass(frozen=True, slots=True)
class YamlNode:
    value: "str | list[YamlNode] | dict[str, YamlNode] | None"
    place: SourceLocation
    size: int = 1  # the values in it, with aliases expanded
    depth: int = 0
    uncleaned: str | None = None  # the text with any smart quotes and invisible characters that were removed
    key: str | None = None  # likewise, the key under which it stands

    def error(self, message: str) -> InputError:
        return self.place.error(message)

    def text(self) -> str:
        if not isinstance(self.value, str):
            raise self.error(f"expected a single value, not {self._kind()}.")
        return self.value

    def string(self) -> str:
        """The text as it was written, for where it is data and every character counts."""
        text = self.text()
        return text if self.uncleaned is None else self.uncleaned

    def flag(self) -> bool:
        if self.text().lower() not in _FLAGS:
            raise self.error(f"expected true or false, not '{self.text()}'.")
        return _FLAGS[self.text().lower()]

    @property
    def absent(self) -> bool:
        """Whether it is YAML's null or Python's None. Not for where `none` is a value, as in `reduction`."""
        return self.value is None or (isinstance(self.value, str) and self.value.lower() == "none")

    def listed(self) -> "YamlNode":
        """Text such as `(2, 3)` or `13, 18` as the list that it stands for; anything else as it is."""
        if not isinstance(self.value, str) or not _LIST_SIGN.search(self.value):
            return self
        self.place.check_limit(self.value.count(","), "values", limits.YAML_VALUES)
        steps = (1 if sign in "([" else -1 for sign in re.findall(r"[()\[\]]", self.value))
        if max(accumulate(steps), default=0) > limits.NESTING:
            raise self.error(TOO_DEEP)
        parts = commas.split(self.value)
        if parts is None:
            return self
        items = [
            YamlNode(pasted.cleaned(part), replace(self.place, column=self.place.column + at))
            for at, part in enumerate(parts)
        ]
        return replace(self, value=items)

    def items(self) -> "list[YamlNode]":
        """A list's items; anything else counts as a list of one."""
        value = self.listed().value
        return value if isinstance(value, list) else [self]

    def mapping(self) -> "dict[str, YamlNode]":
        if not isinstance(self.value, dict):
            raise self.error(f"expected 'key: value' pairs, not {self._kind()}.")
        return self.value

    def fields(self, allowed: Collection[str], mistakes: Mistakes | None = None) -> "dict[str, YamlNode]":
        """A mapping whose keys, in any letter case, are among `allowed`. Empty values are left out.

        With `mistakes`, wrong keys are noted there, and a misspelt key is read as the one that was meant.
        """
        written = self.mapping()
        absent = set(allowed) - {key.lower() for key in written}
        fields: dict[str, YamlNode] = {}

        def read(key: str) -> None:
            if key.lower() not in allowed:
                if near := get_close_matches(key.lower()[:100], absent, n=1, cutoff=_NEAR_MISS):
                    fields[near[0]] = written[key]
                raise written[key].error(f"unknown key. {_key_fix(key, written[key], allowed)}")
            if key.lower() in fields:
                raise written[key].error("this key appears twice. Remove one.")
            fields[key.lower()] = written[key]

        noted = mistakes or Mistakes()
        noted.each(read, written)
        if mistakes is None:
            noted.check()
        return {
            key: item.with_home() if key in _PATHS else item
            for key, item in fields.items()
            if not item.absent or (key in _FREE_TEXT and item.value is not None)
        }

    def with_home(self) -> "YamlNode":
        """A path with its `~` expanded."""
        if not isinstance(self.value, str):
            return self
        return replace(self, value=os.path.expanduser(self.value))  # noqa: PTH111 - never raises

    def _kind(self) -> str:
        if isinstance(self.value, str):
            return f"'{self.value[:40]}'"
        if self.value is None:
            return "nothing"
        return "a list" if isinstance(self.value, list) else "a mapping"


def _key_fix(key: str, item: YamlNode, allowed: Collection[str]) -> str:
    """What to do about an unknown key."""
    if item.value is None and ":" in key:
        return "Put a space after the colon."
    if odd := pasted.odd_character(key):
        return odd
    fix = suggest(key, allowed)
    if item.value is None:
        fix += " If it belongs to the value before it, put both in [ ] or in quotes."
    return fix


class Document(NamedTuple):
    root: YamlNode | None  # None if it is not valid YAML
    mistakes: list[InputError]
    warnings: Sequence[str] = ()


def read_documents(path: Path) -> list[Document]:
    input_files.record(path)
    text = read_text(path)
    input_files.record_named(_plain(text), path.parent)
    return parse_documents(text, str(path))


def parse_documents(text: str, file: str) -> list[Document]:
    text = _plain(text)
    if text.lstrip().startswith("```"):  # copied from a bug report, fence and all
        text = re.sub(r"^```\w*[ \t]*", "", text, flags=re.MULTILINE)
    try:
        documents = list(_Composer(file).documents(text))
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        raise SourceLocation(file, line).error("this is not text. Remove the control character.") from error
    return [document for document in documents if not document.root or document.root.value is not None]


def _from_next_document(text: str, after: int) -> tuple[str, int]:
    """The text blanked up to the first `---` below line `after`, and the line number of that `---`."""
    lines = _LINE_END.split(text)
    for number in range(after + 1, len(lines)):
        if re.match(r"---(\s|$)", lines[number]):
            return "\n" * number + "\n".join(lines[number:]), number
    return "", after


def _syntax_error(file: str, text: str, error: yaml.MarkedYAMLError) -> InputError:
    marks = [mark.line + 1 for mark in (error.context_mark, error.problem_mark) if mark]
    unclosed = any(word in (error.context or "") for word in ("flow", "quoted", "simple key"))
    line = 0
    if marks:
        line = marks[0] if unclosed else marks[-1]  # what is not closed is blamed where it opens
    if "nesting depth" in (error.problem or ""):  # the parser's own limit, which it may meet first
        return SourceLocation(file, line).error(TOO_DEEP)
    lines = _LINE_END.split(text)
    for number in (line, *marks):
        if odd := pasted.odd_character("".join(lines[number - 1 : number])):
            return SourceLocation(file, number).error(f"not valid YAML: {error.problem}. {odd}")
    return SourceLocation(file, line).error(
        f"not valid YAML: {error.problem}. "
        "Check the brackets, indent with spaces, and quote text that holds ': '."
    )


def read_text(path: Path) -> str:
    place = SourceLocation(str(path))
    try:
        with path.open("rb") as file:
            raw = file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise place.error(f"cannot read it: {error.strerror}.") from error
    if len(raw) > limits.FILE_BYTES:
        limit = f"{limits.FILE_BYTES >> 20} MiB"
        raise place.error(f"larger than the limit of {limit}. Put tensors in .npy files.")
    if (text := decode(raw)) is None:
        raise place.error("this is not a text file. Save it as UTF-8.")
    return text


def as_read(text: str) -> str:
    """What a key or a value is, once it has been written and read back."""
    return pasted.cleaned(_plain(text))


def _plain(text: str) -> str:
    # Files joined with cat keep their byte order marks, and web pages turn spaces and minus signs fancy.
    return text.replace("\ufeff", "").replace("\xa0", " ").replace("\u2212", "-")


def _unquoted(event: Any) -> str:
    """The event's text, or nothing if it is quoted or is no text."""
    return event.value if isinstance(event, yaml.ScalarEvent) and not event.style else ""


def _piece(before: Any, event: Any) -> commas.Piece:
    """The event's unquoted text, with the comma that parts it from the event `before`."""
    if before is None or before.end_mark.line != event.start_mark.line:
        comma = ",\n"
    elif event.start_mark.column - before.end_mark.column == 1:
        comma = ","
    else:
        comma = ", "
    return commas.Piece(_unquoted(event), comma)


def _key_name(event: Any, key: YamlNode, parent: str) -> str:
    """The text of a key. The name of an alternative is kept as it was written."""
    if not isinstance(event, yaml.ScalarEvent):
        return key.text()
    name: str = event.value
    if pasted.INVISIBLE.match(name) and pasted.INVISIBLE.sub("", name).startswith(" "):
        raise key.error(f"the indentation is not all spaces. {pasted.odd_character(name)}")
    return name if parent.lower().endswith("alternatives") else pasted.cleaned(name)


class _Composer:
    """Builds YamlNodes from the parser's events, and joins again what YAML cut at a comma."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._events: Iterator[Any] = iter(())
        self._anchors: dict[str, YamlNode] = {}
        self._values = 0
        self._mistakes: list[InputError] = []
        self._warnings: list[str] = []

    def documents(self, text: str) -> Iterator[Document]:
        """Each document in the text. After one that cannot be read, it goes on with the next."""
        start = -1
        for _ in range(_MOST_UNREADABLE):
            self._events = yaml.parse(text, _LOADER)
            try:
                for event in self._events:
                    if isinstance(event, yaml.DocumentStartEvent) and event.end_mark:
                        start = event.end_mark.line
                    elif isinstance(event, yaml.NodeEvent):
                        root = self._read_item(event, key="", depth=0)
                        yield Document(root, self._mistakes, self._warnings)
                        self._start_document()
                return
            except yaml.MarkedYAMLError as error:
                self._mistakes.append(_syntax_error(self._file, text, error))
            except InputError as error:
                self._mistakes.append(error)
            yield Document(None, self._mistakes)
            if self._values > limits.YAML_VALUES:
                return
            self._start_document()
            text, start = _from_next_document(text, start)

    def _start_document(self) -> None:
        self._mistakes = []
        self._warnings = []

    def _read_item(self, event: Any, key: str, depth: int) -> YamlNode:
        """The value that starts with this event, read to its end. `key` is the path of keys to it."""
        place = SourceLocation(self._file, event.start_mark.line + 1, key, event.start_mark.column)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise place.error(f"*{event.anchor} has no finished &{event.anchor} before it.")
            item = replace(self._anchors[str(event.anchor)], place=place)
            self._count_values(item.size, depth + item.depth, place)
            return item
        if event.tag and event.tag.rpartition(":")[2] not in _PLAIN_TAGS:
            raise place.error(f"the tag {event.tag} is not supported. Remove it, or quote the text.")
        self._count_values(1, depth, place)
        before = self._values
        if isinstance(event, yaml.ScalarEvent):
            text = event.value if key.lower() in _FREE_TEXT else pasted.cleaned(event.value)
            item = YamlNode(None if not event.style and text.lower() in _NULLS else text, place)
            if text != event.value:
                item = replace(item, uncleaned=event.value)
        else:
            value: list[YamlNode] | dict[str, YamlNode]
            if isinstance(event, yaml.SequenceStartEvent):
                value = self._read_list(place, depth, bool(event.flow_style))
            else:
                value = self._read_pairs(key, depth, bool(event.flow_style))
            children = value.values() if isinstance(value, dict) else value
            below = max((child.depth for child in children), default=0)
            item = YamlNode(value, place, self._values - before + 1, below + 1)
        if event.anchor:
            self._anchors[event.anchor] = item
        return item

    def _children(self) -> Iterator[Any]:
        """The first event of each child, up to the end of the current list or mapping."""
        for event in self._events:
            if isinstance(event, yaml.CollectionEndEvent):
                return
            yield event

    def _read_list(self, place: SourceLocation, depth: int, flow: bool) -> list[YamlNode]:
        """The items of a list. `flow` says that it stands in [ ]."""
        items: list[YamlNode] = []
        pieces: list[commas.Piece] = []
        before = None
        for event in self._children():
            item = self._read_item(event, place.key, depth + 1)
            piece = _piece(before, event)
            if flow and pieces and piece.text and commas.continues(pieces[-1].text, piece):
                pieces[-1] = replace(pieces[-1], text=pieces[-1].text + piece.comma + piece.text)
                items[-1] = replace(items[-1], value=pasted.cleaned(pieces[-1].text))
            else:
                items.append(item)
                pieces.append(piece)
            before = event if piece.text else None
        # A joined piece is refused or read as a tuple, so it needs no warning.
        unjoined = flow and not any("," in piece.text for piece in pieces)
        if unjoined and (warning := commas.list_warning(pieces, place.key)):
            self._warnings.append(str(place.error(warning)))
        return items

    def _read_pairs(self, parent: str, depth: int, flow: bool) -> dict[str, YamlNode]:
        """The pairs of a mapping, over those that `<<` merges in. `flow` says that it stands in { }."""
        pairs: dict[str, YamlNode] = {}
        merged: dict[str, YamlNode] = {}
        last_name = ""
        last_text = ""  # that key's value, if it is unquoted text
        before = None  # the event with which that value ends
        for event in self._children():
            key = self._read_item(event, parent, depth + 1)
            name = _key_name(event, key, parent)
            place = replace(key.place, key=f"{parent}.{name}" if parent else name)
            value = next(self._events)
            item = replace(self._read_item(value, place.key, depth + 1), place=place, key=key.uncleaned)
            piece = _piece(before, event)
            has_no_value = flow and item.value is None and not _unquoted(value)
            if (
                has_no_value
                and last_text
                and piece.text
                and commas.continues_value(last_name, last_text, piece)
            ):
                last_text += piece.comma + piece.text
                before = event
                joined = last_text if last_name.lower() in _FREE_TEXT else pasted.cleaned(last_text)
                pairs[last_name] = replace(pairs[last_name], value=joined)
                continue
            last_name = name
            last_text = "" if name == "<<" else _unquoted(value)
            before = value
            if name == "<<":
                for source in item.items():
                    merged = source.mapping() | merged
            elif name in pairs:
                twice = f"this key is already on line {pairs[name].place.line}. Remove one."
                self._mistakes.append(place.error(twice))
            else:
                pairs[name] = item
        return merged | pairs

    def _count_values(self, values: int, depth: int, place: SourceLocation) -> None:
        """Adds `values` to the count, and raises InputError if they or their depth pass a limit."""
        self._values += values
        if self._values > limits.YAML_VALUES:
            limit = f"{limits.YAML_VALUES:,} values, with aliases expanded"
            raise place.error(f"more than the limit of {limit}. Put tensors in .npy files.")
        if depth > limits.NESTING:
            raise replace(place, key=place.key[:40]).error(TOO_DEEP)
