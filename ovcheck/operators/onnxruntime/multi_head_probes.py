"""Probes of ONNX Runtime's Attention, QAttention and MultiHeadAttention."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ovcheck.operators import Array, dtypes
from ovcheck.operators.probe import Probe, ProbeContext, ints
from ovcheck.operators.probes.quantized import above_lowest, any_bytes, scale
from ovcheck.operators.probes.real_sizes import HEAD, REAL_SIZE, TOKENS

# The usual shape of Q, K and V.
BATCH = 2
_HEADS = 2
LENGTH = 4
_SIZE = 4
_HIDDEN = _HEADS * _SIZE
_ROTATED = 32  # the smallest head size for which the documentation has do_rotary
_BUFFERS = (6, 4)  # lengths; the second fills up, so its whole result is defined and a failed call counts


def int32s(values: Any) -> Array:
    return np.asarray(values, np.int32)


def probe_of(hazard: str, inputs: dict[str, Any], outputs: Any, settings: dict[str, Any]) -> Probe:
    """A probe of `inputs` and `settings`: tensors are inputs, None is left out, and the rest attributes."""
    given = {name: value for name, value in (inputs | settings).items() if value is not None}
    tensors = {name: value for name, value in given.items() if isinstance(value, np.ndarray)}
    return Probe(hazard, tensors, {name: given[name] for name in given if name not in tensors}, outputs)


def _masks(context: ProbeContext, name: str, queries: int, keys: int) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each kind of mask that Attention and MultiHeadAttention share, with its hazard."""
    lengths = int32s([keys - 1, 2])
    padded = int32s(np.arange(keys) < lengths[:, None])
    by_query = int32s((context.uniform(0, 1, BATCH, queries, keys) < 0.5) | (np.arange(keys) == 0))
    yield "lengths-mask", {name: lengths}
    yield "key-mask", {name: padded}
    yield "query-mask", {name: by_query}
    if not context.main_opset:
        return
    starts = np.outer([queries, keys], np.arange(BATCH + 1)).ravel()
    yield "lengths-and-starts-mask", {name: int32s([*lengths, *starts])}
    yield "key-mask,mask_filter_value", {name: padded, "mask_filter_value": -2.0}
    lowest = -dtypes.float_info(dtypes.FLOAT32).max
    yield "key-mask,lowest-filter", {name: padded, "mask_filter_value": lowest}
    if queries == keys:
        yield "key-mask,unidirectional=1", {name: padded[:, ::-1].copy(), "unidirectional": 1}
        yield "query-mask,unidirectional=1", {name: by_query, "unidirectional": 1}
    yield (
        "key-mask,attention_bias",
        {name: padded, "attention_bias": context.normal(1, _HEADS, queries, keys)},
    )


def biases(context: ProbeContext, heads: int, queries: int, keys: int) -> Iterator[tuple[str, Array]]:
    """Each kind of attention_bias, with its hazard."""
    yield "attention_bias", context.normal(BATCH, heads, queries, keys)
    if context.main_opset:
        for leading in ((1, heads), (BATCH, 1), (1, 1)):
            yield "attention_bias,broadcast", context.normal(*leading, queries, keys)
        hiding = np.where(np.arange(keys) % 2, -np.inf, context.gaussian(BATCH, heads, queries, keys))
        yield "attention_bias,infinite", context.cast(hiding)


def _attention_probe(
    context: ProbeContext,
    hazard: str,
    *,
    length: int = LENGTH,
    hidden: int = _HIDDEN,
    columns: int = 3 * _HIDDEN,
    gain: float = 1,
    outputs: int = 1,
    **settings: Any,
) -> Probe:
    inputs = {
        "input": context.cast(gain * context.gaussian(BATCH, length, hidden)),
        "weights": context.cast(context.gaussian(hidden, columns) / np.sqrt(hidden)),
        "bias": context.normal(columns),
        "num_heads": _HEADS,
    }
    return probe_of(hazard, inputs, outputs, settings)


def _with_constant_weights(probe: Probe) -> Probe:
    return replace(probe, constant={"weights": True, "bias": True})


def attention(context: ProbeContext) -> Iterator[Probe]:
    probe = partial(_attention_probe, context)

    def past(length: int) -> dict[str, Any]:
        return {"past": context.normal(2, BATCH, _HEADS, length, _SIZE), "outputs": 2}

    yield probe("ordinary")
    yield probe("overflow", gain=12)
    if not context.main_dtype:
        return
    yield _with_constant_weights(probe("constant-weights"))
    yield probe("unidirectional=1", unidirectional=1)
    yield probe("scale", scale=0.125)
    yield probe("past,unidirectional=1", unidirectional=1, **past(3))
    for hazard, settings in _masks(context, "mask_index", LENGTH, LENGTH):
        yield probe(hazard, **settings)
    for hazard, bias in biases(context, _HEADS, LENGTH, LENGTH):
        yield probe(hazard, attention_bias=bias)
    if not context.main_opset:
        return
    yield probe("no-bias", bias=None)
    yield probe("other-input-size", hidden=5)
    yield _with_constant_weights(probe("qkv_hidden_sizes", columns=22, qkv_hidden_sizes=[8, 8, 6]))
    yield probe("qkv_hidden_sizes", columns=22, qkv_hidden_sizes=[8, 8, 6])
    yield probe("ends-and-starts-mask", mask_index=int32s([4, 3, 1, 0]))
    yield probe("one-value-mask", mask_index=int32s([[1], [1]]))
    yield probe("square-mask", mask_index=int32s(np.tril(np.ones((BATCH, 1, 6, 6)))))
    yield probe("present", outputs=2)
    yield probe("past", **past(3))
    yield probe("past,empty", unidirectional=1, **past(0))
    padded = int32s(np.arange(6) >= ints(0, 2)[:, None])
    yield probe("past,one-query,key-mask", length=1, unidirectional=1, mask_index=padded, **past(5))
    sharing: dict[str, Any] = {"past_present_share_buffer": 1, "past_sequence_length": int32s([3])}
    for buffer in _BUFFERS:
        yield probe("past,shared-buffer", length=1, unidirectional=1, **sharing, **past(buffer))
    yield probe("key-mask,unidirectional=1,overflow", gain=12, unidirectional=1, mask_index=padded[:, 1:5])
    rotary: dict[str, Any] = {"columns": 3 * _HEADS * _ROTATED, "do_rotary": 1}
    yield probe("do_rotary=1", **rotary)
    yield probe("do_rotary=1,rotary_embedding_dim", num_heads=1, rotary_embedding_dim=_ROTATED, **rotary)
    earlier = context.normal(2, BATCH, _HEADS, 3, _ROTATED)
    yield probe("do_rotary=1,past,one-query", length=1, past=earlier, outputs=2, **rotary)
    yield probe("tails", length=35)
    yield _with_constant_weights(
        probe(
            REAL_SIZE, length=19, hidden=3 * HEAD, columns=9 * HEAD, num_heads=3, mask_index=int32s([19, 11])
        )
    )


def _quantized_probe(
    context: ProbeContext,
    hazard: str,
    *,
    length: int = LENGTH,
    hidden: int = _HIDDEN,
    columns: int = 3 * _HIDDEN,
    outputs: int = 1,
    **settings: Any,
) -> Probe:
    """A probe as the quantizer writes a node: the input is unsigned, and the variant's dtype is the weights'.

    The weights have seven bits, so no 16-bit sum of two products saturates.
    """
    inputs = {
        "input": any_bytes(context, dtypes.UINT8, BATCH, length, hidden),
        "weight": any_bytes(context, context.dtype, hidden, columns) // 2,
        "bias": scale(context.gaussian(columns)),
        "input_scale": scale(0.014),
        "weight_scale": scale(0.027 / np.sqrt(hidden)),
        "input_zero_point": np.array(120, np.uint8),
        "weight_zero_point": above_lowest(context.dtype, 134) // 2,
        "num_heads": _HEADS,
    }
    probe = probe_of(hazard, inputs, outputs, settings)
    if hazard == "fed":
        return probe
    stored = [name for name in probe.inputs if str(name).startswith(("weight", "bias"))]
    return replace(probe, constant=dict.fromkeys(stored, True))


def quantized_attention(context: ProbeContext) -> Iterator[Probe]:
    probe = partial(_quantized_probe, context)
    columns = 3 * _HIDDEN
    yield probe("ordinary")
    yield probe("lengths-mask", mask_index=int32s([3, 2]))
    yield probe("key-mask", mask_index=int32s([[1, 1, 1, 0], [0, 1, 1, 1]]))
    past = scale(context.gaussian(2, BATCH, _HEADS, 3, _SIZE))
    yield probe("past,unidirectional=1", unidirectional=1, past=past, outputs=2)
    yield probe(
        "per-channel",
        weight_scale=scale(context.uniform(0.005, 0.015, columns)),
        weight_zero_point=above_lowest(context.dtype, context.uniform(110, 146, columns)) // 2,
    )
    if not context.main_opset:
        return
    yield probe("fed")
    yield probe("scale", scale=0.125)
    yield probe("no-zero-points", input_zero_point=None, weight_zero_point=None)
    signed = any_bytes(context, np.dtype("int8"), BATCH, LENGTH, _HIDDEN)
    yield probe("int8-input", input=signed, input_zero_point=np.array(-8, np.int8))
    yield probe("do_rotary=1", columns=3 * _HEADS * _ROTATED, do_rotary=1)
    yield probe(REAL_SIZE, length=19, hidden=3 * HEAD, columns=9 * HEAD, num_heads=3)


def _multi_head_probe(
    context: ProbeContext,
    hazard: str,
    *,
    queries: int = LENGTH,
    keys: int = LENGTH,
    hidden: int = _HIDDEN,
    gain: float = 1,
    outputs: Any = 1,
    **settings: Any,
) -> Probe:
    inputs = {
        "query": context.cast(gain * context.gaussian(BATCH, queries, hidden)),
        "key": context.cast(gain * context.gaussian(BATCH, keys, hidden)),
        "value": context.normal(BATCH, keys, hidden),
        "num_heads": _HEADS,
    }
    return probe_of(hazard, inputs, outputs, settings)


def multi_head_attention(context: ProbeContext) -> Iterator[Probe]:
    probe = partial(_multi_head_probe, context)

    def states(length: int, prefix: str = "past_") -> dict[str, Any]:
        return {prefix + name: context.normal(BATCH, _HEADS, length, _SIZE) for name in ("key", "value")}

    yield probe("ordinary")
    yield probe("overflow", gain=12)
    if not context.main_dtype:
        return
    bias = context.normal(3 * _HIDDEN)
    yield probe("bias", bias=bias)
    yield probe("unidirectional=1", unidirectional=1)
    yield probe("scale", scale=0.125)
    yield probe("not-square", keys=6)
    yield probe("past,unidirectional=1", outputs=3, unidirectional=1, **states(3))
    for hazard, settings in _masks(context, "key_padding_mask", LENGTH, LENGTH):
        yield probe(hazard, **settings)
    for hazard, added in biases(context, _HEADS, LENGTH, LENGTH):
        yield probe(hazard, attention_bias=added)
    if not context.main_opset:
        return
    for hazard, settings in _masks(context, "key_padding_mask", 3, 6):
        yield probe(f"{hazard},not-square", queries=3, keys=6, **settings)
    yield probe("other-value-size", value=context.normal(BATCH, LENGTH, 6), bias=bias[:22])
    yield probe("keys-by-head", **states(6, prefix=""))
    yield probe("keys-by-head,bias,one-query", queries=1, bias=bias, **states(6, prefix=""))
    yield probe("packed-kv", key=context.normal(BATCH, 6, _HEADS, 2, _SIZE), value=None)
    yield probe("packed-qkv", query=context.normal(BATCH, LENGTH, _HEADS, 3, _SIZE), key=None, value=None)
    yield probe("present,bias", outputs=3, bias=bias)
    yield probe("qk", keys=6, outputs=4)
    yield probe("past", outputs=3, **states(3))
    yield probe("past,empty", outputs=3, unidirectional=1, **states(0))
    yield probe("past,no-present", **states(3))
    padded = int32s(np.arange(6) >= ints(0, 2)[:, None])
    step: dict[str, Any] = {"queries": 1, "keys": 1, "outputs": 3, "unidirectional": 1}
    yield probe("past,one-query,bias,key-mask", bias=bias, key_padding_mask=padded, **step, **states(5))
    step["past_sequence_length"] = int32s([3])
    # One small head, because a kernel that mistakes the buffer for the past writes beyond the present's end.
    token: dict[str, Any] = {name: context.normal(1, 1, _SIZE) for name in ("query", "key", "value")}
    for buffer in _BUFFERS:
        buffers: dict[str, Any] = {
            name: context.normal(1, 1, buffer, _SIZE) for name in ("past_key", "past_value")
        }
        yield probe("past,shared-buffer", num_heads=1, **step | token | buffers)
    step |= states(5)
    yield probe("past,beams", cache_indirection=int32s([[[0, 1, 1, 0, 0], [1, 0, 1, 0, 0]]]), **step)
    yield probe("tails", queries=17, keys=35)
    yield probe(REAL_SIZE, queries=19, keys=19, hidden=4 * HEAD, num_heads=4, unidirectional=1)
    yield probe(f"not-square,{REAL_SIZE}", queries=TOKENS, keys=300, hidden=2 * HEAD)
    yield probe("not-square,unidirectional=1", queries=3, keys=5, unidirectional=1)
