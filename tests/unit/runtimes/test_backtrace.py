"""Reading gdb's output, and which crashes have one place."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ovcheck.runtimes.backtrace import read_backtrace

FILES = (
    "/home/ann/my env/libkernels.so.1",
    "/lib/libc.so.6",
    "/home/ann/libmine.so",
    "/home/ann/weights.bin",
    "/usr/bin/python3.11",
    "/usr/lib/python3.11/lib-dynload/_ctypes.cpython-311.so",
    "/lib/libtbbmalloc.so.2",
)
KERNELS, LIBC, MINE, WEIGHTS, PYTHON, CTYPES, TBB_MALLOC = FILES
SPAN = 0x10000
CALLERS = [(KERNELS, 0x100 * number, "?? ()") for number in range(1, 10)]


def read(*frames, signal="SIGSEGV", base=0x7F0000000000):
    """Reads what gdb prints for these frames, each a file, an offset and the rest of its line."""
    starts = {path: base + 2 * SPAN * number for number, path in enumerate(FILES)}
    lines = [f'Thread 1 "python" received signal {signal}, Some words.']
    for number, (path, offset, text) in enumerate(frames):
        lines.append(f"#{number:<2} {starts.get(path, 0) + offset:#018x} in {text}")
    for path, start in starts.items():
        lines.append(f"  {start:#x}  {start + 0x80:#x}  0x80  0x0  r--p  {path}")
        lines.append(f"  {start + 0x80:#x}  {start + SPAN:#x}  0xff80  0x80  r-xp  {path}")
    return read_backtrace("\n".join(lines), [MINE])


def test_frames_hold_no_folder_no_argument_and_no_name_of_the_users():
    backtrace = read(
        (KERNELS, 0x90, f"ns::f<float>(int (*)(long)) const () from {KERNELS}"),
        (KERNELS, 0xA0, "ns::g (this=..., size=...) at /home/ann/src/g.cc:12"),
        (KERNELS, 0xB0, f"?? () from {KERNELS}"),
        (MINE, 0xC0, f"secret () from {MINE}"),
        (WEIGHTS, 0xD0, "?? ()"),
        (KERNELS, 0xE0, "guessed ()"),
    )
    assert list(map(str, backtrace.frames)) == [
        "libkernels.so.1+0x90 ns::f<float>(int (*)(long)) const",
        "libkernels.so.1+0xa0 ns::g at g.cc:12",
        "libkernels.so.1+0xb0",
        "custom-operators+0xc0",
        "??",
    ]


@pytest.mark.parametrize("interpreter", [PYTHON, CTYPES])
def test_the_interpreters_frames_are_left_out(interpreter):
    outer = [(interpreter, 0x90, "call ()"), (LIBC, 0x90, "__libc_start_main ()")]
    assert read(*CALLERS, *outer) == read(*CALLERS)
    assert read((LIBC, 0x90, "kill ()"), *outer) is None


def test_no_signal_gives_no_backtrace():
    assert read_backtrace("ptrace: Operation not permitted.\nNo stack.\n") is None


@given(st.integers(1, 2**34))
def test_a_place_does_not_depend_on_where_libraries_are_loaded(page):
    assert read(*CALLERS, base=page * 4096).place == read(*CALLERS).place != ""


@pytest.mark.parametrize("depth", range(8))
def test_another_instruction_or_caller_is_another_place(depth):
    other = [*CALLERS[:depth], (KERNELS, 0x999, "?? ()"), *CALLERS[depth + 1 :]]
    assert read(*other).place not in (read(*CALLERS).place, "")


def test_another_signal_is_another_place():
    assert read(*CALLERS, signal="SIGFPE").place != read(*CALLERS).place


@pytest.mark.parametrize(
    ("signal", "library", "innermost", "has_place"),
    [
        ("SIGSEGV", LIBC, ["??"], True),  # memcpy
        ("SIGABRT", LIBC, ["??", "raise", "abort"], True),
        ("SIGABRT", LIBC, ["??", "raise", "abort", "??", "__assert_fail"], True),
        ("SIGSEGV", LIBC, ["free"], False),
        ("SIGSEGV", LIBC, ["??", "??"], False),
        ("SIGABRT", LIBC, ["??", "raise", "abort", "??", "??", "malloc"], False),
        ("SIGSEGV", TBB_MALLOC, ["??"], False),
        ("SIGSEGV", None, ["??"], False),
    ],
)
def test_a_crash_in_the_allocator_or_in_no_library_has_no_place(signal, library, innermost, has_place):
    frames = [(library, 0x90, f"{symbol} ()") for symbol in innermost]
    assert bool(read(*frames, *CALLERS, signal=signal).place) is has_place
