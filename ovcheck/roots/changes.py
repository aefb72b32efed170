"""Changes that each take one trait from a draft. If its fault goes too, the fault needs that trait.

Each raises Unfit if the draft does not have the trait.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ovcheck.engine.findings.ordinary import ordinary_values
from ovcheck.fuzzing import shrink
from ovcheck.fuzzing.candidates.fewer_nodes import varying_tensors
from ovcheck.fuzzing.candidates.plainer_tensors import data_of
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.nodes import Unfit, rebuilt
from ovcheck.ir.schemas import default_opset
from ovcheck.ir.wiring import Wiring
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.ulp import round_to
from ovcheck.operators.constraints.check import fits
from ovcheck.operators.registry import operator
from ovcheck.results.trigger import Need
from ovcheck.roots.drafts import node_with_settings, same_results

Change = Callable[[Draft], Draft]

_AXES = ("axis", "axes")
_NUDGE = 1 / 32  # of a value; it breaks a tie in float16 too, and keeps the value's size
# No activation passes both the large multiples and their negatives on. Asin and its like need the small ones.
_OTHER_FACTORS = (7.25, -7.25, 0.125)
_SMALL = 4  # no sum or product of a few such integers leaves int8, and no float's exponential overflows


def _with_tensors(draft: Draft, tensors: Mapping[str, Array]) -> Draft:
    if not tensors:
        raise Unfit
    return draft.changed(tensors=tensors)


def _at_default_opset(draft: Draft) -> Draft:
    opset = min((default_opset(op) for op in draft.ops if "." not in op), default=0)
    if opset <= draft.opset:
        raise Unfit
    nodes = []
    tensors: dict[str, Array] = {}
    for node in draft.nodes:
        later, sizes = node_with_settings(node.op, opset, node.inputs, node.outputs, node.attributes)
        nodes.append(later)
        tensors |= sizes
    return replace(draft, opset=opset).changed(nodes, tensors, {*draft.constants, *tensors})


def _positive_axes(draft: Draft) -> Draft:
    nodes = []
    tensors = {}
    for node in draft.nodes:
        # An operator that adds axes counts them in its result.
        rank = max(draft.values[name].ndim for name in (*node.inputs[:1], *node.outputs[:1]) if name)
        axes = {name: np.array(node.attributes[name]) for name in _AXES if name in node.attributes}
        negative = {name: (value % (rank or 1)).tolist() for name, value in axes.items() if (value < 0).any()}
        nodes.append(rebuilt(node, attributes={**node.attributes, **negative}) if negative else node)
        for name, formal in zip(node.inputs, node.formal_inputs, strict=False):
            if formal in _AXES and name in draft.tensors and (draft.tensors[name] < 0).any():
                tensors[name] = np.asarray(draft.tensors[name] % (rank or 1))
    positive = draft.changed(nodes, tensors)
    if (not tensors and nodes == list(draft.nodes)) or not same_results(draft, positive):
        raise Unfit
    return positive


def _static(draft: Draft) -> Draft:
    if not draft.dynamic:
        raise Unfit
    return draft.changed(dynamic={})


def _counting(shape: list[int], dtype: DType) -> Array:
    return np.asarray((np.arange(np.prod(shape, dtype=int)) % _SMALL + 1).reshape(shape), dtype)


def _filled(draft: Draft) -> Draft:
    empty = {name: tensor for name, tensor in data_of(draft).items() if not tensor.size}
    filled = {name: _counting([size or 2 for size in item.shape], item.dtype) for name, item in empty.items()}
    return _with_tensors(draft, filled)


def _no_scalars(draft: Draft) -> Draft:
    """The draft with a vector for each node's first input that is a fed scalar."""
    first = {node.inputs[0] for node in draft.nodes if node.inputs}
    scalars = [name for name, tensor in draft.fed.items() if name in first and not tensor.ndim]
    return _with_tensors(draft, {name: np.full(2, draft.tensors[name]) for name in scalars})


def _no_vector_factors(draft: Draft) -> Draft:
    matrices = {}
    for node in draft.nodes:
        if node.formal_inputs[:2] == ("A", "B") and not operator(node.op).numerics.elementwise:
            for name, new_axis in zip(node.inputs, (0, 1), strict=False):
                if name in draft.tensors and draft.tensors[name].ndim == 1:
                    matrices[name] = np.expand_dims(draft.tensors[name], new_axis)
    return _with_tensors(draft, matrices)


def _elementwise_constants(draft: Draft) -> Iterator[tuple[str, int]]:
    """Each constant of an elementwise node, with the highest rank among that node's other operands."""
    for node in draft.nodes:
        record = operator(node.op)
        if record.numerics.elementwise or record.numerics.quantizes or record.numerics.dequantizes:
            operands = [name for name in node.inputs if name and name not in draft.constants]
            others = node.inputs
            if not operands:  # then the first constant is the data
                operands, others = list(node.inputs[:1]), node.inputs[1:]
            rank = max((draft.values[name].ndim for name in operands), default=0)
            yield from ((name, rank) for name in others if name in draft.constants)


def _no_higher_ranks(draft: Draft) -> Draft:
    lower = {}
    for name, rank in _elementwise_constants(draft):
        tensor = draft.tensors[name]
        if tensor.ndim > rank and tensor.size:
            lower[name] = tensor.reshape(-1, *tensor.shape[tensor.ndim - rank :])[0, ...]
    return _with_tensors(draft, lower)


def _scalar_constants(draft: Draft) -> Draft:
    tensors = {name: draft.tensors[name] for name, _ in _elementwise_constants(draft)}
    uneven = {name: tensor for name, tensor in tensors.items() if tensor.size > 1}
    return _with_tensors(draft, {name: np.asarray(tensor.flat[0]) for name, tensor in uneven.items()})


def _inputs_apart(draft: Draft) -> Draft:
    """A lone node with a copy in place of each tensor that it reads again."""
    node = draft.nodes[0]
    again = [position for position, name in enumerate(node.inputs) if name and name in node.inputs[:position]]
    if len(draft.nodes) > 1 or not again:
        raise Unfit
    inputs = list(node.inputs)
    originals = {}
    for position in again:
        inputs[position] = f"copy_{position}"
        originals[inputs[position]] = node.inputs[position]
    copies = {name: draft.tensors[original] for name, original in originals.items()}
    constants = {name for name, original in originals.items() if original in draft.constants}
    return draft.changed([rebuilt(node, inputs=inputs)], copies, draft.constants | constants)


def _no_broadcast(draft: Draft) -> Draft:
    """A lone elementwise node with each operand in the result's shape."""
    if len(draft.nodes) > 1 or not operator(draft.ops[0]).numerics.elementwise:
        raise Unfit
    shape = draft.values[draft.outputs[0]].shape
    smaller = {name: tensor for name, tensor in draft.tensors.items() if tensor.shape != shape}
    try:
        return _with_tensors(
            draft, {name: np.broadcast_to(item, shape).copy() for name, item in smaller.items()}
        )
    except ValueError as error:  # an operand runs along `axis`
        raise Unfit from error


def _is_operand(draft: Draft, name: str) -> bool:
    if draft.tensors[name].size > 1:
        return True
    if len(draft.nodes) > 1:
        return name in draft.fed  # an optimizer may know a pattern by its constants
    (node,) = draft.nodes
    return name == node.inputs[0] or operator(node.op).numerics.elementwise


def _with_values(change: Callable[[Array, DType], Array], draft: Draft) -> Draft:
    """The draft with the change made to its data. A scale, a zero point and the like stay."""
    changed = {}
    for name, tensor in data_of(draft).items():
        if tensor.dtype.kind == "b" or not _is_operand(draft, name):
            continue
        values = tensor.astype(np.float64)
        new = change(values, tensor.dtype)
        differs = ~dtypes.same_values(new, values)
        if differs.any():
            new = round_to(new, tensor.dtype) if dtypes.is_float(tensor.dtype) else new.astype(tensor.dtype)
            changed[name] = np.where(differs, new, tensor)
    return _with_tensors(draft, changed)


def _no_nan(values: Array, dtype: DType) -> Array:
    return np.where(np.isnan(values), 1, values)


def _finite(values: Array, dtype: DType) -> Array:
    return np.where(np.isinf(values), np.sign(values) * _SMALL, values)


def _not_huge(values: Array, dtype: DType) -> Array:
    is_huge = np.isfinite(values) & (np.abs(values) > 1) & ~ordinary_values(values, dtype)
    return np.where(is_huge, np.sign(values) * _SMALL, values)


def _not_tiny(values: Array, dtype: DType) -> Array:
    if ordinary_values(np.abs(values).max(initial=0), dtype):  # ordinary data holds a few tiny values
        return values
    is_tiny = (np.abs(values) < 1) & ~ordinary_values(values, dtype)
    return np.where(is_tiny, np.sign(values), values)


def _nudged(values: Array, dtype: DType) -> Array:
    """Each value moved a little, and each by another share."""
    shares = np.random.default_rng(0).uniform(0.25, 1, values.shape)
    if dtypes.is_float(dtype):
        return np.asarray(values * (1 + _NUDGE * shares))
    is_repeated = np.ones(values.size, bool)
    is_repeated[np.unique(values, return_index=True)[1]] = False
    steps = np.where(is_repeated, np.cumsum(is_repeated), 0).reshape(values.shape)
    return np.asarray(np.minimum(values + steps, dtypes.integer_range(dtype)[1]))


def _no_zeros(values: Array, dtype: DType) -> Array:
    return np.where(values == 0, 1, values)


def _not_negative(values: Array, dtype: DType) -> Array:
    if dtypes.is_integer(dtype):
        return np.where(values < 0, -values - 1, values)  # the least integer has no negative
    return np.where(values < 0, -values, values)


def _small(values: Array, dtype: DType) -> Array:
    peak = np.abs(values[np.isfinite(values)]).max(initial=0)
    if peak <= _SMALL:
        return values
    return np.fmod(values, _SMALL) if dtypes.is_integer(dtype) else values / peak


def _on_other_values(draft: Draft, names: Sequence[str]) -> list[Draft]:
    """The draft with other numbers in these tensors, where that is valid. No two tensors get the same."""

    def scaled(factor: float) -> Draft:
        tensors = {}
        for position, name in enumerate(names):
            tensor = draft.tensors[name]
            values = (_counting(list(tensor.shape), dtypes.FLOAT64) + position) * factor
            tensors[name] = np.asarray(values).astype(tensor.dtype)
        return draft.changed(tensors=tensors)

    return list(shrink.valid(partial(scaled, factor) for factor in _OTHER_FACTORS))


def passes_its_input_on(draft: Draft) -> bool:
    """Whether a lone node's result is its first input, also for other values."""
    if not draft.nodes[0].inputs:
        return False
    source = draft.nodes[0].inputs[0]
    drafts = [draft, *_on_other_values(draft, [source])]
    is_input = [item.values[item.outputs[0]].tobytes() == item.tensors[source].tobytes() for item in drafts]
    return len(drafts) > 1 and bool(draft.tensors[source].size) and all(is_input)


def compute_the_same(one: Draft, other: Draft) -> bool:
    """Whether two lone nodes have the same right results, also for other values."""
    names = [name for name in data_of(one) if _is_operand(one, name) and name in other.tensors]
    pairs = zip([one, *_on_other_values(one, names)], [other, *_on_other_values(other, names)], strict=False)
    return all(same_results(*pair) for pair in pairs)


def has_constant_output(draft: Draft) -> bool:
    """Whether some output follows from constants and fixed shapes alone, so that an optimizer folds it."""
    return not varying_tensors(draft).issuperset(draft.outputs)


def has_unused_input(draft: Draft) -> bool:
    """Whether the values of some input reach no output, as only its shape is read."""
    reading = [node for node in draft.nodes if not operator(node.op).in_graphs.measures]
    read = Wiring(Wiring(reading).upstream(draft.outputs)).readers
    return any(name not in read for name in draft.fed)


def only_the_largest_term(draft: Draft) -> Draft:
    """A lone quantized product whose signed factor is zero, but for its largest element."""
    signed = [name for name, tensor in draft.tensors.items() if tensor.dtype == np.int8 and tensor.size > 1]
    if not signed or not operator(draft.ops[0]).numerics.quantized_product:
        raise Unfit
    name = max(signed, key=lambda name: draft.tensors[name].size)
    factor = draft.tensors[name]
    largest = np.abs(factor.astype(np.int16)).argmax()
    sparse = np.zeros_like(factor)
    sparse.flat[largest] = factor.flat[largest]
    return draft.changed(tensors={name: sparse})


def only_the_worst_element(draft: Draft, got: Array) -> Draft:
    """A lone elementwise node with just the operands of the element that is furthest off, at their ranks."""
    right = draft.values[draft.outputs[0]]
    if not operator(draft.ops[0]).numerics.elementwise or got.shape != right.shape or right.size < 2:
        raise Unfit
    errors = np.nan_to_num(np.abs(got.astype(np.float64) - right.astype(np.float64)), nan=np.inf)
    worst = np.argmax(np.where(dtypes.same_values(got, right), 0, errors))
    tensors = {}
    for name, tensor in draft.tensors.items():
        if not fits(tensor.shape, right.shape):  # it runs along `axis`
            raise Unfit
        tensors[name] = np.full(
            [1] * tensor.ndim, np.broadcast_to(tensor, right.shape).flat[worst], tensor.dtype
        )
    return draft.changed(tensors=tensors)


def at_other_sizes(draft: Draft) -> Draft:
    """The draft with one more entry on each axis of its data."""
    data = {name: tensor for name, tensor in data_of(draft).items() if tensor.ndim and tensor.size}
    return _with_tensors(draft, {name: np.pad(item, (0, 1), mode="wrap") for name, item in data.items()})


# In the order in which they are tried, as an earlier trait may be the reason for a later one.
OF_THE_CALL: Mapping[Need, Change] = {
    Need.OLD_OPSET: _at_default_opset,
    Need.NEGATIVE_AXIS: _positive_axes,
    Need.DYNAMIC: _static,
    Need.SAME_INPUT: _inputs_apart,
    Need.EMPTY: _filled,
    Need.SCALAR: _no_scalars,
    Need.VECTOR: _no_vector_factors,
    Need.HIGHER_RANK: _no_higher_ranks,
    Need.UNEVEN_CONSTANT: _scalar_constants,
    Need.BROADCAST: _no_broadcast,
}
OF_EXTREME_VALUES: Mapping[Need, Change] = {
    Need.NAN: partial(_with_values, _no_nan),
    Need.INFINITY: partial(_with_values, _finite),
    Need.HUGE: partial(_with_values, _not_huge),
    Need.TINY: partial(_with_values, _not_tiny),
}
OF_ORDINARY_VALUES: Mapping[Need, Change] = {
    Need.EXACT_VALUES: partial(_with_values, _nudged),
    Need.ZERO: partial(_with_values, _no_zeros),
    Need.LARGE: partial(_with_values, _small),
    Need.NEGATIVE: partial(_with_values, _not_negative),
}
