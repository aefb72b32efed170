"""A terminal, a pipe or a log that text is written to."""

import os
import sys
import textwrap
from collections.abc import Sequence
from typing import IO

from rich import box
from rich.cells import cell_len
from rich.console import Console as RichConsole
from rich.table import Table
from rich.text import Text

from ovcheck.text import printable

_PROSE_WIDTH = 100  # longer lines are hard to read, however wide the screen is
_PIPE_WIDTH = 240  # for tables, where no screen sets a limit
_ASCII_HEAD = box.Box(
    "    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True
)  # a rule under the headers


def fault_styled(rows: Sequence[Sequence[tuple[str, bool]]]) -> list[list[tuple[str, str]]]:
    """A grid's rows as the (text, style) cells that `Console.table` takes."""
    return [[(text, "bold red" if is_fault else "") for text, is_fault in row] for row in rows]


class Console:
    def __init__(self, stream: IO[str] | None = None) -> None:
        self._console = RichConsole(file=stream or sys.stdout, markup=False, emoji=False, highlight=False)
        bounded = self._console.is_terminal or os.environ.get("COLUMNS", "").isdecimal()
        self.width = self._console.width if bounded else _PIPE_WIDTH
        self.unicode = self._console.encoding.startswith("utf")
        self.fault_mark = "✗" if self.unicode else "X"

    def _encodable(self, text: str) -> str:
        encoding = self._console.encoding
        return printable(text).encode(encoding, "backslashreplace").decode(encoding)

    def line(self, text: str = "", style: str = "", *, indent: str = "", hang: str | None = None) -> None:
        """Prints text after `indent`, and its further lines after `hang`, or else aligned with the first.

        It wraps between words only, so a number or a link is never split.
        """
        wrapped = textwrap.fill(
            self._encodable(text),
            min(self.width, _PROSE_WIDTH),
            initial_indent=indent,
            subsequent_indent=" " * len(indent) if hang is None else hang,
            break_long_words=False,
            break_on_hyphens=False,
        )
        self._console.print(Text(wrapped, style), soft_wrap=True)

    def code(self, text: str, style: str = "") -> None:
        """Prints text without wrapping it, so that it can be copied."""
        self._console.print(Text(self._encodable(text), style), soft_wrap=True)

    def table(
        self, headers: Sequence[str], rows: Sequence[Sequence[tuple[str, str]]], *, left: Sequence[int] = (0,)
    ) -> bool:
        """Prints rows of (text, style) cells, and says whether it did: it will not cut a cell short.

        The columns in `left` are aligned to the left, and all others to the right.
        """
        cells = [[(self._encodable(text), style) for text, style in row] for row in rows]
        titles = [self._encodable(header) for header in headers]
        widths = [_width(title) for title in titles]
        for row in cells:
            widths = [max(width, _width(text)) for width, (text, _) in zip(widths, row, strict=True)]
        for padding in (1, 0):
            total = sum(widths) + (1 + padding) * (len(widths) - 1)
            if total <= self.width:
                lines = box.SIMPLE_HEAD if self.unicode else _ASCII_HEAD
                table = Table(box=lines, show_edge=False, pad_edge=False, padding=(0, padding, 0, 0))
                for at, title in enumerate(titles):
                    table.add_column(Text(title), justify="left" if at in left else "right", no_wrap=True)
                for row in cells:
                    table.add_row(*(Text(text, style) for text, style in row))
                self._print_trimmed(table, total)
                return True
        return False

    def _print_trimmed(self, table: Table, width: int) -> None:
        """Prints a table at this width, with no spaces at the ends of its lines."""
        for segments in self._console.render_lines(table, self._console.options.update_width(width)):
            line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            line.rstrip()
            self._console.print(line, soft_wrap=True)


def _width(text: str) -> int:
    """The columns that the text's longest line takes on a screen."""
    return max(cell_len(line) for line in text.split("\n"))
