"""Keeps the codes of a report's remarks beside their sentences, so that a stored report reads as a new one.

In the JSON, a remark is its sentence. The key `remarks` gives each sentence's outline: its code, and the
remarks that it holds. Other details are left out, as they may hold more of a model than the sentence does.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Any

import msgspec

from ovcheck.results.record import Record
from ovcheck.results.remarks import Detail, Difference, Note, Reason, Remark, Text, quoted

_CODES = {str(code): code for kind in (Reason, Note, Detail, Difference, Text) for code in kind}
# Renderers read these details of a remark, so they are stored. A remark that lacks one is only quoted.
_READ_BY_NAME: Mapping[Enum, Sequence[str]] = {
    Detail.OTHER_LAYOUT: ("dtype", "shape", "true_dtype", "true_shape"),
    Reason.IN_NODES: ("why",),
}
_PAIRS = (Detail.IN_ITEM, Note.IN_INPUT_SETS, Difference.NOT_JUDGED)  # their second detail is read


class StoredRemark(Remark):
    """A remark from a stored report. It lacks most details, and so keeps the sentence that it had."""

    def __init__(self, code: Enum, text: str, /, *details: Any, **named: Any) -> None:
        super().__init__(code, *details, **named)
        self.text = text

    def __eq__(self, other: object) -> bool:
        if isinstance(other, StoredRemark) and other.text != self.text:
            return False
        return super().__eq__(other)

    __hash__ = Remark.__hash__


class RemarkOutline(Record, frozen=True):
    code: str
    text: str = ""  # the sentence, for a remark inside another
    details: list["RemarkOutline | None"] = []  # null for a detail that is no remark
    named: dict[str, "RemarkOutline | str | list[int]"] = {}


# By sentence. Where remarks that differ have one sentence, there is an outline for each, in their order.
Outlines = dict[str, list[RemarkOutline]]


class RemarkWriter:
    """Gives each remark of a report its sentence, and collects their outlines."""

    def __init__(self, sentence_of: Callable[[Remark], str]) -> None:
        self._sentence_of = sentence_of
        self._outlines: Outlines = {}

    def sentence(self, remark: Remark) -> str:
        text = self._sentence_of(remark)
        self._outlines.setdefault(text, []).append(self._outline(remark))
        return text

    def outlines(self) -> Outlines:
        """The outlines of the sentences so far, less those that only quote."""
        needed = {}
        for text, outlines in self._outlines.items():
            first = outlines[0]
            if any(outline != first for outline in outlines):
                needed[text] = outlines
            elif first.code != str(Text.QUOTED):
                needed[text] = [first]
        return needed

    def _outline(self, remark: Remark, text: str = "") -> RemarkOutline:
        if str(remark.code) not in _CODES:  # a runner's, at which no renderer looks
            return RemarkOutline(str(Text.QUOTED), text)
        details = [self._inner(item) if isinstance(item, Remark) else None for item in remark.details]
        if not any(details) and remark.code not in _PAIRS:
            details = []
        named: dict[str, Any] = {}
        for name in _READ_BY_NAME.get(remark.code, ()):
            item = remark.named[name]
            if isinstance(item, Remark):
                named[name] = self._inner(item)
            else:
                named[name] = list(map(int, item)) if isinstance(item, tuple) else str(item)
        return RemarkOutline(str(remark.code), text, details, named)

    def _inner(self, remark: Remark) -> RemarkOutline:
        return self._outline(remark, self._sentence_of(remark))


class RemarkReader:
    """Turns each sentence of a stored report back into a remark."""

    def __init__(self, outlines: Outlines) -> None:
        self._outlines = outlines
        self._times_read = Counter[str]()

    def remark(self, _: type, sentence: object) -> Remark:
        """The `dec_hook` for msgspec."""
        text = msgspec.convert(sentence, str)
        outlines = self._outlines.get(text)
        if not outlines:
            return quoted(text)
        position = min(self._times_read[text], len(outlines) - 1)
        self._times_read[text] += 1
        return _from_outline(outlines[position], text)


def _from_outline(outline: RemarkOutline, text: str) -> Remark:
    """The remark. It only quotes its sentence if a later release made it, or a part is missing."""
    code = _CODES.get(outline.code)
    if code is None or not _is_whole(code, outline):
        return quoted(text)
    details = map(_detail, outline.details)
    if code is Text.JOINED:
        return Remark(code, *details)
    return StoredRemark(code, text, *details, **{name: _detail(item) for name, item in outline.named.items()})


def _is_whole(code: Enum, outline: RemarkOutline) -> bool:
    """Whether the outline has all that is read of a remark with that code."""
    if code is Text.QUOTED:
        return False
    if code is Text.JOINED:
        return bool(outline.details) and all(outline.details)
    if code in _PAIRS:
        return len(outline.details) == 2
    return outline.named.keys() >= set(_READ_BY_NAME.get(code, ()))


def _detail(item: RemarkOutline | str | list[int] | None) -> Any:
    if isinstance(item, RemarkOutline):
        return _from_outline(item, item.text)
    return tuple(item) if isinstance(item, list) else item
