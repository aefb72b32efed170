"""Reads a crash's frames from gdb's output, and tells the place of the crash."""

import re
from collections.abc import Collection, Sequence
from itertools import takewhile
from pathlib import PurePosixPath
from typing import NamedTuple

from ovcheck.results.report import stable_id
from ovcheck.text import clipped

UNKNOWN = "??"  # as gdb writes a function that it cannot name
_SIGNAL = re.compile(r"received signal (SIG\w+)")
# An address, a function and its arguments, and then a library, or a line of source in a debug build.
_FRAME = re.compile(
    r"^#\d+ +(0x[0-9a-f]+) in (.+?) \([^()]*\)(?: from .*| at (?:.*/)?(.+:\d+))?$", re.MULTILINE
)
_MAPPING = re.compile(r"^ *(0x[0-9a-f]+) +(0x[0-9a-f]+) [^/\n]*(/.*?) *$", re.MULTILINE)
_LIBRARY = re.compile(r"\.so(\.[\d.]+)?$")
_INTERPRETER = re.compile(r"/lib-dynload/|/(python|libpython|libffi)[^/]*$")
_SYSTEM = re.compile(r"(libc|libm|libpthread|libstdc\+\+|libgcc_s|ld)[.-]")
_ALLOCATOR = re.compile(r"alloc|free|memalign|operator (new|delete)")
_DELIBERATE = re.compile(r"abort|__assert_fail|__cxa_throw")  # how code outside the system's libraries aborts
_CUSTOM_OPS = "custom-operators"  # stands for the name of a user's own library
# Helpers that many bugs share, such as a node's constructors, can fill the five innermost frames.
# Farther callers differ with the kind of session.
_FRAMES_OF_PLACE = 8
_LONGEST_SYMBOL = 160  # characters; that of a template may have thousands


class NativeFrame(NamedTuple):
    """It has no library for code outside any, such as a kernel that the runtime generated."""

    library: str = ""  # the file's name, with no folder
    offset: int = 0  # from where the library is loaded, as addr2line takes it
    symbol: str = UNKNOWN
    source: str = ""  # a file's name and a line, in a build with debug information

    def __str__(self) -> str:
        if not self.library:
            return UNKNOWN
        parts = [f"{self.library}+{self.offset:#x}"]
        if self.symbol != UNKNOWN:
            parts.append(clipped(self.symbol, _LONGEST_SYMBOL))
        if self.source:
            parts.append(f"at {self.source}")
        return " ".join(parts)


class Backtrace(NamedTuple):
    signal: str
    frames: Sequence[NativeFrame]  # the innermost first

    @property
    def place(self) -> str:
        """A digest of the signal and the innermost frames outside the system's libraries.

        It is empty where unrelated bugs could share it.
        """
        in_system = list(takewhile(lambda frame: _SYSTEM.match(frame.library), self.frames))
        frames = self.frames[len(in_system) :][:_FRAMES_OF_PLACE]
        if not frames or not all(frame.library for frame in frames):
            return ""
        if "malloc" in frames[0].library or self._may_be_in_allocator(in_system):
            return ""  # the heap was damaged earlier, somewhere else
        return stable_id(self.signal, [(frame.library, frame.offset) for frame in frames])

    def _may_be_in_allocator(self, in_system: Sequence[NativeFrame]) -> bool:
        """Whether these innermost frames may be the allocator's. Most of its functions have no symbol."""
        if not in_system:
            return False
        if self.signal == "SIGABRT":
            return not _DELIBERATE.fullmatch(in_system[-1].symbol)
        is_leaf = len(in_system) == 1  # such as memcpy
        return not is_leaf or bool(_ALLOCATOR.search(in_system[0].symbol))


class _MappedFile(NamedTuple):
    start: int
    end: int
    path: str


def read_backtrace(output: str, custom_ops: Collection[str] = ()) -> Backtrace | None:
    """The backtrace in the output of gdb's `backtrace` and `info proc mappings`, if it has a telling frame.

    It ends before the Python interpreter. `custom_ops` are the real paths of libraries to leave unnamed.
    """
    signal = _SIGNAL.search(output)
    files = [_MappedFile(int(start, 16), int(end, 16), path) for start, end, path in _MAPPING.findall(output)]
    if not signal or not files:
        return None
    frames = []
    for digits, symbol, source in _FRAME.findall(output):
        address = int(digits, 16)
        path = next((file.path for file in files if file.start <= address < file.end), "")
        if _INTERPRETER.search(path):
            break
        if path not in custom_ops and not _LIBRARY.search(path):
            frames.append(NativeFrame())
            break  # such code has no unwind tables, so its callers would be guesses
        offset = address - min(file.start for file in files if file.path == path)
        if path in custom_ops:
            frames.append(NativeFrame(_CUSTOM_OPS, offset))
        else:
            frames.append(NativeFrame(PurePosixPath(path).name, offset, symbol, source))
    if all(_SYSTEM.match(frame.library) for frame in frames):
        return None
    return Backtrace(signal[1], frames)
