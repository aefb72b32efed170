"""Runs a tool that rewrites models. The one output of its session is the rewritten model."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import numpy as np

from .adapter import Adapter, Declined, Refusal, Session
from .file_adapter import importing
from .packages import installed
from .refusal_words import ONNXOPTIMIZER_LACKS, says_unsupported
from .session_settings import SessionSettings
from .wire import Array


class RewrittenModel(Session):
    def __init__(self, model: bytes) -> None:
        self._model = model

    def run(self, feeds: dict[str, Array]) -> list[Array]:
        return [np.frombuffer(self._model, np.uint8)]


class RewriterAdapter(Adapter):
    """A subclass names its tool's `module`, and has `rewrite`. It may have `pass_names` too."""

    module: str

    def __init__(self, provider: str, options: dict[str, str]) -> None:
        self.options = options
        with importing(self.module):
            self.tool: Any = import_module(self.module)

    def rewrite(self, model: bytes, skipped: list[str]) -> bytes:
        """What the tool makes of the model with its default settings, less the `skipped` passes."""
        raise NotImplementedError

    def is_refusal(self, error: BaseException) -> bool:
        """Whether the error says only that the tool does not take the model."""
        message = str(error)
        return (
            isinstance(error, NotImplementedError)
            or says_unsupported(message)
            or ONNXOPTIMIZER_LACKS in message
        )

    def pass_names(self, model: bytes) -> list[str]:
        """The passes that `rewrite` can skip, the likeliest to be at fault first."""
        return []

    def passes(self, model: bytes) -> list[str]:
        try:
            return self.pass_names(model)
        except (ImportError, AttributeError):  # few tools list them in public, so a release may move the list
            return []

    def versions(self) -> dict[str, str]:
        """Its own, and those of the packages with which it may infer shapes and fold constants."""
        return installed([self.module.partition(".")[0], "onnx", "onnxruntime"])

    def open(
        self, model: bytes | str, *, mixed: bool, settings: SessionSettings, profile: bool = False
    ) -> RewrittenModel:
        assert isinstance(model, bytes)
        try:
            return RewrittenModel(self.rewrite(model, list(settings.disabled_passes)))
        except Exception as error:
            cause = _first_cause(error)
            if self.is_refusal(cause):
                raise Declined(Refusal.NOT_REWRITTEN, str(cause) or type(cause).__name__) from error
            raise RuntimeError(f"{type(cause).__name__}: {cause}") from error


def _first_cause(error: BaseException) -> BaseException:
    """The error that the others only pass on."""
    return _first_cause(error.__cause__) if error.__cause__ else error


def parsed(model: bytes) -> Any:
    """The model as a ModelProto. An environment for ONNX Runtime alone lacks onnx, so it is imported late."""
    return import_module("onnx").ModelProto.FromString(model)
