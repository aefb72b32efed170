"""onnx.reference, the evaluator in the onnx package."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

PACKAGES = ["onnx"]


def load(path: str, options: dict[str, str]) -> Callable[[dict[str, Any]], list[Any]]:
    try:
        evaluator = ReferenceEvaluator(onnx.load(path))
    except NotImplementedError as error:  # its message goes on to list every operator that it has
        raise NotImplementedError(str(error).partition("\n")[0].partition(", ")[0]) from error

    def run(feeds: dict[str, Any]) -> list[Any]:
        with np.errstate(all="ignore"):  # copies, as some operators write to their inputs
            return list(evaluator.run(None, {name: tensor.copy() for name, tensor in feeds.items()}))

    return run
