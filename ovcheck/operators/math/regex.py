"""Regular expressions in RE2's syntax.

Python's `re` cannot stand in: it reads some patterns in another way, takes the first alternative where
Tokenizer takes the longest, and may need exponential time. Here, each part of a pattern takes a set of
positions in the text to the set of positions at which its matches end. Some patterns make that slow too,
so the steps are counted.
"""

import re
import string
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from ovcheck.operators.operator import NoReference

Matcher = Callable[["_Text", set[int]], set[int]]
CharacterTest = Callable[[str], bool]

_WORD = string.ascii_letters + string.digits + "_"
_PERL_CLASSES = {"d": string.digits, "s": "\t\n\f\r ", "w": _WORD}
_POSIX_CLASSES = {
    "alnum": string.ascii_letters + string.digits,
    "alpha": string.ascii_letters,
    "blank": "\t ",
    "digit": string.digits,
    "lower": string.ascii_lowercase,
    "punct": string.punctuation,
    "space": string.whitespace,
    "upper": string.ascii_uppercase,
    "word": _WORD,
    "xdigit": string.hexdigits,
}
_CONTROLS = {"a": "\a", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_COUNTS: dict[str, tuple[int, int | None]] = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_MOST_REPEATS = 1000  # RE2 refuses more, also as the product of nested counts
_DEEPEST = 50  # groups in one another; each takes several of Python's 1,000 frames
# A text may take this many steps for each pair of one of its characters and one of the pattern's, and the
# spare ones. Ordinary patterns take about one for each pair. The spare steps last about a tenth of a second.
_STEPS_PER_PAIR = 10
_SPARE_STEPS = 200_000
_CATEGORY = "L[lmotu]?|M[cen]?|N[dlo]?|P[cdefios]?|S[ckmo]?|Z[lps]?"


@dataclass
class _Text:
    """A text that is being matched, and the steps that are left for it."""

    characters: str
    steps_left: int

    def step(self, part: Matcher, starts: set[int]) -> set[int]:
        """Where the part's matches end. Raises NoReference once the steps are used up."""
        self.steps_left -= len(starts)
        if self.steps_left < 0:
            raise NoReference("the reference would take too long to match the pattern")
        return part(self, starts)


def _is_word_boundary(text: str, at: int) -> bool:
    before = at > 0 and text[at - 1] in _WORD
    after = at < len(text) and text[at] in _WORD
    return before != after


_ANCHORS: dict[str, Callable[[str, int], bool]] = {
    "^": lambda text, at: at == 0,
    r"\A": lambda text, at: at == 0,
    "$": lambda text, at: at == len(text),
    r"\z": lambda text, at: at == len(text),
    r"\b": _is_word_boundary,
    r"\B": lambda text, at: not _is_word_boundary(text, at),
}


def _one_character(test: CharacterTest) -> Matcher:
    def ends(text: _Text, starts: set[int]) -> set[int]:
        characters = text.characters
        return {at + 1 for at in starts if at < len(characters) and test(characters[at])}

    return ends


def _any_of(options: Sequence[Matcher]) -> Matcher:
    return lambda text, starts: {end for option in options for end in option(text, starts)}


def _in_turn(parts: Sequence[Matcher]) -> Matcher:
    def ends(text: _Text, reached: set[int]) -> set[int]:
        for part in parts:
            if not reached:
                break
            reached = text.step(part, reached)
        return reached

    return ends


def _repeated(part: Matcher, least: int, most: int | None) -> Matcher:
    required = _in_turn([part] * least)

    def ends(text: _Text, starts: set[int]) -> set[int]:
        latest = required(text, starts)
        reached = set(latest)
        repeats = least
        while latest and repeats != most:
            latest = text.step(part, latest) - reached
            reached |= latest
            repeats += 1
        return reached

    return ends


class _Parser:
    """Reads a pattern from left to right. Raises NoReference at any syntax that it does not know."""

    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self._at = 0
        self._depth = 0  # of the groups that are open
        self._repeats = 1  # the largest product of nested counts in the part that was read last
        flags = self._take(r"\(\?([is]+)\)")
        self.ignores_case = flags is not None and "i" in flags[1]
        self._dot_takes_newline = flags is not None and "s" in flags[1]

    def whole(self) -> Matcher:
        matcher = self._alternatives()
        self._need(r"\Z")
        return matcher

    def _take(self, syntax: str) -> re.Match[str] | None:
        """Moves past that syntax, if it comes next."""
        match = re.compile(syntax, re.DOTALL | re.ASCII).match(self._pattern, self._at)
        if match:
            self._at = match.end()
        return match

    def _need(self, syntax: str) -> re.Match[str]:
        match = self._take(syntax)
        if match is None:
            raise NoReference(f"the reference does not know the pattern's syntax at character {self._at + 1}")
        return match

    def _alternatives(self) -> Matcher:
        options: list[Matcher] = []
        repeats = 1
        while not options or self._take(r"\|"):
            parts = []
            while not self._take(r"(?=[|)]|\Z)"):
                self._repeats = 1
                parts.append(self._with_count(self._atom()))
                repeats = max(repeats, self._repeats)
            options.append(_in_turn(parts))
        self._repeats = repeats
        return _any_of(options)

    def _with_count(self, atom: Matcher) -> Matcher:
        """The atom, repeated as the pattern says next. A lazy count allows the same matches."""
        if sign := self._take(r"([*+?])\??"):
            return _repeated(atom, *_COUNTS[sign[1]])
        count = self._take(r"\{(0|[1-9]\d{0,3})(,(0|[1-9]\d{0,3})?)?\}\??")
        if count is None:
            return atom
        least = int(count[1])
        most = int(count[3] or least)
        self._repeats *= max(most, 1)
        if least > most or self._repeats > _MOST_REPEATS:
            raise NoReference("the pattern has a count that RE2 refuses")
        is_open = count[2] == ","
        return _repeated(atom, least, None if is_open else most)

    def _group(self) -> Matcher:
        """A group whose `(` has been read."""
        self._depth += 1
        if self._depth > _DEEPEST:
            raise NoReference(f"the reference reads no more than {_DEEPEST} groups in one another")
        group = self._alternatives()
        self._need(r"\)")
        self._depth -= 1
        return group

    def _atom(self) -> Matcher:
        if self._take(r"\((\?:|\?P?<\w+>)?"):
            return self._group()
        if anchor := self._take(r"[$^]|\\[AzbB]"):
            holds = _ANCHORS[anchor[0]]
            return lambda text, starts: {at for at in starts if holds(text.characters, at)}
        if self._take(r"\."):
            return _one_character(lambda character: self._dot_takes_newline or character != "\n")
        if self._take(r"\["):
            return _one_character(self._bracketed())
        self._need(r"(?![*+?]|\{\d)")
        return _one_character(self._named_class() or self._among(self._literal().__eq__))

    def _among(self, test: CharacterTest, *, negated: bool = False) -> CharacterTest:
        """The test, in either letter case if the pattern asks for that, and then negated."""
        if self.ignores_case:
            return lambda character: (test(character) or test(character.swapcase())) != negated
        return lambda character: test(character) != negated

    def _named_class(self) -> CharacterTest | None:
        if perl := self._take(r"\\([dswDSW])"):
            return self._among(_PERL_CLASSES[perl[1].lower()].__contains__, negated=perl[1].isupper())
        if named := self._take(rf"\\([pP])(?:([LMNPSZ])|\{{({_CATEGORY})\}})"):
            category = named[2] or named[3]
            return self._among(
                lambda character: unicodedata.category(character).startswith(category),
                negated=named[1] == "P",
            )
        return None

    def _literal(self) -> str:
        if control := self._take(r"\\([afnrtv])"):
            return _CONTROLS[control[1]]
        if code := self._take(r"\\x([0-9a-fA-F]{2}|\{[0-9a-fA-F]{1,5}\})"):
            return chr(int(code[1].strip("{}"), 16))
        return self._need(rf"[^\\]|\\[ {re.escape(string.punctuation)}]")[0][-1]

    def _bracketed(self) -> CharacterTest:
        """The test of a class in brackets, whose `[` has been read. A `]` that comes first is a member."""
        negated = bool(self._take(r"\^"))
        members = [self._member()]
        while not self._take(r"\]"):
            members.append(self._member())
        return lambda character: any(test(character) for test in members) != negated

    def _member(self) -> CharacterTest:
        if posix := self._take(rf"\[:(\^?)({'|'.join(_POSIX_CLASSES)}):\]"):
            return self._among(_POSIX_CLASSES[posix[2]].__contains__, negated=bool(posix[1]))
        if named := self._named_class():
            return named
        self._need(r"(?!\[:)")
        first = self._literal()
        last = self._literal() if self._take(r"-(?!\])") else first
        if last < first:
            raise NoReference("the pattern has a range that RE2 refuses")
        return self._among(lambda character: first <= character <= last)


class Regex:
    """A pattern that has been read. Raises NoReference if its syntax is not known, or a match is too slow."""

    def __init__(self, pattern: str) -> None:
        parser = _Parser(pattern)
        self._matcher = parser.whole()
        self._length = len(pattern)
        self._ignores_case = parser.ignores_case
        self._is_ascii = pattern.isascii() and r"\x" not in pattern

    def _begin(self, text: str) -> _Text:
        if self._ignores_case and not (self._is_ascii and text.isascii()):
            raise NoReference("the reference ignores the case only of ASCII letters")
        return _Text(text, _SPARE_STEPS + _STEPS_PER_PAIR * self._length * len(text))

    def matches_all_of(self, text: str) -> bool:
        return len(text) in self._matcher(self._begin(text), {0})

    def longest_matches(self, text: str, shortest: int = 0) -> Iterator[tuple[int, int]]:
        """Yields the start and end of each leftmost longest match with at least `shortest` characters."""
        searched = self._begin(text)
        start = 0
        while start <= len(text):
            end = max(self._matcher(searched, {start}), default=-1)
            if end - start >= shortest:
                yield start, end
                start = max(end, start + 1)
            else:
                start += 1


regex = lru_cache(maxsize=32)(Regex)
