"""Keeps a call's outputs while the caller goes on, to see whether they change."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from enum import IntEnum

import numpy as np

from .wire import Array


class Reuse(IntEnum):
    """What a caller does after a call, whose outputs it keeps."""

    NONE = 0
    INPUTS = 1  # it writes other values into the arrays that it fed
    SESSION = 2  # it makes another call, with other arrays


def share_memory(some: Iterable[Array], others: Iterable[Array]) -> bool:
    """Whether an array of the first overlaps one of the others. Only then can a kept output change."""
    others = list(others)
    return any(np.may_share_memory(one, other) for one in some for other in others)


def before_and_after(
    call: Callable[[dict[str, Array]], list[Array]], feeds: dict[str, Array], reuse: Reuse
) -> list[Array]:
    """A call's outputs as it returned them, and then as they are after the reuse."""
    fed = {name: tensor.copy() for name, tensor in feeds.items()}
    kept = call(fed)
    returned = [output.copy() for output in kept]
    if reuse is Reuse.INPUTS:
        for tensor in fed.values():
            if tensor.dtype.kind in "biuf":
                tensor[...] = tensor == 0  # changes every element
    else:
        with contextlib.suppress(Exception):  # the model need not take those values
            call({name: _other_values(tensor) for name, tensor in feeds.items()})
    return [*returned, *(output.copy() for output in kept)]


def _other_values(tensor: Array) -> Array:
    """Other values that are likely to be valid too: the same in reverse, and floats halved."""
    other = np.flip(tensor) / 2 if tensor.dtype.kind == "f" else np.flip(tensor)
    return np.array(other, tensor.dtype, order="C")
