"""Normalizations, and Dropout."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ovcheck.ir.node import Node
from ovcheck.ir.schemas import numpy_type
from ovcheck.numerics import DType
from ovcheck.numerics.ulp import round_to, ulp
from ovcheck.operators import (
    EXACT,
    Array,
    Budget,
    Call,
    Evaluation,
    ForFuzzing,
    Operator,
    Precision,
    Spec,
    Truth,
    batching,
    cuts,
    dtypes,
)
from ovcheck.operators.constraints import rows as constraints
from ovcheck.operators.math.in_order import MOST_DRIFT
from ovcheck.operators.math.sums import lengthened, long_budget, short, summed
from ovcheck.operators.math.terms import Terms, along
from ovcheck.operators.operator import IMAGE_RANKS, Convention, NoReference
from ovcheck.operators.probe import ProbeSource
from ovcheck.operators.standard import normalization_probes as probes
from ovcheck.operators.standard.convolution import per_channel

STANDARDIZING = long_budget("2n + 18 ULP of |truth| + mean |x| / sqrt(var + epsilon)")
_BATCH_ULPS = 8.0  # for a root, a division, a product and two sums, in whichever order a kernel folds them
_STASH_ULPS = 8.0  # of a 16-bit stash_type, in which each step of the statistics rounds
_DROPOUT_ULPS = 4.0  # for a difference, a reciprocal and a product
_MVN_EPSILON = 1e-9  # the epsilon in MeanVarianceNormalization's function body


@dataclass(frozen=True)
class _Layout:
    """One standardization: `x` is normalized over `axes`, then scaled and shifted."""

    x: Array
    axes: tuple[int, ...]
    epsilon: float
    scale: Array | float = 1.0
    bias: Array | float = 0.0
    centred: bool = True

    @property
    def length(self) -> int:
        return math.prod(self.x.shape[axis] for axis in self.axes)

    def mean(self, values: Array) -> Array:
        return np.asarray(np.sum(values, self.axes, keepdims=True) / self.length)

    def deviations(self) -> Array:
        return self.x - self.mean(self.x) if self.centred else self.x

    @cached_property
    def variance(self) -> Array:
        return self.mean(self.deviations() ** 2)

    def lengthened(self, truth: Truth, finish: Callable[[Array, Array], Array]) -> Truth:
        """Adds what summing in order may do to the truth.

        `finish` gives the output from the mean's error and the variance.
        """

        def terms() -> list[Terms]:
            one_pass = replace(along(self.x**2, self.axes), in_spec=False)  # E[x²] - E[x]²
            return [along(self.x, self.axes), along(self.deviations() ** 2, self.axes), one_pass]

        def from_sums(total: Array, squares: Array, one_pass: Array) -> Array:
            shift = total / self.length * self.centred
            variance = self.variance
            most = 2 * MOST_DRIFT * variance  # a relative error in the variance moves the result half as far
            one_pass = np.clip(one_pass / self.length, -most, most)
            return finish(shift, variance + shift**2 + squares / self.length + one_pass)

        return lengthened(truth, self.length, terms, from_sums)

    def result(self, shift: Array, variance: Array) -> Array:
        """The output, if the mean is off by `shift` and this is the variance."""
        return np.asarray(
            (self.deviations() - shift) / np.sqrt(variance + self.epsilon) * self.scale + self.bias
        )


def _stash_type(call: Call) -> DType:
    """The type in which the statistics are taken."""
    if named := call.get("stash_type"):
        return numpy_type(named)
    return dtypes.FLOAT64 if call.dtype == dtypes.FLOAT64 else dtypes.FLOAT32


def _with_float32_statistics(result: Truth, layout: _Layout) -> Truth:
    """A float64 result, with the allowance of the float32 arithmetic that the spec asks for."""
    x = layout.x
    narrow = round_to(x * x, dtypes.FLOAT32)
    beyond = np.any(~np.isfinite(narrow) | (np.abs(x) < 1e-30) & (x != 0), layout.axes, keepdims=True)
    in_float32 = layout.lengthened(replace(result, dtype=dtypes.FLOAT32), layout.result)
    result = replace(result, slack=in_float32.allowance(), drift=in_float32.drift)
    return result.undefined_where(
        beyond, "the statistics may be taken in float32, which cannot hold the inputs or their squares"
    )


def _with_16_bit_statistics(truths: list[Truth], layout: _Layout, stash: DType) -> list[Truth]:
    """Allows for 16-bit arithmetic, in which each step rounds and the squares may not fit."""
    info = dtypes.float_info(stash)
    squares = np.max(layout.x * layout.x, layout.axes, keepdims=True, initial=0)
    beyond = (4 * squares > info.max) | (layout.variance + layout.epsilon < info.tiny)
    why = "the squares or the variance may not fit the 16-bit stash_type"
    widened = (replace(truth, slack=truth.slack + _STASH_ULPS * ulp(truth.scale, stash)) for truth in truths)
    return [truth.undefined_where(beyond, why) for truth in widened]


def _standardize(call: Call, layout: _Layout) -> list[Truth]:
    """The result, the mean and the inverse deviation."""
    x = layout.x
    inverse = 1 / np.sqrt(layout.variance + layout.epsilon)
    normal = layout.deviations() * inverse
    # Rounding the mean moves every element by this much, however it is computed.
    offset = layout.mean(np.abs(x)) * inverse if layout.centred else 0
    ulps = 2 * short(layout.length) + 18
    scale = (np.abs(normal) + offset) * np.abs(layout.scale) + np.abs(layout.bias)
    result = Truth(normal * layout.scale + layout.bias, call.dtype, ulps, scale=scale)
    stash = _stash_type(call)
    if call.dtype == dtypes.FLOAT64 and stash == dtypes.FLOAT32:
        result = _with_float32_statistics(result, layout)
    else:
        result = layout.lengthened(result, layout.result)
    if call.get("stash_type") and dtypes.is_narrow(call.dtype):
        # The spec rounds the normalized value to the dtype, and then its product with the scale.
        roundings = ulp(normal, call.dtype) * np.abs(layout.scale) + ulp(normal * layout.scale, call.dtype)
        result = replace(result, slack=result.slack + roundings / 2)
    total = partial(np.sum, axis=layout.axes, keepdims=True)
    mean = summed(total, [x], layout.length, stash, partial(along, x, layout.axes), divisor=layout.length)
    inverse_truth = layout.lengthened(
        Truth(inverse, stash, ulps, scale=inverse * (1 + offset)),
        lambda _, variance: 1 / np.sqrt(variance + layout.epsilon),
    )
    truths = [replace(result, excused=mean.excused & layout.centred), mean, inverse_truth]
    if dtypes.is_narrow(stash):
        truths = _with_16_bit_statistics(truths, layout, stash)
    return [truths[0].map(lambda values: values.reshape(call.x.shape)), *truths[1:]]


def _naive_standardize(call: Call, layout: _Layout, p: Precision) -> Array:
    def average(values: Array) -> Array:
        return p(p.sum(values, layout.axes) / layout.length)

    x = p(layout.x)
    mean = average(x) if layout.centred else np.zeros(())
    variance = p(average(x * x) - p(mean * mean)) if p.one_pass_variance else average(p(x - mean) ** 2)
    normal = p(p(x - mean) / p(np.sqrt(p(variance + layout.epsilon))))
    return p(p(normal * layout.scale) + layout.bias).reshape(call.x.shape)


def _standardizing(
    name: str, lay_out: Callable[[Call], _Layout], source: ProbeSource, evaluation: Evaluation, **groups: Any
) -> Operator:
    """The record of a normalization that `lay_out` describes. It adds the naive form to `evaluation`."""

    def reference(call: Call) -> list[Truth]:
        return _standardize(call, lay_out(call))

    def naive(call: Call, p: Precision) -> Array:
        return _naive_standardize(call, lay_out(call), p)

    evaluation = replace(evaluation, naive=naive)
    return Operator(name, reference, STANDARDIZING, source, evaluation=evaluation, **groups)


def _layer_layout(call: Call) -> _Layout:
    first = call.get("axis") % call.x.ndim
    axes = tuple(range(first, call.x.ndim))
    centred = call.node.op == "LayerNormalization"
    return _Layout(call.x, axes, call.get("epsilon"), call.wide(1), call.get("B", 0.0), centred)


def _instance_layout(call: Call) -> _Layout:
    rank = call.x.ndim
    scale, bias = (per_channel(call.wide(position), rank) for position in (1, 2))
    return _Layout(call.x, tuple(range(2, rank)), call.get("epsilon"), scale, bias)


def _group_layout(call: Call) -> _Layout:
    groups = call.get("num_groups")
    batch, channels = call.x.shape[:2]
    x = call.x.reshape(batch, groups, channels // groups, math.prod(call.x.shape[2:]))
    # There is a scale for each group before opset 21, and for each channel since.
    scale, bias = (call.wide(position).reshape(groups, -1, 1) for position in (1, 2))
    return _Layout(x, (2, 3), call.get("epsilon"), scale, bias)


def _mean_variance_layout(call: Call) -> _Layout:
    return _Layout(call.x, tuple(call.get("axes") or range(call.x.ndim)), 0.0)


def _mean_variance(call: Call) -> Truth:
    layout = _mean_variance_layout(call)
    truth = _standardize(call, layout)[0]
    deviation = np.sqrt(layout.variance)
    if (epsilon := call.get("epsilon")) is not None:
        centred = call.x - layout.mean(call.x)
        scale = (np.abs(centred) + layout.mean(np.abs(call.x))) / (deviation + epsilon)
        return layout.lengthened(
            replace(truth, value=centred / (deviation + epsilon), scale=scale, slack=0.0),
            lambda shift, variance: (centred - shift) / (np.sqrt(variance) + epsilon),
        )
    # Before epsilon was an attribute, the spec's function body adds one, and its formula does not.
    slack = np.abs(truth.value) * _MVN_EPSILON / (deviation + _MVN_EPSILON)
    return replace(truth, slack=truth.slack + slack).undefined_where(
        deviation <= _MVN_EPSILON,
        "the spec's formula and its function body differ where the variance is almost 0",
    )


def _batch_normalization(call: Call) -> list[Truth]:
    x = call.x
    epsilon = call.get("epsilon")
    spatial = call.get("spatial", 1)
    given = (call.wide(i) for i in range(1, 5))
    scale, bias, mean, variance = (per_channel(item, x.ndim) if spatial else item for item in given)
    if call.get("training_mode"):
        return _batch_in_training(call, _Layout(x, (0, *range(2, x.ndim)), epsilon, scale, bias))
    wants_training_outputs = len(call.node.outputs) > 1
    if wants_training_outputs:
        raise NoReference("the spec does not define this opset's training outputs")
    gain = scale / np.sqrt(variance + epsilon)
    terms = (np.abs(x) + np.abs(mean)) * np.abs(gain) + np.abs(bias)
    largest = np.maximum(terms, np.abs(x) + np.abs(mean))
    overflows = np.isfinite(terms) & (largest > dtypes.float_info(call.dtype).max)
    # Runtimes fold the four weights into a gain and a shift, and keep those in the weights' own type.
    slack = 2 * ulp(terms, call.raw(1).dtype) if dtypes.is_narrow(call.raw(1).dtype) else 0.0
    value = (x - mean) * gain + bias
    return [Truth(value, call.dtype, _BATCH_ULPS, scale=terms, slack=slack, excused=overflows)]


def _batch_in_training(call: Call, layout: _Layout) -> list[Truth]:
    """The result, and the running mean and variance."""
    momentum = call.get("momentum")
    size = layout.mean(np.abs(layout.x))
    mean = layout.mean(layout.x)
    variance = layout.variance

    def running(position: int, terms: Array, current: Callable[[Array, Array], Array]) -> Truth:
        old = call.wide(position)

        def finish(shift: Array, variance: Array) -> Array:
            return np.asarray(old * momentum + current(shift, variance).reshape(-1) * (1 - momentum))

        value = finish(np.zeros(()), variance)
        scale = np.abs(old) + terms.reshape(-1)
        return layout.lengthened(
            Truth(value, call.raw(position).dtype, 2 * short(layout.length) + 18, scale), finish
        )

    return [
        _standardize(call, layout)[0],
        running(3, size, lambda shift, _: mean + shift),
        running(4, variance + size * np.sqrt(variance), lambda _, variance: variance),
    ]


def _lp(call: Call, p: Callable[[Array], Array] = np.asarray) -> Array:
    """LpNormalization, with each step passed through `p`. By default nothing is rounded."""
    x = p(call.x)
    axis = call.get("axis")
    if call.get("p") == 1:
        norm = p(np.sum(np.abs(x), axis, keepdims=True))
    else:
        norm = p(np.sqrt(p(np.sum(p(x * x), axis, keepdims=True))))
    return p(np.where(norm == 0, 0, x / norm))


def _lp_truth(call: Call) -> Truth:
    axis = call.get("axis")
    p = call.get("p")
    value = _lp(call)
    return lengthened(
        Truth(value, call.dtype, 2 * short(call.x.shape[axis]) + 6),
        call.x.shape[axis],
        lambda: [along(np.abs(call.x) ** p, [axis])],
        lambda error: value / (1 + error / np.sum(np.abs(call.x) ** p, axis, keepdims=True)) ** (1 / p),
    )


_ZERO_NORM = Convention(
    "zero-norm",
    "the spec was changed with no new opset: as released, it said nothing of a norm of zero",
    keeps_ids=True,
)


def _lp_readings(call: Call) -> Iterator[tuple[Convention, list[Truth]]]:
    """The truth with 0 / 0 where all the elements along the axis are zero."""
    all_zero = ~np.any(call.x != 0, call.get("axis"), keepdims=True)
    if all_zero.any():
        truth = _lp_truth(call)
        yield _ZERO_NORM, [replace(truth, value=np.where(all_zero, np.nan, truth.value))]


_SCALE_OF_ANOTHER_TYPE = Convention(
    "scale-of-another-type",
    "the spec was changed with no new opset: as released, ONNX's own function body was not valid "
    "for a scale of another type",
    keeps_ids=True,
)


def _rms_readings(call: Call) -> Iterator[tuple[Convention, None]]:
    if call.raw(0).dtype != call.raw(1).dtype:
        yield _SCALE_OF_ANOTHER_TYPE, None


def _local_response(call: Call, p: Callable[[Array], Array] = np.asarray) -> Array:
    """LRN, with each step passed through `p`. By default nothing is rounded."""
    x = p(call.x)
    size = call.get("size")
    padding = [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)]
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(p(x * x), padding), size, axis=1)
    base = p(call.get("bias") + p(x.dtype.type(call.get("alpha")) / size * p(windows.sum(-1))))
    return p(x / p(base ** call.get("beta")))


def _local_response_truth(call: Call) -> Truth:
    # A sum of squares, then Pow, which multiplies the error of its base by the exponent.
    ulps = (2.0 * call.get("size") + 36) * max(1, abs(call.get("beta")))
    return Truth(_local_response(call), call.dtype, ulps)


def _may_train(node: Node) -> bool:
    return len(node.inputs) > 2 or node.settings.get("is_test") == 0


def _dropout(call: Call) -> list[Truth]:
    training = call.get("training_mode") or call.get("is_test") == 0
    ratio = float(np.ravel(call.get("ratio", 0.5))[0])
    mask_type = call.output_dtypes[-1] or dtypes.BOOL
    ones = np.ones(call.x.shape, np.float64 if dtypes.is_float(mask_type) else mask_type)
    if training and ratio != 0:
        # A runtime may drop an infinity by multiplying it with 0.
        kept = Truth(call.x / (1 - ratio), call.dtype, _DROPOUT_ULPS, nan_excused=np.isinf(call.x))
        return [replace(kept, may_be_zero=True), Truth(ones, mask_type, may_be_zero=True)]
    why = "the spec does not say what the mask holds outside training"
    return [Truth(call.x, call.dtype), Truth(ones, mask_type).undefined_where(call.node.opset < 12, why)]


_BATCH_BUDGET = Budget(f"{_BATCH_ULPS:g} ULP of (|x| + |mean|) |scale| / sqrt(var + epsilon) + |bias|")
OPERATORS = (
    _standardizing(
        "LayerNormalization",
        _layer_layout,
        probes.layer,
        spec=Spec(constraints=constraints.layer_normalization),
        evaluation=Evaluation(batching=batching.along_axis, cut=cuts.from_axis_on),
        fuzzing=ForFuzzing(draw="layers.row_normalization"),
    ),
    _standardizing(
        "RMSNormalization",
        _layer_layout,
        probes.layer,
        spec=Spec(constraints=constraints.layer_normalization, readings=_rms_readings),
        evaluation=Evaluation(batching=batching.along_axis, cut=cuts.from_axis_on),
        fuzzing=ForFuzzing(draw="layers.row_normalization"),
    ),
    _standardizing(
        "InstanceNormalization",
        _instance_layout,
        probes.instance,
        spec=Spec(constraints=constraints.instance_normalization),
        evaluation=Evaluation(batch_first=True, cut=cuts.channels),
        fuzzing=ForFuzzing(draw="layers.instance_normalization", ranks=IMAGE_RANKS),
    ),
    _standardizing(
        "GroupNormalization",
        _group_layout,
        probes.group,
        spec=Spec(constraints=constraints.group_normalization),
        evaluation=Evaluation(batch_first=True, cut=cuts.leading),
    ),
    Operator(
        "MeanVarianceNormalization",
        _mean_variance,
        STANDARDIZING,
        probes.mean_variance,
        spec=Spec(constraints=constraints.mean_variance_normalization),
        evaluation=Evaluation(naive=lambda call, p: _naive_standardize(call, _mean_variance_layout(call), p)),
    ),
    Operator(
        "BatchNormalization",
        _batch_normalization,
        _BATCH_BUDGET,
        probes.batch,
        spec=Spec(constraints=constraints.batch_normalization),
        evaluation=Evaluation(cut=cuts.channels),
        fuzzing=ForFuzzing(draw="layers.batch_normalization", ranks=(2, 3, 4, 4)),
    ),
    Operator(
        "LpNormalization",
        _lp_truth,
        long_budget("2n + 6 ULP"),
        probes.lp,
        large_as_exported=True,
        spec=Spec(constraints=constraints.lp_normalization, readings=_lp_readings),
        evaluation=Evaluation(naive=_lp, batching=batching.along_axis, cut=cuts.along_axis),
    ),
    Operator(
        "LRN",
        _local_response_truth,
        Budget("2 size + 36 ULP"),
        probes.local_response,
        spec=Spec(constraints=constraints.local_response),
        evaluation=Evaluation(naive=_local_response, batch_first=True),
    ),
    Operator(
        "Dropout",
        _dropout,
        EXACT,
        probes.dropout,
        spec=Spec(
            constraints=constraints.dropout, scalar_inputs=("ratio", "training_mode"), random=_may_train
        ),
    ),
)
