"""How a session is set up. Light to import."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

# Rising, each with ONNX Runtime's name for it.
OPTIMIZER_LEVELS = {
    "off": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}
# ONNX Runtime applies it to the calling thread once, as the first session of a process has it.
FLUSH_TO_ZERO = "session.set_denormal_as_zero"

SessionOptions = tuple[tuple[str, str], ...]  # ONNX Runtime's config entries, each a key and a value


class SessionSettings(NamedTuple):
    optimizer: str = "all"
    threads: int = 1
    disabled_passes: tuple[str, ...] = ()
    options: SessionOptions = ()

    @classmethod
    def from_wire(cls, fields: Sequence[Any]) -> SessionSettings:
        """The settings from a request, in which each tuple has become a list."""
        optimizer, threads, disabled_passes, options = fields
        return cls(optimizer, threads, tuple(disabled_passes), tuple(map(tuple, options)))

    @property
    def flushes_to_zero(self) -> bool:
        return (FLUSH_TO_ZERO, "1") in self.options


# Not the host's cores, so that a verdict does not depend on them.
DEFAULT_SESSION = SessionSettings(threads=4)
PLAIN_SESSION = SessionSettings("off")
