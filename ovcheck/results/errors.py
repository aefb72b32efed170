"""The readings of a runtime's error message on which ids rest. Their results may never change."""

import re
from collections.abc import Container, Sequence
from difflib import SequenceMatcher

# A shorter first sentence says too little, and the end of a longer one tends to name one graph's details.
_FEWEST_WORDS = 4
_MOST_WORDS = 12
_SAME_WORDS = 0.7  # the share of two errors' words that must match; sizes and names in them differ
_PREAMBLES = re.compile(r"This is an invalid model|Node \(.*?\) Op \(.*?\)|While validating.*?': |\(node:.*")


def error_words(message: str) -> list[str]:
    """The words by which two errors count as the same. Sizes and the numbers in names may differ."""
    return re.findall(r"[a-z]+", message.lower())


def are_alike(words: Sequence[str], other_words: Sequence[str]) -> bool:
    """Whether two errors, given by their `error_words`, say much the same."""
    return SequenceMatcher(None, words, other_words).ratio() >= _SAME_WORDS


def without_assertion(message: str) -> str:
    """The explanation that follows a failed check's place and condition, or else the condition."""
    return re.sub(r"^(?:\S+:\d+ )?(?:.* was false\. (?=\S))?", "", message)


def first_sentence(message: str, ignored: Container[str]) -> str:
    """What an error says in any graph: its first sentence, less numbers, nodes, tensors and `ignored`."""
    words: list[str] = []
    for sentence in re.split(r"[.:] ", _PREAMBLES.sub("", without_assertion(message))):
        if len(words) >= _FEWEST_WORDS:
            break
        words += [word for word in re.findall(r"\b[A-Za-z]{2,}\b", sentence) if word not in ignored]
    return " ".join(words[:_MOST_WORDS]) or "error"
