"""Environments that uv installs once. Each appears in the cache whole or not at all."""

import contextlib
import hashlib
import json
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
_ABANDONED_SECONDS = 24 * 3600
_KEY = re.compile(r"[0-9a-f]{16}")
# The first releases that work with numpy 2. Earlier ones were built for numpy 1, and many do not say so.
_NUMPY_2_FROM = {"onnxruntime": (1, 19), "openvino": (2024, 2)}


def python_in(folder: Path) -> Path:
    choices = [folder / name for name in ("bin/python", "Scripts/python.exe", "bin/python3", "python.exe")]
    return next((choice for choice in choices if os.path.lexists(choice)), choices[0])


def cache_folder() -> Path:
    from platformdirs import PlatformDirs, unix

    folders = PlatformDirs if sys.platform == "win32" else unix.Unix  # ~/.cache on macOS too
    usual = folders("ovcheck", False, opinion=False).user_cache_dir
    return Path(os.environ.get("OVCHECK_CACHE") or usual).absolute()


def cached_python(requirements: Sequence[str], announce: Callable[[str], None]) -> Path:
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
    """Its Python. The folder's time of change is its last use."""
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
    """False if a run is using the environment. Raises OSError."""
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
    """Only those that ovcheck made: the cache may be a folder that holds other things too."""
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
    """An environment's versions, by name."""
    places = ("lib/python*/site-packages", "Lib/site-packages")
    parts = (info.stem.partition("-") for place in places for info in folder.glob(f"{place}/*.dist-info"))
    return {name.lower().replace("_", "-"): version for name, _, version in sorted(parts)}


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def _needs_older_numpy(folder: Path, requirements: Sequence[str]) -> bool:
    """A numpy that the user chose is left alone."""
    if any(re.match(r"numpy[<>=!~-]", Path(item).name, re.IGNORECASE) for item in requirements):
        return False
    found = packages_in(folder)
    return _numbers(found.get("numpy", "")) >= (2,) and any(
        _numbers(version) < _NUMPY_2_FROM.get("onnxruntime" if name in ONNXRUNTIME_BUILDS else name, ())
        for name, version in found.items()
    )


def _is_usable(folder: Path, requirements: Sequence[str]) -> bool:
    from ovcheck.runtimes.index import misfits

    if not python_in(folder).exists() or _needs_older_numpy(folder, requirements):
        return False
    return not misfits(requirements, packages_in(folder))


def _key(requirements: Sequence[str]) -> str:
    """A wheel that was built again is another environment."""
    wheels = [Path(item) for item in requirements if item.endswith(".whl") and Path(item).is_file()]
    builds = [(str(wheel.resolve()), wheel.stat().st_size, wheel.stat().st_mtime_ns) for wheel in wheels]
    parts = [sorted(requirements), builds, sys.base_prefix, sys.version_info[:2]]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def _install(requirements: Sequence[str], folder: Path) -> None:
    from ovcheck.runtimes.index import check_fit, uv

    folder.parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned()
    doing = without_passwords(f"install '{' '.join(requirements)}'")
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
        fresh = Path(scratch, "env")
        uv(["venv", "--no-project", "--python", sys.executable, str(fresh)], "", doing)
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
    """What killed installs left behind. A recent one may still be running."""
    for leftover in cache_folder().glob("envs/.partial-*"):
        with contextlib.suppress(OSError):
            ours = all(item.name == "env" for item in leftover.iterdir())
            if ours and time.time() - leftover.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(leftover)
