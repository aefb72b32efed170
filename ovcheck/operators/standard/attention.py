"""Scaled dot-product attention, and rotary position embeddings."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ovcheck.ir.schemas import numpy_type
from ovcheck.numerics.slices import Index, part, slice_shape
from ovcheck.numerics.sources import Listed
from ovcheck.numerics.ulp import ulp
from ovcheck.operators import Array, Call, Operator, Truth, dtypes, exactly
from ovcheck.operators.constraints import attention as constraints
from ovcheck.operators.math import special
from ovcheck.operators.math.index_range import outside
from ovcheck.operators.math.sums import (
    SHORT,
    SUM_BUDGET,
    lengthened,
    long_budget,
    partial_sums,
    summed,
)
from ovcheck.operators.math.terms import along, of_matmul
from ovcheck.operators.onnx_reference import unspecified
from ovcheck.operators.probe import Probe, ProbeContext, ints
from ovcheck.operators.probes.layouts import chosen, hazard_of, new_version, thorough
from ovcheck.operators.probes.real_sizes import HEAD, REAL_SIZE, TOKENS
from ovcheck.operators.slicing import truths_in_slices

_CHANGED_TEXT = (
    "the spec was changed with no new opset: as released, it added the mask before the cap, "
    "and had no result for a row that the mask hides wholly"
)


def _by_head(tensor: Array, heads: int | None) -> Array:
    """In the shape (batch, heads, sequence, size)."""
    return tensor if tensor.ndim == 4 else tensor.reshape(*tensor.shape[:2], heads or 0, -1).swapaxes(1, 2)


def _joined_heads(tensor: Array) -> Array:
    return tensor.swapaxes(1, 2).reshape(len(tensor), tensor.shape[2], -1)


def _with_past(call: Call, position: int, name: str) -> Array:
    new, past = _by_head(call.wide(position), call.get("kv_num_heads")), call.get(name)
    return new if past is None else np.concatenate([past, new], axis=2)


def _bias(call: Call, queries: int, keys: int, at: Index) -> Array:
    """What is added to one slice of the scores: -inf hides a key."""
    mask = dict(zip(call.node.formal_inputs, call.inputs, strict=False)).get("attn_mask")
    bias = np.zeros(keys) if mask is None else dtypes.widen(part(mask, at))
    if bias.dtype == dtypes.BOOL:
        bias = np.where(bias, 0, -np.inf)
    if call.node.opset >= 24:
        widths = [(0, 0)] * (bias.ndim - 1) + [(0, keys - bias.shape[-1])]
        bias = np.pad(bias.astype(call.x.dtype), widths, constant_values=-np.inf)
    key, visible = np.arange(keys), np.ones((), bool)
    offset = keys - _by_head(call.raw(1), call.get("kv_num_heads")).shape[2]  # the past keys
    if (valid := call.get("nonpad_kv_seqlen")) is not None:
        valid = part(valid.reshape(-1, 1, 1, 1), at)
        offset, visible = valid - queries, key < valid
    ahead = key - (part(np.arange(queries)[:, None], at) + offset)
    if (right := 0 if call.get("is_causal") else call.get("right_window_size", -1)) >= 0:
        visible = visible & (ahead <= right)
    if (left := call.get("left_window_size", -1)) >= 0:
        visible = visible & (ahead >= -left)
    return np.where(visible, bias, -np.inf)


def _weights(scores: Array, error: Array) -> tuple[Array, Array]:
    """The softmax, zero in a row that is wholly hidden, and the most that the scores' errors change it."""
    shifted = scores - special.row_peak(scores, (-1,))

    def share(own: Array, others: Array) -> Array:
        total = np.exp(others).sum(axis=-1, keepdims=True)
        return np.where(np.isneginf(own), 0, np.fmin(np.exp(own) / total, 1))

    weights = share(shifted, shifted)
    most, least = share(shifted + error, shifted - error), share(shifted - error, shifted + error)
    return weights, np.maximum(most - weights, weights - least)


def _over_many_keys(y: Truth, weights: Array, doubt: Array, v: Array) -> Truth:
    """The errors of many keys' scores are independent, and values of either sign cancel."""
    keys, magnitude = v.shape[2], weights @ np.abs(v)
    reach = partial_sums(y.value, magnitude, keys, y.dtype) + np.sqrt(weights**2 @ v**2)
    middle = v.mean(axis=2, keepdims=True)  # the weights add up to 1, so what all values share does not move
    net = doubt.sum(axis=-1, keepdims=True) * (y.value - middle)
    slack = partial_sums(net, np.asarray(y.slack), keys, y.dtype) + 2 * np.sqrt(doubt**2 @ (v - middle) ** 2)
    peak = weights.max(axis=-1, keepdims=True)  # 1 over the softmax's sum
    return lengthened(
        replace(y, scale=np.fmin(y.scale, reach), slack=np.fmin(y.slack, slack)),
        keys,
        lambda: [along(weights / peak, [-1]), of_matmul(weights, v)],
        lambda total, error: (y.value + error) / (1 + total * peak),
    )


def _attention(call: Call, *, as_released: bool = False) -> list[Truth]:
    if (mask := call.get("attn_mask")) is not None and dtypes.is_integer(mask.dtype):
        return unspecified(call, "the schema admits an integer mask, and the spec gives it no meaning")
    q = _by_head(call.x, call.get("q_num_heads"))
    keys, values = _with_past(call, 1, "past_key"), _with_past(call, 2, "past_value")
    k, v = (np.repeat(tensor, q.shape[1] // keys.shape[1], axis=1) for tensor in (keys, values))
    whole = slice(None)

    def of_queries(at: Index) -> list[Truth]:
        heads, bias = (*at[:2], whole, whole), _bias(call, q.shape[2], k.shape[2], (*at, whole))
        return _attended(call, q[at], part(k, heads), part(v, heads), bias, as_released)

    y, *scores = truths_in_slices(q.shape[:3], slice_shape(q.shape[:3], k.shape[2]), of_queries)
    present = exactly(keys, call.raw(1).dtype), exactly(values, call.raw(2).dtype)
    return [y.map(_joined_heads) if call.x.ndim == 3 else y, *present, *scores]


def _attended(call: Call, q: Array, k: Array, v: Array, bias: Array, as_released: bool) -> list[Truth]:
    """Y, and the scores if the node asks for them. As released, the mask came before the cap."""
    scale, cap = call.get("scale", 1 / np.sqrt(q.dtype.type(q.shape[-1]))), call.get("softcap")
    # The spec's function body rounds every step to the input's type, or to the softmax's.
    named = [numpy_type(code) for code in [call.get("softmax_precision")] if code]
    eps = max(dtypes.float_info(dtype).eps for dtype in (call.dtype, *named))
    raw = summed(lambda q, k, scale: q @ k.mT * scale, [q, k, np.asarray(scale)], q.shape[-1], call.dtype)
    # The scale is a float32, and so is its square root.
    raw = replace(raw, slack=raw.slack + 2 * max(eps, 2.0**-23) * raw.scale)

    def capped(truth: Truth) -> Truth:
        if cap <= 0:
            return truth
        return replace(truth, value=cap * np.tanh(truth.value / cap), slack=truth.slack + 16 * eps * cap)

    def masked(truth: Truth) -> Truth:
        total = truth.value + bias
        return replace(
            truth, value=total, slack=truth.slack + eps * np.where(np.isfinite(total), np.abs(total), 0)
        )

    halfway = masked(raw) if as_released else capped(raw)
    biased = capped(halfway) if as_released else masked(halfway)
    scores = biased.value
    long = k.shape[2] > SHORT and not dtypes.is_narrow(call.dtype)  # 16-bit steps keep the worst case
    # Over many keys a score gets no margin beyond its worst case, which is half a ULP for each addition.
    tight = replace(biased, ulps=np.minimum(raw.ulps, q.shape[-1] / 2 + 8)) if long else biased
    weights, doubt = _weights(scores, np.where(np.isfinite(scores), tight.allowance(), 0))
    too_large = np.isfinite(scores) & (np.abs(scores) > dtypes.float_info(call.dtype).max)
    lost = too_large.all(axis=-1, where=np.isfinite(scores), keepdims=True) & too_large
    if as_released:
        lost = lost | np.isneginf(scores).all(axis=-1, keepdims=True)
    unknown = raw.excused | ~np.isfinite(raw.value) | ~(scores < np.inf) | lost
    spoiled = np.asarray(unknown.any(axis=-1, keepdims=True))
    ulps, doubt = 5.0 * (SHORT if long else k.shape[2]) + 3, doubt + 2 * eps * weights
    peak = np.abs(v).max(axis=2, keepdims=True)
    why = "the spec does not say what a NaN, infinite or overflowing score does to its row"
    y = Truth(weights @ v, call.dtype, ulps, scale=peak, slack=doubt @ np.abs(v)).undefined_where(
        spoiled, why
    )
    y = y.undefined_where(
        ~np.isfinite(peak), "the spec does not say which results a NaN or infinity in V reaches"
    )
    y = _over_many_keys(y, weights, doubt, v) if long else y
    if len(call.node.outputs) < 4:
        return [y]
    softmax = Truth(weights, call.dtype, ulps, scale=1.0, slack=doubt)
    if long:
        top = weights.max(axis=-1, keepdims=True)
        softmax = lengthened(
            replace(softmax, scale=top),
            k.shape[2],
            lambda: [along(weights / top, [-1])],
            lambda error: weights / (1 + error * top),
        )
    stages = [raw, halfway, biased, softmax]
    return [y, stages[call.get("qk_matmul_output_mode")].undefined_where(spoiled, why)]


def _attention_readings(call: Call) -> Iterator[tuple[str, list[Truth]]]:
    """Opsets 23 and 24 were released with another text. It also had no result for a wholly hidden row."""
    hides = call.get("attn_mask") is not None or call.get("is_causal")
    if hides and call.node.opset < 25:
        yield _CHANGED_TEXT, _attention(call, as_released=True)


def _rotary(call: Call) -> Truth | list[Truth]:
    x, positions = _by_head(call.x, call.get("num_heads")), call.get("position_ids")
    cos, sin = call.wide(1), call.wide(2)
    if positions is not None:
        if which := outside(positions, 0, len(cos) - 1, "id"):
            return unspecified(call, f"the spec gives no result for a position id outside the cache: {which}")
        cos, sin = cos[positions], sin[positions]
    size = call.get("rotary_embedding_dim") or x.shape[-1]
    alternating = slice(0, size, 2), slice(1, size, 2)
    halves = alternating if call.get("interleaved") else (slice(size // 2), slice(size // 2, size))

    def formula(x: Array, cos: Array, sin: Array, minus_sin: Array) -> Array:
        first, second, y = x[..., halves[0]], x[..., halves[1]], x.copy()
        y[..., halves[0]], y[..., halves[1]] = cos * first + minus_sin * second, sin * first + cos * second
        return y

    truth = summed(formula, [x, cos[:, None], sin[:, None], -sin[:, None]], 2, call.dtype)
    if dtypes.is_narrow(call.dtype):  # the function body rounds each product
        truth = replace(truth, slack=truth.slack + ulp(truth.scale, call.dtype))
    return truth.map(_joined_heads) if call.x.ndim == 3 else truth


def _attention_probes(context: ProbeContext) -> Iterator[Probe]:
    yield from _small_attention_probes(context)
    if context.main_opset or (context.main_dtype and new_version(context)):
        yield from _decoding_probes(context)


def _decoding_probes(context: ProbeContext) -> Iterator[Probe]:
    """A prompt at a real model's size, and then the steps that have one query each."""

    def probe(
        hazard: str, queries: int, keys: int, past: int, shared: int, size: int, **attributes: Any
    ) -> Probe:
        shapes = {"Q": (8, queries), "K": (shared, keys), "V": (shared, keys)}
        shapes |= dict.fromkeys(("past_key", "past_value") if past else (), (shared, past))
        inputs = {
            name: context.normal(1 if size == HEAD else 2, *shape, size) for name, shape in shapes.items()
        }
        if "q_num_heads" in attributes:
            inputs |= {name: _joined_heads(inputs[name]) for name in "QKV"}
        features = [hazard, "past" * bool(past), "is_causal=1" * attributes["is_causal"]]
        features += ["grouped-heads" * (shared < 8), "packed-heads" * ("q_num_heads" in attributes)]
        features += ["not-square" * (attributes["is_causal"] and queries != keys)]
        return Probe(",".join(filter(None, features)), inputs, attributes, 3 if past else 1)

    if thorough(context):
        yield probe(REAL_SIZE, 19, 19, 0, 8, HEAD, is_causal=1)
    if context.main_opset and context.dtype in (dtypes.FLOAT32, dtypes.FLOAT16):
        yield probe(f"one-query,{REAL_SIZE}", 1, 1, 35, 2, HEAD, is_causal=1)
    if not context.main_dtype:
        return
    for causal, shared in product((0, 1), (8, 2) if context.main_opset else (2,)):
        yield probe("one-query", 1, 1, 5, shared, 4, is_causal=causal)
    for causal in (0, 1):
        yield probe("one-query", 1, 5, 0, 8, 4, is_causal=causal)
    if not context.main_opset:
        return
    yield probe("one-query", 1, 1, 5, 2, 4, is_causal=1, q_num_heads=8, kv_num_heads=2)
    step = probe("one-query,boolean-mask", 1, 1, 5, 8, 4, is_causal=0)
    assert isinstance(step.inputs, dict)
    padded = np.arange(6) >= ints(0, 2).reshape(2, 1, 1, 1)
    yield replace(step, inputs=step.inputs | {"attn_mask": padded})


def _small_attention_probes(context: ProbeContext) -> Iterator[Probe]:
    def probe(
        hazard: str = "",
        *,
        heads: int = 4,
        keys: int = 4,
        gain: float = 1,
        extra: Any = None,
        outputs: Any = None,
        **attributes: Any,
    ) -> Probe:
        shapes = (4, 4, 4), (heads, keys, 4), (heads, keys, 3)
        q, k, v = (context.gaussian(2, 4, *shape) for shape in shapes)
        if "q_num_heads" in attributes:
            q, k, v = (np.stack([_joined_heads(point) for point in tensor]) for tensor in (q, k, v))
        tensors = {"Q": gain * q, "K": gain * k, "V": v}
        inputs = {name: Listed(context.cast(tensor)) for name, tensor in tensors.items()}
        return Probe(hazard or hazard_of(attributes), inputs | (extra or {}), attributes, outputs)

    def masked(hazard: str, mask: Array, **attributes: Any) -> Probe:
        mask = mask if mask.dtype == bool else context.cast(mask)
        return probe(hazard, extra={"attn_mask": mask}, **attributes)

    yield probe("ordinary")
    yield probe("overflow", gain=12)
    # The spec scales Q and K before it multiplies them, so these scores do not overflow.
    yield probe("overflow,scale", gain=dtypes.float_info(context.dtype).max ** 0.5, scale=2.0**-16)
    if not (context.main_dtype and new_version(context)):
        return
    shown = (context.uniform(0, 1, 4, 4) < 0.5) | np.eye(4, dtype=bool)
    past = {"past_key": context.normal(4, 4, 2, 4), "past_value": context.normal(4, 4, 2, 3)}
    yield probe(is_causal=1)
    yield masked("boolean-mask", shown)
    yield probe("past,is_causal=1", extra=past, outputs=3, is_causal=1)
    if context.opset >= 24:
        for causal in (0, 1):
            lengths = {"nonpad_kv_seqlen": ints(6, 4, 5, 6)}
            yield probe(f"nonpad_kv_seqlen,is_causal={causal}", keys=6, extra=lengths, is_causal=causal)
        yield probe("short-mask", keys=6, extra={"attn_mask": shown, "nonpad_kv_seqlen": ints(4, 4, 4, 4)})
        yield probe(left_window_size=1, right_window_size=2)
    if not context.main_opset:
        return
    yield probe(scale=0.125)
    yield probe(softcap=1.5)
    yield probe("tails", keys=35)
    yield probe("past", extra=past, outputs=3)
    for keys in (2, 6):
        yield probe("is_causal=1,not-square", keys=keys, is_causal=1)
    for heads in (1, 2):
        yield probe("grouped-heads", heads=heads)
        yield probe("packed-heads", heads=2 * heads, q_num_heads=4, kv_num_heads=2 * heads)
    for shape in ((4, 4), (4, 4, 4), (4, 1, 4, 4), (1, 4, 4, 4), (4, 1, 1, 4)):
        yield masked(f"mask-shape={'x'.join(map(str, shape))}", context.gaussian(*shape))
    hiding = np.where(shown, 0, -np.inf)
    yield masked("infinite-mask", hiding)
    yield masked("infinite-mask,softcap", hiding, softcap=1.5)
    yield masked("boolean-mask,is_causal=1", shown, is_causal=1)
    yield masked("hidden-row", shown & (np.arange(4) > 0)[:, None])
    yield masked("hidden-row", np.where(np.arange(4)[:, None] > 0, hiding, -np.inf))
    for mode in range(4):
        hazard, outputs = f"qk_matmul_output_mode={mode}", ["Y", "qk_matmul_output"]
        yield masked(hazard, context.gaussian(4, 4), outputs=outputs, qk_matmul_output_mode=mode)


def _rotary_probes(context: ProbeContext) -> Iterator[Probe]:
    settings: list[dict[str, Any]] = [{}, {"interleaved": 1}, {"rotary_embedding_dim": 4}, {"num_heads": 3}]
    settings += [{"rotary_embedding_dim": 4, "interleaved": 1, "num_heads": 3}]
    for attributes in chosen(context, settings):
        x = context.normal(3, 3, 54) if "num_heads" in attributes else context.normal(3, 3, 3, 18)
        angles = context.uniform(-3, 3, 5, attributes.get("rotary_embedding_dim", 18) // 2)
        positions = context.uniform(0, 5, 3, 3).astype(np.int64)
        cos, sin = context.cast(np.cos(angles)), context.cast(np.sin(angles))
        yield Probe(hazard_of(attributes), [x, cos, sin, positions], attributes)
        if context.main_dtype:
            by_position = [x, cos[positions], sin[positions]]
            yield Probe(f"{hazard_of(attributes)},no-positions", by_position, attributes)
    for length, hazard in ((TOKENS, REAL_SIZE), (1, f"one-query,{REAL_SIZE}")) if thorough(context) else ():
        angles = np.arange(128)[:, None] * 1e4 ** -np.linspace(0, 1, HEAD // 2)
        caches = context.cast(np.cos(angles)), context.cast(np.sin(angles))
        positions = ints([0], [100]) + np.arange(length)
        yield Probe(
            hazard, [context.normal(2, 8, length, HEAD), *caches, positions], constant={1: True, 2: True}
        )


_BUDGET = long_budget(
    "5n + 3 ULP of the largest value, and what the scores' rounding changes", "in 32 or 64 bits, "
)
OPERATORS = (
    Operator(
        "Attention",
        _attention,
        _BUDGET,
        _attention_probes,
        readings=_attention_readings,
        constraints=constraints.attention,
    ),
    Operator("RotaryEmbedding", _rotary, SUM_BUDGET, _rotary_probes, constraints=constraints.rotary),
)
