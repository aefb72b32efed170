"""Large probes for the operators whose small ones cannot simply grow.

Their sizes lie in settings, or their indices must reach the whole tensor, or only some axes may be long.
"""

import numpy as np

from ovcheck.operators import Array, dtypes
from ovcheck.operators.constraints.recurrent import GATES
from ovcheck.operators.probe import LARGE, LARGE_ELEMENTS, Probe, ProbeContext, ints
from ovcheck.operators.probes.real_sizes import HIDDEN

_ROWS = 363
_COLUMNS = 365
_TOKENS = 177  # rows of HIDDEN that make a large tensor
_LENGTH = LARGE_ELEMENTS + 3


def _matrix(context: ProbeContext) -> Array:
    return context.normal(_ROWS, _COLUMNS)


def _shuffled(context: ProbeContext, *shape: int) -> Array:
    """Each position of the first axis once in every column."""
    return np.argsort(context.uniform(0, 1, *shape), axis=0)


def center_crop_pad(context: ProbeContext) -> Probe:
    return Probe(LARGE, [_matrix(context), ints(_ROWS - 20, _COLUMNS + 31)])


def compress(context: ProbeContext) -> Probe:
    return Probe(LARGE, [_matrix(context), context.gaussian(_ROWS) > -1], {"axis": 0})


def gather_elements(context: ProbeContext) -> Probe:
    return Probe(LARGE, [_matrix(context), _shuffled(context, _ROWS, _COLUMNS)])


def gather_tuples(context: ProbeContext) -> Probe:
    return Probe(LARGE, [_matrix(context), _shuffled(context, _ROWS, 1)])


def scatter_elements(context: ProbeContext) -> Probe:
    indices = _shuffled(context, _ROWS, _COLUMNS)[:-20]
    return Probe(LARGE, [_matrix(context), indices, context.normal(*indices.shape)])


def scatter_tuples(context: ProbeContext) -> Probe:
    indices = _shuffled(context, _ROWS, 1)[:-20]
    return Probe(LARGE, [_matrix(context), indices, context.normal(len(indices), _COLUMNS)])


def slices(context: ProbeContext) -> Probe:
    return Probe(LARGE, [_matrix(context)], {"starts": [2, 1], "ends": [-1, -3]})


def constant(context: ProbeContext) -> Probe:
    return Probe(LARGE, [], {"value": _matrix(context)})


def constant_of_shape(context: ProbeContext) -> Probe:
    return Probe(
        LARGE, [ints(_ROWS, _COLUMNS)], {"value": context.cast([1.5], dtypes.FLOAT32)}, constant={0: False}
    )


def number_range(context: ProbeContext) -> Probe:
    bounds = [context.cast(value) for value in (-5, _LENGTH - 5, 1)]
    return Probe(LARGE, bounds, constant=dict.fromkeys(range(3), False))


def window(context: ProbeContext) -> Probe:
    return Probe(LARGE, [context.cast(_LENGTH)], constant={0: False})


def affine_grid(context: ProbeContext) -> Probe:
    return Probe(LARGE, [context.normal(3, 2, 3), ints(3, 1, 147, 151)])


def cumulative_sum(context: ProbeContext) -> Probe:
    return Probe(LARGE, [_matrix(context), np.array(1)])


def determinant(context: ProbeContext) -> Probe:
    return Probe(LARGE, [context.normal(_LENGTH // 25 + 1, 5, 5)])


def matmul(context: ProbeContext) -> Probe:
    return Probe(LARGE, [context.normal(_TOKENS, HIDDEN), context.normal(HIDDEN, 131)])


def top_k(context: ProbeContext) -> Probe:
    return Probe(LARGE, [context.cast(_shuffled(context, _COLUMNS, _ROWS).T), ints(35)])


def one_hot(context: ProbeContext) -> Probe:
    """All in float32, as runtimes have kernels for only some mixes of dtypes."""
    indices = context.cast(_shuffled(context, _ROWS))
    return Probe(LARGE, [indices, context.cast(_COLUMNS), context.cast([-2, 7])])


def non_zero(context: ProbeContext) -> Probe:
    return Probe(LARGE, [np.maximum(_matrix(context), 0)])


def suppress(context: ProbeContext) -> Probe:
    """As in a detector, few of the many boxes pass the threshold of the score."""
    boxes = 1701
    classes = 80
    corners = context.uniform(0, 100, 1, boxes, 2)
    ends = corners + context.uniform(10, 60, 1, boxes, 2)
    scores = _shuffled(context, classes * boxes).reshape(1, classes, boxes) / (classes * boxes)
    limits = [ints(5), context.cast([0.3]), context.cast([0.9951])]
    return Probe(
        LARGE, [context.cast(np.concatenate([corners, ends], axis=2)), context.cast(scores), *limits]
    )


def recurrent(context: ProbeContext) -> Probe:
    """A large batch of few steps, as the reference takes each step in turn."""
    inputs = 400
    hidden = 19
    gates = GATES[context.op] * hidden
    w = context.cast(context.gaussian(1, gates, inputs) / np.sqrt(inputs))
    r = context.cast(context.gaussian(1, gates, hidden) / np.sqrt(hidden))
    tensors = [context.normal(5, 67, inputs), w, r, context.normal(1, 2 * gates)]
    stored = dict.fromkeys(range(1, 4), True)
    return Probe(LARGE, tensors, {"hidden_size": hidden}, outputs=2, constant=stored)
