"""Environments that uv installs once. Each appears in the cache whole or not at all."""

import contextlib
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ovcheck.errors import MeasurementError
from ovcheck.runtimes.worker.packages import ONNXRUNTIME_BUILDS
from ovcheck.text import without_passwords

if TYPE_CHECKING:
    from filelock import ReadWriteLock

# An override whose marker is never true leaves a dependency out.
_NO_TELEMETRY = "openvino-telemetry; sys_platform == 'never'\n"
_ABANDONED_SECONDS = 24 * 3600  # far longer than any install, so that none under way is removed
_KEY = re.compile(r"[0-9a-f]{16}")
# The first releases that work with numpy 2. Earlier ones were built for numpy 1, and many do not say so.
_NUMPY_2_FROM = {**dict.fromkeys(ONNXRUNTIME_BUILDS, (1, 19)), "openvino": (2024, 2)}


def python_in(folder: Path) -> Path:
    """The Python of the environment in this folder, or where it would be."""
    for name in ("bin/python", "Scripts/python.exe", "bin/python3", "python.exe"):
        if os.path.lexists(folder / name):
            return folder / name
    return folder / "bin/python"


def cache_folder() -> Path:
    from platformdirs import PlatformDirs, unix

    folders = PlatformDirs if sys.platform == "win32" else unix.Unix  # ~/.cache on macOS too
    usual = folders("ovcheck", appauthor=False, opinion=False).user_cache_dir
    return Path(os.environ.get("OVCHECK_CACHE") or usual).absolute()


def cached_python(requirements: Sequence[str], announce: Callable[[str], None]) -> Path:
    """The Python of an environment with these requirements. If it must be installed, `announce` is told."""
    folder = cache_folder() / "envs" / _key(requirements)
    if not _is_usable(folder, requirements):
        announce(without_passwords(" ".join(requirements)))
        try:
            _install(requirements, folder)
        except OSError as error:
            fix = "Set OVCHECK_CACHE to another folder."
            raise MeasurementError(f"cannot install into {folder.parent}: {error.strerror}. {fix}") from error
    return used(folder)


def used(folder: Path) -> Path:
    """Marks the environment as just used, by its folder's time of change, and returns its Python."""
    with contextlib.suppress(OSError):  # a cache may be read-only
        os.utime(folder)
    return python_in(folder)


@contextlib.contextmanager
def in_use(python: str) -> Iterator[None]:
    """Keeps `remove` from the environment of that Python, if it is a cached one."""
    folder = Path(python).parent.parent
    if not _KEY.fullmatch(folder.name) or not os.access(folder, os.W_OK):  # a cache may be read-only
        yield
        return
    with contextlib.closing(_lock(folder)) as lock, lock.read_lock():
        yield


def remove(folder: Path) -> bool:
    """Deletes the environment, or returns False if a run is using it. Raises OSError."""
    from filelock import Timeout

    try:
        with contextlib.closing(_lock(folder)) as lock, lock.write_lock(blocking=False):
            # Its Python goes first, so that what an interruption leaves is never taken for an environment.
            python_in(folder).unlink(missing_ok=True)
    except Timeout:
        return False
    shutil.rmtree(folder)
    return True


def _lock(folder: Path) -> "ReadWriteLock":
    from filelock import ReadWriteLock  # slow to load, and most runs use no cached environment

    return ReadWriteLock(folder / "ovcheck-in-use", is_singleton=False)


def cached_folders() -> list[Path]:
    """The environments that ovcheck made. The cache may be a folder that holds other things too."""
    return [
        folder
        for folder in sorted(cache_folder().glob("envs/*"))
        if _KEY.fullmatch(folder.name) and not folder.is_symlink() and _made_by_uv(folder)
    ]


def _made_by_uv(folder: Path) -> bool:
    try:
        return bool(re.search(rb"^uv = ", (folder / "pyvenv.cfg").read_bytes(), re.MULTILINE))
    except OSError:
        return False


def packages_in(folder: Path) -> dict[str, str]:
    """The versions of an environment's packages, by name."""
    stems: list[str] = []
    for place in ("lib/python*/site-packages", "Lib/site-packages"):
        stems += [info.stem for info in folder.glob(f"{place}/*.dist-info")]
    parts = sorted(stem.partition("-") for stem in stems)
    return {name.lower().replace("_", "-"): version for name, _, version in parts}


def _release(version: str) -> tuple[int, ...]:
    """The numbers of a version, so that a preview counts as its release. Empty if it is no version."""
    from packaging.version import InvalidVersion, Version  # only a run with --env needs it

    try:
        return Version(version).release
    except InvalidVersion:
        return ()


def _needs_older_numpy(folder: Path, requirements: Sequence[str]) -> bool:
    """Whether the environment has numpy 2 beside a runtime that was built for numpy 1."""
    if any(re.match(r"numpy[<>=!~-]", Path(item).name, re.IGNORECASE) for item in requirements):
        return False  # a numpy that the user chose is left alone
    versions = packages_in(folder)
    if _release(versions.get("numpy", "")) < (2,):
        return False
    return any(name in versions and _release(versions[name]) < first for name, first in _NUMPY_2_FROM.items())


def _is_usable(folder: Path, requirements: Sequence[str]) -> bool:
    from ovcheck.runtimes.index import misfits

    if not python_in(folder).exists() or _needs_older_numpy(folder, requirements):
        return False
    return not misfits(requirements, packages_in(folder))


def _key(requirements: Sequence[str]) -> str:
    """The name of the environment's folder. A wheel that was built again gives a new name."""
    import hashlib  # these are loaded late, so that runners start sooner
    import json

    wheels = [Path(item) for item in requirements if item.endswith(".whl") and Path(item).is_file()]
    builds = [(str(wheel.resolve()), wheel.stat().st_size, wheel.stat().st_mtime_ns) for wheel in wheels]
    parts = [sorted(requirements), builds, sys.base_prefix, sys.version_info[:2]]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def _install(requirements: Sequence[str], folder: Path) -> None:
    """Installs into a scratch folder, and then renames it to `folder`."""
    from ovcheck.runtimes.index import check_fit, uv

    folder.parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned()
    doing = without_passwords(f"install '{' '.join(requirements)}'")
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
        fresh = Path(scratch, "env")
        uv(["venv", "--no-project", "--python", sys.executable, str(fresh)], stdin="", doing=doing)
        install = ["pip", "install", "--python", str(python_in(fresh)), "--overrides", "-", *requirements]
        uv([*install, "numpy"], _NO_TELEMETRY, doing)
        if _needs_older_numpy(fresh, requirements):  # only now is the release known
            uv([*install, "numpy<2"], _NO_TELEMETRY, f"{doing} with the numpy 1 that it needs")
        check_fit(requirements, packages_in(fresh), doing)
        if folder.exists() and not _is_usable(folder, requirements):
            shutil.rmtree(folder, ignore_errors=True)
        try:
            fresh.rename(folder)
        except OSError:
            if not python_in(folder).exists():  # else an overlapping run was first
                raise


def remove_abandoned() -> None:
    """Deletes what killed installs left behind. A recent one may still be running, and stays."""
    for leftover in cache_folder().glob("envs/.partial-*"):
        with contextlib.suppress(OSError):
            ours = all(item.name == "env" for item in leftover.iterdir())
            if ours and time.time() - leftover.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(leftover)
