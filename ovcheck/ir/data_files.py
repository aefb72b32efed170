"""Which files a model may name as its external data. A stranger's model must not read a private file."""

import os
from pathlib import Path, PurePosixPath, PureWindowsPath

LFS_POINTER = b"version https://git-lfs.github.com/spec/"  # how such a file starts
LFS_FIX = "Fetch the real file with 'git lfs pull'."
_IN_FOLDER = "It must be an ordinary file in the model's own folder."


class DataFiles:
    """Finds the data files of the model in one file.

    A location may not leave the model's folder. A link may lead to a file within that folder. If the model's
    file is a link too, as in the Hugging Face cache, it may also lead to a file right beside the real one.
    """

    def __init__(self, model: Path) -> None:
        self._folder = _real(model.absolute().parent)
        self._real_folder = _real(model).parent
        self._found: dict[str, tuple[Path, Path]] = {}

    def find(self, location: str) -> tuple[Path, Path]:
        """A folder, and the real file within it. Raises ValueError, with the cause and the fix."""
        if location not in self._found:
            folder, file = self._resolve(location)
            _check_content(file, location)
            self._found[location] = folder, file
        return self._found[location]

    @property
    def linked(self) -> bool:
        """Whether a link led to some file. Not every runtime follows those."""
        return any(file != self._folder / location for location, (_, file) in self._found.items())

    def _resolve(self, location: str) -> tuple[Path, Path]:
        if not location or "\0" in location:
            raise ValueError(f"a tensor names no file. {_IN_FOLDER}")
        for written in (PurePosixPath(location), PureWindowsPath(location)):
            if written.anchor or ".." in written.parts:
                raise ValueError(f"the location '{location}' leaves the folder. {_IN_FOLDER}")
        file = _real(self._folder / location)
        if file.is_relative_to(self._folder):
            return self._folder, file
        if file.parent == self._real_folder:
            return self._real_folder, file
        raise ValueError(f"'{location}' is a link that leaves the folder. {_IN_FOLDER} Copy it there.")


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # unlike Path.resolve, it does not raise on a loop of links


def _check_content(file: Path, location: str) -> None:
    """Raises ValueError unless the file is an ordinary one, and holds more than a pointer to its data."""
    try:
        if not file.is_file():  # opening a pipe or a device may never return
            state = "no ordinary file" if os.path.lexists(file) else "missing"
            raise ValueError(f"'{location}' is {state}. {_IN_FOLDER}")
        with file.open("rb") as opened:
            start = opened.read(len(LFS_POINTER))
    except OSError as error:
        raise ValueError(f"'{location}' does not open ({error.strerror}). {_IN_FOLDER}") from error
    if start == LFS_POINTER:
        raise ValueError(f"'{location}' is a Git LFS pointer, and not the data. {LFS_FIX}")
