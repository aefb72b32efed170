"""A case's Python functions. Only a timed process loads them, and only under --allow-code."""

from __future__ import annotations

import inspect
import sys
import traceback
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ..wire import Array


class Misuse(Exception):
    """The case or its Python file is wrong."""


@cache
def _module(file: str) -> ModuleType:
    sys.path.insert(0, str(Path(file).parent))
    module = ModuleType(f"ovcheck_case_{len(sys.modules)}")
    module.__file__ = file
    sys.modules[module.__name__] = module
    try:
        exec(compile(Path(file).read_bytes(), file, "exec", dont_inherit=True), vars(module))
    except ImportError:
        raise
    except BaseException as error:
        raise Misuse(f"{Path(file).name} cannot be loaded: {describe(error, file)}") from error
    return module


def load(file: str, name: str) -> Callable[..., Any]:
    function: Callable[..., Any] | None = getattr(_module(file), name, None)
    if function is None or not callable(function):
        raise Misuse(f"{Path(file).name} has no function '{name}'. Define it, or correct the name")
    return function


def describe(error: BaseException, file: str) -> str:
    """The error's type and text, with the last line of `file` that it passed through."""
    text = f"{type(error).__name__}: {error}"
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    return f"{text} ({Path(file).name}, line {lines[-1]})" if lines else text


def prepare(function: Callable[..., Any], offered: dict[str, Any]) -> tuple[Callable[[], Any], Any]:
    """The call to time, and its result. If the function returns a callable, only that is timed."""
    positional, named = _arguments(function, offered)
    result = function(*positional, **named)
    if callable(result):
        return result, result()
    return lambda: function(*positional, **named), result


def _arguments(function: Callable[..., Any], offered: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """The offered values that the function's parameters name in any letter case: by position, and by name."""
    by_lower = {name.lower(): value for name, value in offered.items()}
    positional = []
    named = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            taken = {key.lower() for key in inspect.signature(function).parameters}
            named.update({key: value for key, value in offered.items() if key.lower() not in taken})
        elif name.lower() in by_lower:
            value = offered.get(name, by_lower[name.lower()])
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(value)
            else:
                named[name] = value
        elif parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL:
            raise Misuse(f"the case has nothing for the parameter '{name}'. It gives: {', '.join(offered)}")
    return positional, named


def as_tensors(result: Any) -> list[Array]:
    """A function's result as outputs. A tensor, a number or a list of numbers is one output."""
    if isinstance(result, Mapping):
        result = tuple(result.values())
    if isinstance(result, tuple) or (isinstance(result, list) and result and np.ndim(result[0])):
        return [tensor for part in result for tensor in as_tensors(part)]
    tensor = np.asarray(result.detach().cpu() if hasattr(result, "detach") else result)
    if tensor.dtype.kind not in "biuf":
        raise Misuse(f"its result is of type {type(result).__name__}. Return numbers or tensors, to compare")
    return [tensor]
