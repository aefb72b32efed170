"""How a session is set up. Light to import."""

from __future__ import annotations

from typing import NamedTuple

# Rising, each with ONNX Runtime's name for it.
OPTIMIZER_LEVELS = {
    "off": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}


class SessionSettings(NamedTuple):
    optimizer: str = "all"
    threads: int = 1
    disabled_passes: tuple[str, ...] = ()


# Not the host's cores, so that a verdict does not depend on them.
DEFAULT_SESSION = SessionSettings(threads=4)
PLAIN_SESSION = SessionSettings("off")
