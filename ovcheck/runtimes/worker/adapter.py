"""What a runner needs from a runtime."""

from __future__ import annotations

from typing import Any, Protocol

from .wire import Array


class Absent(Exception):
    """The provider does not exist in this environment."""


class Broken(Exception):
    """The provider is installed but unusable. The message gives the cause and the fix."""


class Declined(Exception):
    """The provider does not take this model."""


class Session(Protocol):
    def run(self, feeds: dict[str, Array]) -> list[Array]:
        """One call. Outputs come in the model's order."""

    def placement(self) -> list[tuple[str, str, bool]] | None:
        """For a mixed session, each node's name and operator, and whether the provider took it.

        None when only the profiler of this runtime can tell.
        """

    def end_profile(self) -> list[dict[str, Any]]:
        """For a profiled session, ONNX Runtime's trace events so far. Ends the profiling."""


class Adapter(Protocol):
    def versions(self) -> dict[str, str]: ...

    def open(self, model: bytes, *, mixed: bool, optimize: bool, profile: bool = False) -> Session:
        """Unless `mixed`, the provider runs every node, or this raises Declined."""
