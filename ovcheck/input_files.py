"""Remembers a command's input files, so that no output replaces one."""

import contextlib
import os
import re
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

# A key that names a file, with its value: quoted, or up to the end of the line or item, less any comment.
_NAMING = re.compile(
    r"""\b(?:file|model|python)["']?\s*:\s*(?:["']([^"'\n]+)|([^\s,}]+(?: +[^\s,}#][^\s,}]*)*))""",
    re.IGNORECASE,
)


@dataclass
class InputFiles:
    read: set[Path] = field(default_factory=set)
    named: set[Path] = field(default_factory=set)  # a mistake may keep these from being read

    def find(self, output: Path) -> Path | None:
        """The input that is the same file, by whatever link or spelling."""
        if not os.path.isfile(output):  # noqa: PTH113 - never raises
            return None
        for path in (*self.read, *self.named):
            with contextlib.suppress(OSError, ValueError):
                if output.samefile(path):
                    return path
        return None


_CURRENT: ContextVar[InputFiles | None] = ContextVar("input files", default=None)


@contextlib.contextmanager
def recording() -> Iterator[InputFiles]:
    """Collects the files that `record` and `record_named` are told of within the block."""
    inputs = InputFiles()
    token = _CURRENT.set(inputs)
    try:
        yield inputs
    finally:
        _CURRENT.reset(token)


def record(*paths: Path) -> None:
    """Notes files that the command reads."""
    if inputs := _CURRENT.get():
        inputs.read.update(paths)


def record_named(text: str, folder: Path) -> None:
    """Notes the files that a case file names. It goes by the text, which need not be valid YAML."""
    if inputs := _CURRENT.get():
        values = ["".join(match) for match in _NAMING.findall(text)]
        names = {*values, *(value.rpartition(":")[0].strip() for value in values)}  # FILE:FUNCTION
        inputs.named.update(folder / os.path.expanduser(name) for name in names)  # noqa: PTH111 - never raises
