"""tract, through its Python package."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import tract

PACKAGES = ["tract"]


def load(path: str, options: dict[str, str]) -> Callable[[dict[str, Any]], list[Any]]:
    os.environ["RUST_BACKTRACE"] = "0"  # or each error takes long, and ends in a backtrace
    model = tract.onnx().load(path)
    names = [model.input_name(index) for index in range(model.input_count())]
    runnable = model.into_model().into_runnable()
    return lambda feeds: [to_numpy(tensor) for tensor in runnable.run([feeds[name] for name in names])]


def to_numpy(tensor: Any) -> Any:
    try:
        tensor.datum_type()
    except tract.TractError:  # it holds some int64 tensors as dimensions, a type that Python is not given
        tensor = tensor.convert_to(tract.DatumType.I64)
    return tensor.to_numpy()
