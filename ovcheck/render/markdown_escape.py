"""Pieces of GitHub's Markdown, in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence

from ovcheck.render.redact import without_home
from ovcheck.render.tables import Grid
from ovcheck.text import clipped, printable

_LONGEST_TEXT = 1000
_TABLE_BYTES = 8000
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
_SPECIAL = re.compile(r"[\\`*|~$#]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[:]|(?<=!)\[|(?<=\[)\^")
_STARTS_A_BLOCK = re.compile(r"^(?:\d+(?=[.)](?: |$))|(?=[-+=]+(?: |$)|\[[ xX]\]))")
# A word joiner after these stops GitHub from notifying a user or linking an issue.
_REFERENCE = re.compile(r"(?<!\w)@|#(?=\d)")


def text(value: str) -> str:
    line = clipped(printable(" ".join(without_home(value).split())), _LONGEST_TEXT)
    line = _SPECIAL.sub(r"\\\g<0>", re.sub("[&<>]", lambda match: _ENTITIES[match[0]], line))
    return _STARTS_A_BLOCK.sub(r"\g<0>\\", _REFERENCE.sub(r"\g<0>&#8288;", line))


def fenced(source: str, language: str) -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", source)))
    return f"{fence}{language}\n{printable(without_home(source)).rstrip()}\n{fence}"


def code(line: str) -> str:
    return "`" + printable(" ".join(without_home(line).split())).replace("`", "'") + "`"


def labelled(facts: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"- **{text(label)}:** {text(value)}" for label, value in facts)


def size(block: str) -> int:
    """In bytes, which are never fewer than GitHub's characters, and with the gap after the block."""
    return len(block.encode(errors="backslashreplace")) + 2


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
    kept = leading((f"- {text(line)}" for line in lines), room - 40)
    return "\n".join([*kept, *[f"- {len(lines) - len(kept):,} more not shown."] * (len(kept) < len(lines))])


def table(grid: Grid, *, numeric: bool = True) -> str:
    def row(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    head = row(text(header.replace("\n@", "@")) for header in grid.headers)
    rule = row("--:" if numeric and position > 1 else "---" for position in range(len(grid.headers)))
    lines = (row(f"**{text(c)}**" if fault and c else text(c) for c, fault in cells) for cells in grid.rows)
    body = leading(lines, _TABLE_BYTES)
    cut = [f"{len(grid.rows) - len(body):,} more rows do not fit."] * (len(body) < len(grid.rows))
    return "\n\n".join(["\n".join([head, rule, *body]), *map(text, [*cut, *grid.captions])])
