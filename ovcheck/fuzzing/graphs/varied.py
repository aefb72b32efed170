"""Makes a graph that is like a given one, and differs in what a rewrite may overlook."""

import random
from collections.abc import Collection
from functools import partial

import numpy as np

from ovcheck.fuzzing.candidates.plainer_tensors import as_type, smaller_shapes
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.graphs.builder import Builder
from ovcheck.fuzzing.graphs.finishing import finished
from ovcheck.fuzzing.graphs.generate import extend
from ovcheck.fuzzing.graphs.mutations import mutate
from ovcheck.fuzzing.nodes import REJECTIONS
from ovcheck.fuzzing.text import renamed
from ovcheck.numerics import dtypes
from ovcheck.numerics.dtypes import FLOAT16, FLOAT32, FLOAT64

_TRIES = 4  # most changes make an invalid graph, and each try costs as much as a new graph
# The share of graphs that get each change. Judgement calls: each change may keep a rewrite from firing.
_OTHER_SHAPES = 0.2
_OTHER_TYPE = 0.1
_FURTHER_NODE = 0.25
_DYNAMIC = 0.15
_KEPT_OPEN = 0.7  # the share that keeps its open dimensions; some rewrites need them, and some need sizes


def varied(
    draft: Draft, rng: random.Random, named: Collection[str], excluded: Collection[str]
) -> Draft | None:
    """The draft with some changes, with each named operator and no excluded one. None if no try is valid."""
    draft = renamed(draft, numbered=True)
    for _ in range(_TRIES):
        try:
            with np.errstate(all="ignore"):
                result = _mutated(_reshaped_or_retyped(draft, rng), rng, excluded)
        except REJECTIONS:
            continue
        if set(named) <= set(result.ops) and not result.declares_open_rank:
            return finished(result, rng)
    return None


def _reshaped_or_retyped(draft: Draft, rng: random.Random) -> Draft:
    """Mostly the draft itself. Raises one of REJECTIONS."""
    if rng.random() < _OTHER_SHAPES and (candidates := list(smaller_shapes(draft))):
        return rng.choice(candidates)()
    if rng.random() < _OTHER_TYPE:
        return as_type(draft, FLOAT32, rng.choice((FLOAT16, FLOAT64)))
    return draft


def _mutated(draft: Draft, rng: random.Random, excluded: Collection[str]) -> Draft:
    """The draft on other inputs, with up to two mutations. Raises one of REJECTIONS."""
    tensors = [*draft.fed.values(), *(draft.values[name] for name in draft.outputs)]
    data = next((tensor for tensor in tensors if dtypes.is_float(tensor.dtype)), tensors[0])
    b = Builder(rng, draft.opset, data.dtype, excluded)
    b.take_over(draft)
    if b.chance(_KEPT_OPEN):
        b.open_axes = {name: list(axes) for name, axes in draft.dynamic.items()}
    for name, tensor in draft.fed.items():
        if dtypes.is_float(tensor.dtype) and tensor.ndim:  # a scalar may be a scale or a limit
            b.values[name] = b.data(tensor.shape, tensor.dtype, positive=bool((tensor > 0).all()))
    for _ in range(b.pick(0, 1, 1, 1, 2, 2)):
        mutate(b, data.shape)
    b.evaluate()
    if b.chance(_FURTHER_NODE):
        b.attempt(partial(extend, b, None, draft.outputs[-1], is_named=False))
    return b.draft(dynamic=b.chance(_DYNAMIC))
