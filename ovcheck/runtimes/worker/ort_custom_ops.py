"""The user's libraries of custom operators for ONNX Runtime."""

from __future__ import annotations

from typing import Any

from .adapter import BadLibrary


class CustomOps:
    """Libraries that are known to load. Raises BadLibrary for one that does not."""

    def __init__(self, ort: Any, libraries: list[str]) -> None:
        self._libraries = libraries
        # ONNX Runtime unloads a library with the last options that hold it, so these keep them all loaded.
        self._holder = ort.SessionOptions()
        for library in libraries:
            try:
                self._holder.register_custom_ops_library(library)
            except Exception as error:
                cause = str(error).split(" : ", 3)[-1].strip().rstrip(".")
                raise BadLibrary(
                    f"ONNX Runtime {ort.__version__} cannot load custom operators from {library}: {cause}. "
                    "Give --custom-ops a shared library that exports RegisterCustomOps, and was built for "
                    "this release or an older one."
                ) from error

    def register(self, options: Any) -> None:
        for library in self._libraries:
            options.register_custom_ops_library(library)
