"""Smaller and plainer forms of a draft, for the shrinker to try."""

from collections.abc import Callable, Iterator

from ovcheck.fuzzing.draft import Draft

# A candidate is made late, because making it evaluates it.
Candidates = Iterator[Callable[[], Draft]]
