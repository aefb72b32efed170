"""Environments that uv installs once. Each appears in the cache whole or not at all."""

import contextlib
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from ovcheck.errors import InputError, MeasurementError

# An override whose marker is never true leaves a dependency out.
_NO_TELEMETRY = "openvino-telemetry; sys_platform == 'never'\n"
_ABANDONED_SECONDS = 24 * 3600
_USER_MISTAKES = ("No solution found", "Failed to parse", "is not compatible", "incompatible")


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
    if not python_in(folder).exists():
        announce(" ".join(requirements))
        try:
            _install(requirements, folder)
        except OSError as error:
            fix = "Set OVCHECK_CACHE to another folder."
            raise MeasurementError(f"cannot install into {folder.parent}: {error.strerror}. {fix}") from error
    return python_in(folder)


def _key(requirements: Sequence[str]) -> str:
    """A wheel that was built again is another environment."""
    wheels = [Path(item) for item in requirements if item.endswith(".whl") and Path(item).is_file()]
    builds = [(str(wheel.resolve()), wheel.stat().st_size, wheel.stat().st_mtime_ns) for wheel in wheels]
    parts = [sorted(requirements), builds, sys.base_prefix, sys.version_info[:2]]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def _install(requirements: Sequence[str], folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    for leftover in folder.parent.glob(".partial-*"):
        with contextlib.suppress(OSError):
            if time.time() - leftover.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(leftover)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
        fresh = Path(scratch, "env")
        _uv(["venv", "--no-project", "--python", sys.executable, str(fresh)], requirements)
        arguments = ["--python", str(python_in(fresh)), "--compile-bytecode", "--overrides", "-"]
        _uv(["pip", "install", *arguments, "numpy", *requirements], requirements)
        if folder.exists() and not python_in(folder).exists():
            shutil.rmtree(folder, ignore_errors=True)  # its Python has gone
        try:
            fresh.rename(folder)
        except OSError:
            if not python_in(folder).exists():  # else an overlapping run was first
                raise


def _uv(arguments: Sequence[str], requirements: Sequence[str]) -> None:
    from uv import find_uv_bin

    result = subprocess.run(
        [find_uv_bin(), "--quiet", "--color", "never", *arguments],
        input=_NO_TELEMETRY,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if result.returncode:
        said = " ".join(result.stderr.encode("ascii", "ignore").decode().split()).removeprefix("error: ")
        kind = InputError if any(sign in said for sign in _USER_MISTAKES) else MeasurementError
        raise kind(f"cannot install --env '{' '.join(requirements)}'. uv says: {said[:800]}")
