"""Puts an export into its folder in place of the last one, and touches nothing else in there."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from ovcheck import files
from ovcheck.errors import InputError, MeasurementError
from ovcheck.exporting.layout import DATA_FILE, NodeTest, is_exported, is_unchanged

SUMMARY_FILE = "ovcheck-export.json"
_UNFINISHED = ".ovcheck-export.tmp"  # a folder; the tests stay in it until the last is written
_ADVICE = "Move it away, or export to another folder."


class ExportFolder:
    """Collects tests out of sight, so that an export that fails leaves the last one as it was."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._unfinished = folder / _UNFINISHED
        self._names: list[str] = []
        self.earlier = _earlier_tests(folder)

    def add(self, test: NodeTest) -> None:
        """Writes a test. Raises InputError if something of the user's has its name."""
        if test.name not in self.earlier and os.path.lexists(self._folder / test.name):
            raise InputError(f"{self._folder / test.name} is in the way, and no export wrote it. {_ADVICE}")
        root = self._unfinished / "new" / test.name
        for folder in sorted({(root / path).parent for path in test.files}):
            folder.mkdir(parents=True)
        for path, content in test.files.items():
            (root / path).write_bytes(content)
        self._names.append(test.name)

    def finish(self, summary: str) -> None:
        """Swaps the earlier tests for the new ones. Each is moved whole, so a kill leaves no half of one."""
        old = self._unfinished / "old"
        old.mkdir(parents=True)
        (self._unfinished / SUMMARY_FILE).write_bytes(summary.encode())
        (self._folder / SUMMARY_FILE).unlink(missing_ok=True)  # so that only a whole export has one
        for name in self.earlier:
            (self._folder / name).rename(old / name)
        for name in self._names:
            (self._unfinished / "new" / name).rename(self._folder / name)
        (self._unfinished / SUMMARY_FILE).rename(self._folder / SUMMARY_FILE)


@contextlib.contextmanager
def export_folder(folder: Path) -> Iterator[ExportFolder]:
    """Opens the folder for one export. Raises InputError if it will not do, and later MeasurementError."""
    files.prepare_folder(folder)
    with files.locked(folder / SUMMARY_FILE):
        shutil.rmtree(folder / _UNFINISHED, ignore_errors=True)  # of an export that was killed
        try:
            yield ExportFolder(folder)
        except OSError as error:
            fix = "Make room there, export fewer operators, or choose another folder."
            raise MeasurementError(f"cannot export to {folder}: {error.strerror}. {fix}") from error
        finally:
            shutil.rmtree(folder / _UNFINISHED, ignore_errors=True)


def _earlier_tests(folder: Path) -> set[str]:
    """The names of the tests that an export wrote. Raises InputError if replacing one would lose a change."""
    summary = folder / SUMMARY_FILE
    if os.path.lexists(summary) and not _is_ours(summary):
        raise InputError(f"{summary} is in the way, and no export wrote it. {_ADVICE}")
    names = set()
    for test in sorted(folder.glob("test_*")):
        if test.is_symlink() or not _is_ours(test / DATA_FILE):
            continue
        if not is_unchanged(test.name, _contents(test)):
            raise InputError(f"{test} was changed after its export, so it cannot be replaced. {_ADVICE}")
        names.add(test.name)
    return names


def _is_ours(path: Path) -> bool:
    try:
        return path.is_file() and not path.is_symlink() and is_exported(path.read_bytes())
    except OSError:
        return False


def _contents(test: Path) -> dict[str, bytes]:
    """The files of a test by their paths. A link or an empty folder counts as an empty file."""
    contents = {}
    for path in test.rglob("*"):
        name = path.relative_to(test).as_posix()
        if path.is_file() and not path.is_symlink():
            contents[name] = path.read_bytes()
        elif path.is_symlink() or not path.is_dir() or not any(path.iterdir()):
            contents[name] = b""
    return contents
