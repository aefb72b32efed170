"""Runs an adapter file, whose `load(path, options)` gives a function from feeds to outputs."""

from __future__ import annotations

import re
import runpy
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from .adapter import Absent, Adapter, Broken, Declined, ExternalModel, Refusal, Session
from .packages import OPENVINO_TELEMETRY, installed
from .ports import Port, read_ports
from .refusal_words import OPENCV_LACKS, TRACT_LACKS, says_unsupported
from .session_settings import SessionSettings
from .wire import Array

Run = Callable[[dict[str, Array]], Sequence[Any]]


@contextmanager
def importing(what: str) -> Iterator[None]:
    """Turns a missing module into Absent, and any other failure of an import into Broken."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise Absent(f"there is no module {error.name}; add an --env that has it") from error
    except Exception as error:
        raise Broken(f"{what} cannot be imported ({type(error).__name__}: {error}).") from error


class FileSession(Session):
    def __init__(self, run: Run, outputs: list[Port]) -> None:
        self._run = run
        self.outputs = outputs

    def run(self, feeds: dict[str, Array]) -> list[Array]:
        # Copies, as a runtime may write its next result to the same memory.
        outputs = [np.empty(0, np.float32) if item is None else np.array(item) for item in self._run(feeds)]
        if len(outputs) < len(self.outputs):
            raise RuntimeError(f"it gives {len(outputs)} of {len(self.outputs)} outputs")
        return outputs[: len(self.outputs)]


class FileAdapter(Adapter):
    """Runs the adapter file in the option `file`, with models kept in `scratch`. The file gets the rest."""

    def __init__(self, provider: str, options: dict[str, str]) -> None:
        sys.modules.update(dict.fromkeys(OPENVINO_TELEMETRY))  # type: ignore[arg-type]
        self._options = dict(options)
        file = self._options.pop("file")
        self._scratch = self._options.pop("scratch")
        self._taken: set[int] = set()  # the hashes of the models that it did not refuse in `try_calls`
        with importing(Path(file).name):
            names = runpy.run_path(file)
        if not callable(names.get("load")):
            raise Broken(f"{file} has no function load(path, options).")
        self._load: Callable[[str, dict[str, str]], Run] = names["load"]
        self._packages: list[str] = list(names.get("PACKAGES", ()))

    def versions(self) -> dict[str, str]:
        return self.packages()

    def packages(self) -> dict[str, str]:
        return installed(self._packages)

    def open(
        self, model: bytes | str, *, mixed: bool, settings: SessionSettings, profile: bool = False
    ) -> FileSession:
        if isinstance(model, ExternalModel):
            raise Declined(
                Refusal.CANNOT_LOAD, "its adapter takes no part of a model whose weights are in files"
            )
        inputs, outputs = read_ports(model)
        self._check_ports([*inputs, *outputs])
        if isinstance(model, str):
            return FileSession(self._loaded(model), outputs)
        with tempfile.NamedTemporaryFile(dir=self._scratch, suffix=".onnx", delete=False) as file:
            file.write(model)
        try:
            return FileSession(self._loaded(file.name), outputs)
        finally:
            Path(file.name).unlink()

    def _loaded(self, path: str) -> Run:
        """Calls the file's `load`. Raises Declined if the runtime lacks something, else RuntimeError."""
        try:
            return self._load(path, dict(self._options))
        except Exception as error:
            message = self._message(error)
            if self._says_it_lacks(error):
                raise Declined(Refusal.CANNOT_LOAD, message) from error
            raise RuntimeError(message) from error

    def _message(self, error: Exception) -> str:
        """The error's text, without the name of our own temporary file, which differs each time."""
        return re.sub(re.escape(self._scratch) + r"\S+?\.onnx", "model.onnx", _said(error))

    def _says_it_lacks(self, error: Exception) -> bool:
        return _is_not_implemented(error) or says_unsupported(_said(error))

    def _check_ports(self, ports: list[Port]) -> None:
        if any(port.dtype is None for port in ports):
            raise Declined(
                Refusal.CANNOT_LOAD, "its adapter passes only tensors of numpy's own numeric dtypes"
            )

    def try_calls(
        self, model: bytes | str, settings: SessionSettings, points: list[dict[str, Array]]
    ) -> None:
        if hash(model) in self._taken:  # then a call that fails is a finding, in a fresh session too
            return
        # These calls get a separate session, so that the judged session begins with its first call.
        session = self.open(model, mixed=False, settings=settings)
        refusal = ""
        for feeds in points:
            try:
                self._check_outputs(session.run(feeds), session.outputs)
            except Exception as error:
                if self._is_refusal(error):
                    refusal = refusal or self._message(error)
                    continue
            self._taken.add(hash(model))
            return
        if refusal:
            raise Declined(Refusal.CANNOT_LOAD, refusal)

    def _check_outputs(self, outputs: list[Array], ports: list[Port]) -> None:
        """Raises NotImplementedError if the runtime's documented ways leave them unfit to judge."""

    def _is_refusal(self, error: Exception) -> bool:
        """Whether an error in a call says only that the runtime does not take the model."""
        return _is_not_implemented(error)


def _is_not_implemented(error: BaseException | None) -> bool:
    """Whether the error, or any of its causes, is a NotImplementedError."""
    if error is None:
        return False
    return isinstance(error, NotImplementedError) or _is_not_implemented(error.__cause__)


def _said(error: Exception) -> str:
    return str(error) or type(error).__name__


class BackendAdapter(FileAdapter):
    def __init__(self, provider: str, options: dict[str, str]) -> None:
        from importlib.metadata import packages_distributions

        super().__init__(provider, options)
        name = options["module"]
        with importing(name):
            try:
                backend = resolve_name(name)
            except AttributeError:
                __import__(name)  # says which module is missing
                raise
        if not hasattr(backend, "prepare"):
            raise Broken(f"{name} is no ONNX backend, as it has no function prepare.")
        self._packages = ["onnx", *packages_distributions().get(name.partition(".")[0], [])]


class LateAdapter(FileAdapter):
    """For a runtime that checks shapes and dtypes only in a call, so that an error there may be a refusal."""

    lacks: re.Pattern[str]  # its own words for what it does not support

    def _says_it_lacks(self, error: Exception) -> bool:
        return super()._says_it_lacks(error) or bool(self.lacks.search(_said(error)))

    def _is_refusal(self, error: Exception) -> bool:
        return self._says_it_lacks(error)


class TractAdapter(LateAdapter):
    lacks = TRACT_LACKS


class OpenCvAdapter(LateAdapter):
    lacks = OPENCV_LACKS

    def _check_outputs(self, outputs: list[Array], ports: list[Port]) -> None:
        for output, port in zip(outputs, ports):  # noqa: B905 - Python 3.9 has no strict
            if port.dtype and output.dtype.name != port.dtype:
                raise NotImplementedError(f"it holds {port.dtype} as {output.dtype.name}")
