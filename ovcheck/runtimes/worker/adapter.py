"""What a runner needs from a runtime."""

from __future__ import annotations

import contextlib
from enum import Enum, auto
from importlib.util import module_from_spec, spec_from_file_location
from typing import Any, Protocol

from .session_settings import SessionSettings
from .wire import Array, Header


class Absent(Exception):
    """The provider does not exist in this environment."""


class Broken(Exception):
    """The provider is installed but unusable. The message gives the cause and the fix."""


class BadLibrary(Exception):
    """The user's library of custom operators does not load. The message names it, and gives the fix."""


class Refusal(Enum):
    NOT_TAKEN = auto()
    NO_KERNEL = auto()
    UNKNOWN_OPERATOR = auto()
    OPSET = auto()
    IR_VERSION = auto()
    CANNOT_LOAD = auto()
    CANNOT_CONVERT = auto()
    NOT_LOADED = auto()
    NO_BITS = auto()
    NO_LOCALE = auto()
    NO_SUCH_VALUES = auto()
    UNTRACEABLE = auto()
    ONLY_CONSTANTS = auto()
    NO_COMPUTING_NODE = auto()
    QUANTIZES_ACTIVATIONS = auto()
    NOT_REWRITTEN = auto()
    REWRITE_UNJUDGED = auto()


class Uptake(Enum):
    """What a provider that does not decline a model takes of it."""

    WHOLE = auto()
    EXPANDED = auto()  # all of it, once its operators are replaced by their function bodies
    PART = auto()  # some nodes, though it may take more from function bodies
    UNKNOWN = auto()


class Declined(Exception):
    """The provider does not take this model. The message, if any, is the runtime's own."""

    def __init__(self, refusal: Refusal, message: str = "") -> None:
        super().__init__(message)
        self.refusal = refusal


class Session(Protocol):
    def run(self, feeds: dict[str, Array]) -> list[Array]:
        """One call. Outputs come in the model's order."""

    def placement(self) -> list[tuple[str, str, bool]] | None:
        """For a mixed session, each node's name and operator, and whether the provider took it.

        None when only the profiler of this runtime can tell.
        """
        return []

    def end_profile(self) -> list[dict[str, Any]]:
        """For a profiled session, ONNX Runtime's trace events so far. Ends the profiling."""
        return []


class ExternalModel(bytes):
    """A model whose external data is in `folder`."""

    folder: str

    def __new__(cls, model: bytes, folder: str) -> ExternalModel:
        self = super().__new__(cls, model)
        self.folder = folder
        return self


class Adapter(Protocol):
    """Opens sessions of one provider.

    It is made from the provider's name and options, and raises Absent or Broken then.
    """

    def versions(self) -> dict[str, str]: ...

    def open(
        self, model: bytes | str, *, mixed: bool, settings: SessionSettings, profile: bool = False
    ) -> Session:
        """Loads the model. Unless `mixed`, the provider runs every node, or this raises Declined.

        A large model may be an ExternalModel, or the path of a file.
        """

    def use_custom_ops(self, libraries: list[str]) -> None:
        """Gives each later session these libraries' operators. Raises BadLibrary.

        Only a provider of ONNX Runtime is asked.
        """

    def packages(self) -> dict[str, str]:
        """The versions of the packages that it needs and that its record cannot name."""
        return {}

    def try_calls(
        self, model: bytes | str, settings: SessionSettings, points: list[dict[str, Array]]
    ) -> None:
        """Raises Declined if it refuses all of these calls, as some runtimes check a model only in a call."""

    def uptake(self, model: bytes, settings: SessionSettings) -> Uptake:
        """What the provider would take of the model, with nothing compiled. Raises Declined as `open` would.

        Only a runtime that `packs` is asked.
        """
        return Uptake.UNKNOWN

    def passes(self, model: bytes) -> list[str]:
        """The optimizer's passes, the likeliest to be at fault first. Asked only if it has an optimizer."""
        return []

    def watching_passes(self, passes: dict[str, bool]) -> contextlib.AbstractContextManager[None]:
        """Notes which passes ran for the session that is opened in the block, and whether each fired."""
        return contextlib.nullcontext()

    def rewrites(self, model: bytes, settings: SessionSettings) -> bool:
        """Whether the runtime's optimizer changes the model."""
        return False

    def loads(self, model: bytes, settings: SessionSettings) -> bool:
        """Whether the loader and the optimizer get through the model. Asked only of the CPU provider."""
        return True

    def rewritten(self, model: bytes, settings: SessionSettings) -> bytes:
        """The model as those leave it, or b"" if that is not known. Asked only of the CPU provider."""
        return b""


def load_adapter(request: Header) -> Adapter:
    """Makes the adapter that the request names as FILE:CLASS.

    The file may be anywhere. It is loaded as a module of this package, so that relative imports work.
    """
    file, _, name = request["adapter"].rpartition(":")
    spec = spec_from_file_location(f"{__package__}.loaded", file)
    assert spec is not None and spec.loader is not None
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    adapter: Adapter = getattr(module, name)(request["provider"], request["options"])
    if request["custom_ops"]:
        adapter.use_custom_ops(request["custom_ops"])
    return adapter
