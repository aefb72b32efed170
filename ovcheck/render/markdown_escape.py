"""Pieces of GitHub's Markdown, in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence

from ovcheck.render.redact import without_home
from ovcheck.render.tables import Grid, GridCell
from ovcheck.text import clipped, printable

TITLE_CHARACTERS = 200  # GitHub takes 256 in an issue's title
# No one text or table may crowd the rest out of an issue.
_LONGEST_TEXT = 1000
_TABLE_BYTES = 8000  # about an eighth of an issue
_COUNT_BYTES = 40  # kept free for the bullet that counts those left out
_TEXT_COLUMNS = 2  # at the left of a table of numbers
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
# What Markdown would read as markup: its signs, an underscore at a word's edge, a link, an image, a footnote.
_SPECIAL = re.compile(r"[\\`*|~$#]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[:]|(?<=!)\[|(?<=\[)\^")
# The place before the sign that would make a line a list item, a rule or a task.
_STARTS_A_BLOCK = re.compile(r"^(?:\d+(?=[.)](?: |$))|(?=[-+=]+(?: |$)|\[[ xX]\]))")
# A word joiner after these stops GitHub from notifying a user or linking an issue.
_REFERENCE = re.compile(r"(?<!\w)@|#(?=\d)")


def text(value: str) -> str:
    """Any text as one line that Markdown shows as it is."""
    line = clipped(_one_line(value), _LONGEST_TEXT)
    line = re.sub("[&<>]", lambda match: _ENTITIES[match[0]], line)
    line = _SPECIAL.sub(r"\\\g<0>", line)
    line = _REFERENCE.sub(r"\g<0>&#8288;", line)
    return _STARTS_A_BLOCK.sub(r"\g<0>\\", line)


def _one_line(value: str) -> str:
    return printable(" ".join(without_home(value).split()))


def fenced(source: str, language: str) -> str:
    """A code block, whose fence is longer than any row of backticks inside it."""
    longest = max((len(backticks) for backticks in re.findall("`+", source)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}{language}\n{printable(without_home(source)).rstrip()}\n{fence}"


def code(line: str) -> str:
    return "`" + _one_line(line).replace("`", "'") + "`"


def labelled(facts: Iterable[tuple[str, str]]) -> str:
    """A bullet for each label and its text."""
    return "\n".join(f"- **{text(label)}:** {text(value)}" for label, value in facts)


def paragraphs(blocks: Iterable[str]) -> str:
    """The blocks that are not empty, with blank lines between them."""
    return "\n\n".join(block for block in blocks if block)


def size(block: str) -> int:
    """The bytes of a block and the blank line after it. GitHub counts characters, which are never more."""
    return len(block.encode(errors="backslashreplace")) + len("\n\n")


def total_size(blocks: Iterable[str]) -> int:
    return sum(size(block) for block in blocks)


def leading(blocks: Iterable[str], room: int) -> list[str]:
    """The first blocks, as many as fit."""
    kept = []
    for block in blocks:
        room -= size(block)
        if room < 0:
            break
        kept.append(block)
    return kept


def bullets(lines: Sequence[str], room: int) -> str:
    """A bullet for each line that fits in `room` bytes, and one that counts the others."""
    kept = leading((f"- {text(line)}" for line in lines), room - _COUNT_BYTES)
    if len(kept) < len(lines):
        kept.append(f"- {len(lines) - len(kept):,} more not shown.")
    return "\n".join(kept)


def table(grid: Grid, *, numeric: bool = True) -> str:
    """The rows that fit, and the captions. A `numeric` table aligns its numbers to the right."""
    head = _row(text(header.replace("\n@", "@")) for header in grid.headers)
    rule = _row("--:" if numeric and at >= _TEXT_COLUMNS else "---" for at in range(len(grid.headers)))
    body = leading((_row(map(_cell, cells)) for cells in grid.rows), _TABLE_BYTES)
    captions = grid.captions
    if len(body) < len(grid.rows):
        captions = [f"{len(grid.rows) - len(body):,} more rows do not fit.", *captions]
    return "\n\n".join(["\n".join([head, rule, *body]), *map(text, captions)])


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(cell: GridCell) -> str:
    content, is_fault = cell
    return f"**{text(content)}**" if is_fault and content else text(content)
