"""`--env latest`: the newest releases, looked up at each run."""

import contextlib
import warnings
from collections.abc import Callable
from pathlib import Path

from ovcheck.runtimes.env_cache import cached_folders, cached_python, packages_in, python_in, used
from ovcheck.runtimes.index import Unreachable, newest

_PACKAGES = ("onnxruntime", "openvino")
_MARK = "ovcheck-latest"  # a file, touched whenever its environment was found to be the newest


def latest_python(announce: Callable[[str], None]) -> Path:
    """The Python of an environment with the newest releases. Offline, it warns and takes a cached one."""
    try:
        python = cached_python(newest(_PACKAGES, "look up --env latest"), announce)
    except Unreachable:
        marked = [item for item in cached_folders() if (item / _MARK).exists() and python_in(item).exists()]
        if not marked:
            raise
        folder = max(marked, key=lambda item: (item / _MARK).stat().st_mtime_ns)
        found = " and ".join(f"{name} {packages_in(folder).get(name)}" for name in _PACKAGES)
        text = f"the package index cannot be reached, so --env latest uses the cached {found}."
        warnings.warn(text, stacklevel=1)
        return used(folder)
    with contextlib.suppress(OSError):  # a cache may be read-only
        (python.parent.parent / _MARK).touch()
    return python
