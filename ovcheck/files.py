"""Writes files whole or not at all."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from ovcheck.errors import InputError, MeasurementError

# A file's name holds 255 bytes on most file systems, and a character takes up to 4.
_NAME_CHARACTERS = 50  # of a name from which a temporary one is made
_PART_CHARACTERS = 40  # of each of the five parts of a finding's file name, which are ASCII


def _beside(path: Path) -> Path:
    """A new hidden name in the same folder, so that a rename to the path is atomic."""
    return path.with_name(f".{path.name[:_NAME_CHARACTERS]}.{os.urandom(6).hex()}.tmp")


def standard_stream(path: Path) -> int | None:
    """The descriptor of standard output or error, if that is where the path leads, as /dev/stdout does."""
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def check_writable(path: Path) -> None:
    """Raises InputError if the file could not be written. Call it before the work starts."""
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file.")
        if path.exists() and not os.access(path, os.W_OK):
            raise InputError(f"cannot write {path}: it is read-only. Choose another path.")
        if (path.is_file() and not standard_stream(path)) or not path.exists():
            probe = _beside(Path(os.path.realpath(path)))
            probe.touch()
            probe.unlink()
    except OSError as error:
        fix = "Create its folder, or choose another path."
        raise InputError(f"cannot write {path}: {error.strerror}. {fix}") from error


def prepare_folder(folder: Path) -> None:
    """Makes a folder before the work starts. Raises InputError if nothing can be written in it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        fix = "Choose another path."
        raise InputError(f"cannot create the folder {folder}: {error.strerror}. {fix}") from error
    check_writable(folder / "probe")


def make_folder(folder: Path) -> None:
    """Makes a folder once the work is done, when a failure is a MeasurementError."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise MeasurementError(f"cannot create the folder {folder}: {error.strerror}.") from error


def write_whole(path: Path, content: str | bytes, *, durable: bool = True) -> None:
    """Replaces the file in one step, or raises MeasurementError and leaves it as it was.

    A file that is not `durable` survives a kill or a full disk, but perhaps not a power cut.
    """
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    destination = Path(os.path.realpath(path))  # so that a symbolic link stays a link
    temporary = _beside(destination)
    try:
        if stream := standard_stream(path):
            with open(stream, "wb", closefd=False) as file:  # a log that is appended to must not be replaced
                file.write(data)
            return
        if path.exists() and not path.is_file():
            path.write_bytes(data)  # a device or a pipe must not be replaced
            return
        with temporary.open("xb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if destination.exists():
            temporary.chmod(destination.stat().st_mode)
        temporary.replace(destination)
    except OSError as error:
        cause = error.strerror
        raise MeasurementError(f"cannot write {path}: {cause}. Any earlier file is unchanged.") from error
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Holds a file's lock, so that runs that read it and then write it take turns."""
    from filelock import FileLock  # slow to load

    real = Path(os.path.realpath(path))
    lock = FileLock(real.with_name(f".{real.name[:_NAME_CHARACTERS]}.lock"))
    try:
        lock.acquire()
    except OSError as error:
        raise MeasurementError(f"cannot lock {path}: {error.strerror}. It is left as it was.") from error
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # a run that waits for the lock notices, and makes a new file
            Path(lock.lock_file).unlink()
        lock.release()


def file_name(*parts: object) -> str:
    """Users' text as one harmless file name."""
    words = [re.sub(r"[^a-z0-9]+", "-", str(part).lower()).strip("-") for part in parts]
    return "-".join(word[:_PART_CHARACTERS] or "x" for word in words)
