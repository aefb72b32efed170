"""Probes of ONNX Runtime's own attention operators, and of its rotary position embedding."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ovcheck.operators import Array, dtypes
from ovcheck.operators.probe import Probe, ProbeContext, ints
from ovcheck.operators.probes.layouts import thorough
from ovcheck.operators.probes.real_sizes import HEAD, REAL_SIZE, TOKENS

_BATCH, _HEADS, _LENGTH, _SIZE = 2, 2, 4, 4
_HIDDEN = _HEADS * _SIZE


def _int32(values: Any) -> Array:
    return np.asarray(values, np.int32)


def _probe(hazard: str, inputs: dict[str, Any], outputs: Any, settings: dict[str, Any]) -> Probe:
    """A tensor among the settings is an input, and None leaves one out."""
    given = {name: value for name, value in (inputs | settings).items() if value is not None}
    tensors = {name: value for name, value in given.items() if isinstance(value, np.ndarray)}
    return Probe(hazard, tensors, {name: given[name] for name in given if name not in tensors}, outputs)


def _masks(context: ProbeContext, name: str, queries: int, keys: int) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each kind that Attention and MultiHeadAttention share, with its hazard."""
    lengths = _int32([keys - 1, 2])
    padded = _int32(np.arange(keys) < lengths[:, None])
    by_query = _int32((context.uniform(0, 1, _BATCH, queries, keys) < 0.5) | (np.arange(keys) == 0))
    yield "lengths-mask", {name: lengths}
    yield "key-mask", {name: padded}
    yield "query-mask", {name: by_query}
    if not context.main_opset:
        return
    starts = np.outer([queries, keys], np.arange(_BATCH + 1)).ravel()
    yield "lengths-and-starts-mask", {name: _int32([*lengths, *starts])}
    yield "key-mask,mask_filter_value", {name: padded, "mask_filter_value": -2.0}
    lowest = float(dtypes.float_info(dtypes.FLOAT32).max) * -1
    yield "key-mask,lowest-filter", {name: padded, "mask_filter_value": lowest}
    if queries == keys:
        yield "key-mask,unidirectional=1", {name: padded[:, ::-1].copy(), "unidirectional": 1}
        yield "query-mask,unidirectional=1", {name: by_query, "unidirectional": 1}
    yield (
        "key-mask,attention_bias",
        {name: padded, "attention_bias": context.normal(1, _HEADS, queries, keys)},
    )


def _biases(context: ProbeContext, heads: int, queries: int, keys: int) -> Iterator[tuple[str, Array]]:
    yield "attention_bias", context.normal(_BATCH, heads, queries, keys)
    if context.main_opset:
        for leading in ((1, heads), (_BATCH, 1), (1, 1)):
            yield "attention_bias,broadcast", context.normal(*leading, queries, keys)
        hiding = np.where(np.arange(keys) % 2, -np.inf, context.gaussian(_BATCH, heads, queries, keys))
        yield "attention_bias,infinite", context.cast(hiding)


def attention(context: ProbeContext) -> Iterator[Probe]:
    def probe(
        hazard: str,
        length: int = _LENGTH,
        hidden: int = _HIDDEN,
        columns: int = 3 * _HIDDEN,
        gain: float = 1,
        outputs: int = 1,
        **settings: Any,
    ) -> Probe:
        inputs = {
            "input": context.cast(gain * context.gaussian(_BATCH, length, hidden)),
            "weights": context.cast(context.gaussian(hidden, columns) / np.sqrt(hidden)),
            "bias": context.normal(columns),
            "num_heads": _HEADS,
        }
        return _probe(hazard, inputs, outputs, settings)

    def stored(plain: Probe) -> Probe:
        return replace(plain, constant={"weights": True, "bias": True})

    def past(length: int) -> dict[str, Any]:
        return {"past": context.normal(2, _BATCH, _HEADS, length, _SIZE), "outputs": 2}

    yield probe("ordinary")
    yield probe("overflow", gain=12)
    if not context.main_dtype:
        return
    yield stored(probe("constant-weights"))
    yield probe("unidirectional=1", unidirectional=1)
    yield probe("scale", scale=0.125)
    yield probe("past,unidirectional=1", unidirectional=1, **past(3))
    for hazard, settings in _masks(context, "mask_index", _LENGTH, _LENGTH):
        yield probe(hazard, **settings)
    for hazard, bias in _biases(context, _HEADS, _LENGTH, _LENGTH):
        yield probe(hazard, attention_bias=bias)
    if not context.main_opset:
        return
    yield probe("no-bias", bias=None)
    yield probe("other-input-size", hidden=5)
    for make in (stored, lambda plain: plain):
        yield make(probe("qkv_hidden_sizes", columns=22, qkv_hidden_sizes=[8, 8, 6]))
    yield probe("ends-and-starts-mask", mask_index=_int32([4, 3, 1, 0]))
    yield probe("one-value-mask", mask_index=_int32([[1], [1]]))
    yield probe("square-mask", mask_index=_int32(np.tril(np.ones((_BATCH, 1, 6, 6)))))
    yield probe("present", outputs=2)
    yield probe("past", **past(3))
    yield probe("past,empty", unidirectional=1, **past(0))
    padded = _int32(np.arange(6) >= ints(0, 2)[:, None])
    yield probe("past,one-query,key-mask", 1, unidirectional=1, mask_index=padded, **past(5))
    sharing: dict[str, Any] = {"past_present_share_buffer": 1, "past_sequence_length": _int32([3])}
    yield probe("past,shared-buffer", 1, unidirectional=1, **sharing, **past(6))
    yield probe("tails", 35)
    yield stored(probe(REAL_SIZE, 19, 3 * HEAD, 9 * HEAD, num_heads=3, mask_index=_int32([19, 11])))


def multi_head_attention(context: ProbeContext) -> Iterator[Probe]:
    def probe(
        hazard: str,
        queries: int = _LENGTH,
        keys: int = _LENGTH,
        hidden: int = _HIDDEN,
        gain: float = 1,
        outputs: Any = 1,
        **settings: Any,
    ) -> Probe:
        inputs = {
            "query": context.cast(gain * context.gaussian(_BATCH, queries, hidden)),
            "key": context.cast(gain * context.gaussian(_BATCH, keys, hidden)),
            "value": context.normal(_BATCH, keys, hidden),
            "num_heads": _HEADS,
        }
        return _probe(hazard, inputs, outputs, settings)

    def states(length: int, prefix: str = "past_") -> dict[str, Any]:
        return {prefix + name: context.normal(_BATCH, _HEADS, length, _SIZE) for name in ("key", "value")}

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
    for hazard, settings in _masks(context, "key_padding_mask", _LENGTH, _LENGTH):
        yield probe(hazard, **settings)
    for hazard, added in _biases(context, _HEADS, _LENGTH, _LENGTH):
        yield probe(hazard, attention_bias=added)
    if not context.main_opset:
        return
    for hazard, settings in _masks(context, "key_padding_mask", 3, 6):
        yield probe(f"{hazard},not-square", 3, 6, **settings)
    yield probe("other-value-size", value=context.normal(_BATCH, _LENGTH, 6), bias=bias[:22])
    yield probe("keys-by-head", **states(6, ""))
    yield probe("keys-by-head,bias,one-query", 1, bias=bias, **states(6, ""))
    yield probe("packed-kv", key=context.normal(_BATCH, 6, _HEADS, 2, _SIZE), value=None)
    yield probe("packed-qkv", query=context.normal(_BATCH, _LENGTH, _HEADS, 3, _SIZE), key=None, value=None)
    yield probe("present,bias", outputs=3, bias=bias)
    yield probe("qk", keys=6, outputs=4)
    yield probe("past", outputs=3, **states(3))
    yield probe("past,empty", outputs=3, unidirectional=1, **states(0))
    yield probe("past,no-present", **states(3))
    padded = _int32(np.arange(6) >= ints(0, 2)[:, None])
    step: dict[str, Any] = {"queries": 1, "keys": 1, "outputs": 3, "unidirectional": 1}
    yield probe("past,one-query,bias,key-mask", bias=bias, key_padding_mask=padded, **step, **states(5))
    step |= {"past_sequence_length": _int32([3]), **states(5)}
    yield probe("past,shared-buffer", **step)
    yield probe("past,beams", cache_indirection=_int32([[[0, 1, 1, 0, 0], [1, 0, 1, 0, 0]]]), **step)
    yield probe("tails", 17, 35)
    yield probe(REAL_SIZE, 19, 19, 4 * HEAD, num_heads=4, unidirectional=1)
    yield probe(f"not-square,{REAL_SIZE}", TOKENS, 300, 2 * HEAD)


def _caches(context: ProbeContext, positions: int, turned: int) -> dict[str, Array]:
    """The angles are random, so that a wrong row or column shows in every element."""
    angles = context.uniform(-3, 3, positions, turned // 2)
    return {"cos_cache": context.cast(np.cos(angles)), "sin_cache": context.cast(np.sin(angles))}


def group_query_attention(context: ProbeContext) -> Iterator[Probe]:
    def probe(
        hazard: str,
        lengths: Sequence[int] = (_LENGTH,),
        queries: int = _LENGTH,
        past: int = 0,
        heads: tuple[int, int] = (4, 2),
        size: int = 16,
        gain: float = 1,
        packed: bool = False,
        **settings: Any,
    ) -> Probe:
        """`lengths` has each item's number of tokens, and `past` is the length of the past's tensors."""
        batch, (own, shared) = len(lengths), heads
        q, k, v = (context.gaussian(batch, queries, count * size) for count in (own, shared, shared))
        tensors = (
            {"query": np.dstack([q, k, v])} if packed else {"query": gain * q, "key": gain * k, "value": v}
        )
        tensors |= {name: context.gaussian(batch, shared, past, size) for name in ("past_key", "past_value")}
        inputs: dict[str, Any] = {name: context.cast(tensor) for name, tensor in tensors.items()}
        inputs |= {"seqlens_k": _int32(lengths) - 1, "total_sequence_length": _int32(max(lengths))}
        inputs |= {"num_heads": own, "kv_num_heads": shared}
        return _probe(hazard, inputs, 4 if "qk_output" in settings else 3, settings)

    def rotary(turned: int = 16) -> dict[str, Any]:
        return {"do_rotary": 1, **_caches(context, 12, turned)}

    step: dict[str, Any] = {"lengths": [6], "queries": 1, "past": 5}
    more: dict[str, Any] = {"lengths": [6], "queries": 3, "past": 3}
    yield probe("ordinary", **more)
    yield probe("overflow", gain=12, **more)
    if not (context.main_dtype or context.dtype == dtypes.FLOAT16):  # which has kernels of its own
        return
    yield probe("prompt")
    yield probe("one-query", **step)
    yield probe("packed", packed=True, **more)
    yield probe("do_rotary=1", **more, **rotary())
    yield probe("do_rotary=1,rotary_interleaved=1", rotary_interleaved=1, **more, **rotary())
    yield probe("local_window_size", local_window_size=2, **more)
    yield probe("softcap", softcap=1.5, **more)
    yield probe("head_sink", head_sink=context.normal(4), **more)
    yield probe("attention_bias", attention_bias=context.normal(1, 4, 3, 6), **more)
    yield probe("shared-buffer", [6], 1, 8)
    if not thorough(context):
        return
    prompts: dict[str, Any] = {"lengths": [_LENGTH] * _BATCH}
    ragged: dict[str, Any] = {"lengths": [6, 3], "queries": 1, "past": 5}
    fed = probe("fed", total_sequence_length=_int32([6]), seqlens_k=_int32([[5]]), **step)
    yield replace(fed, constant={"total_sequence_length": False})
    yield probe("prompt,no-past", past_key=None, past_value=None)
    yield probe("scale", scale=0.125, **more)
    yield probe("smooth_softmax=1", smooth_softmax=1, **more)
    yield probe("head_sink,overflow", head_sink=context.cast([100, -100, 0, 20]), **more)
    for heads in ((4, 4), (3, 1)):
        yield probe("other-groups", heads=heads, size=8, **more)
    yield probe("batch", **prompts)
    yield probe("batch,one-query", [6, 6], 1, 5)
    yield probe("batch,ragged", [2, 4])
    yield probe("batch,ragged,local_window_size", [2, 6], 6, local_window_size=2)
    yield probe("batch,ragged,one-query", **ragged)
    yield probe("batch,ragged,one-query,do_rotary=1", packed=True, **ragged, **rotary())
    yield probe("batch,ragged,one-query,shared-buffer", [6, 3], 1, 8)
    yield probe("prompt,shared-buffer", past=8)
    yield probe("shared-buffer,several-queries", [6], 3, 8)
    yield probe("local_window_size,prompt", local_window_size=2)
    yield probe("local_window_size,one-query", local_window_size=3, **step)
    yield probe("do_rotary=1,prompt,packed", packed=True, **rotary())
    for interleaved in (0, 1):
        yield probe("do_rotary=1,partial", size=32, rotary_interleaved=interleaved, **more, **rotary())
    yield probe("do_rotary=1,position_ids", position_ids=ints([7, 2, 9]), **more, **rotary())
    yield probe("do_rotary=1,position_ids,prompt", position_ids=ints([3, 4, 5, 6]), **rotary())
    for hazard, bias in _biases(context, 4, _LENGTH, _LENGTH):
        yield probe(f"batch,{hazard}", attention_bias=bias, **prompts)
    bias = context.normal(1, 4, 3, 6)
    yield probe(
        "attention_bias,softcap,local_window_size",
        attention_bias=bias,
        softcap=1.5,
        local_window_size=3,
        **more,
    )
    for mode in (1, 2):
        yield probe(f"qk_output={mode}", qk_output=mode, **more)
    yield probe("qk_output=2,shared-buffer", [6], 3, 8, qk_output=2)
    real: dict[str, Any] = {"heads": (9, 3), "size": HEAD, "do_rotary": 1, **_caches(context, 40, HEAD)}
    yield probe(f"do_rotary=1,prompt,{REAL_SIZE}", [19], 19, **real)
    yield probe(f"do_rotary=1,one-query,{REAL_SIZE}", [36], 1, 35, packed=True, **real)


def rotary_embedding(context: ProbeContext) -> Iterator[Probe]:
    def probe(hazard: str, shape: Sequence[int] = (3, 3, 48), turned: int = 16, **settings: Any) -> Probe:
        positions = context.uniform(0, 8, shape[0], shape[-2]).astype(np.int64)
        inputs = {"input": context.normal(*shape), "position_ids": positions, **_caches(context, 8, turned)}
        return _probe(hazard, inputs, 1, settings)

    by_head = (3, 3, 3, 16)
    yield probe("ordinary")
    yield probe("interleaved=1", interleaved=1)
    # Vector kernels take 8 or 16 values at a time, and each length of the rest has its own mask.
    for interleaved in (0, 1) if context.main_opset and context.dtype != dtypes.BFLOAT16 else ():
        for size in (2, 6, 12, 26, 46):
            yield probe(
                "tails" + ",interleaved=1" * interleaved, (2, 3, 2 * size), size, interleaved=interleaved
            )
    if not context.main_dtype:
        return
    yield probe("by-head", by_head)
    yield probe("offset", position_ids=ints(2))
    yield probe("rotary_embedding_dim", turned=4, rotary_embedding_dim=4, num_heads=3)
    if not context.main_opset:
        return
    yield probe("num_heads", num_heads=3)
    yield probe("by-head,offset", by_head, position_ids=ints(2))
    yield probe("by-head,interleaved=1", by_head, interleaved=1)
    partial = {"rotary_embedding_dim": 4, "num_heads": 3, "interleaved": 1}
    yield probe("rotary_embedding_dim,by-head,interleaved=1", by_head, 4, **partial)
    yield probe("is_packed_batching=1", (1, 11, 48), is_packed_batching=1)
    for length, hazard in ((TOKENS, REAL_SIZE), (1, f"one-query,{REAL_SIZE}")):
        real = probe(hazard, (2, length, 8 * HEAD), HEAD)
        yield replace(real, constant={"cos_cache": True, "sin_cache": True})
