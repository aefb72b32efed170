"""Probes of ONNX Runtime's GroupQueryAttention and RotaryEmbedding."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ovcheck.operators import Array, dtypes
from ovcheck.operators.onnxruntime.multi_head_probes import BATCH, LENGTH, biases, int32s, probe_of
from ovcheck.operators.probe import LARGE, Probe, ProbeContext, ints
from ovcheck.operators.probes.layouts import is_main_variant
from ovcheck.operators.probes.real_sizes import HEAD, REAL_SIZE, TOKENS

# The last tokens of six, after a past that holds the others.
_ONE_TOKEN: dict[str, Any] = {"lengths": [6], "queries": 1, "past": 5}
_THREE_TOKENS: dict[str, Any] = {"lengths": [6], "queries": 3, "past": 3}


def _caches(context: ProbeContext, positions: int, turned: int) -> dict[str, Array]:
    """Rotary caches of random angles, so that a wrong row or column shows in every element."""
    angles = context.uniform(-3, 3, positions, turned // 2)
    return {"cos_cache": context.cast(np.cos(angles)), "sin_cache": context.cast(np.sin(angles))}


def _group_probe(
    context: ProbeContext,
    hazard: str,
    *,
    lengths: Sequence[int] = (LENGTH,),
    queries: int = LENGTH,
    past: int = 0,
    heads: tuple[int, int] = (4, 2),
    size: int = 16,
    gain: float = 1,
    packed: bool = False,
    **settings: Any,
) -> Probe:
    """A probe of GroupQueryAttention, whose Q and K are multiplied by `gain`.

    `lengths` has each item's number of tokens, and `past` is the length of the past's tensors.
    """
    batch = len(lengths)
    query_heads, kv_heads = heads
    q = context.gaussian(batch, queries, query_heads * size)
    k = context.gaussian(batch, queries, kv_heads * size)
    v = context.gaussian(batch, queries, kv_heads * size)
    tensors = {"query": np.dstack([q, k, v])} if packed else {"query": gain * q, "key": gain * k, "value": v}
    tensors |= {name: context.gaussian(batch, kv_heads, past, size) for name in ("past_key", "past_value")}
    inputs: dict[str, Any] = {name: context.cast(tensor) for name, tensor in tensors.items()}
    inputs |= {"seqlens_k": int32s(lengths) - 1, "total_sequence_length": int32s(max(lengths))}
    inputs |= {"num_heads": query_heads, "kv_num_heads": kv_heads}
    return probe_of(hazard, inputs, outputs=4 if "qk_output" in settings else 3, settings=settings)


def _rotary(context: ProbeContext) -> dict[str, Any]:
    return {"do_rotary": 1, **_caches(context, 12, 16)}


def group_query_attention(context: ProbeContext) -> Iterator[Probe]:
    probe = partial(_group_probe, context)
    yield probe("ordinary", **_THREE_TOKENS)
    yield probe("overflow", gain=12, **_THREE_TOKENS)
    if not (context.main_dtype or context.dtype == dtypes.FLOAT16):  # float16 has separate kernels
        return
    yield probe("prompt")
    yield probe("one-query", **_ONE_TOKEN)
    yield probe("packed", packed=True, **_THREE_TOKENS)
    yield probe("do_rotary=1", **_THREE_TOKENS, **_rotary(context))
    yield probe("do_rotary=1,rotary_interleaved=1", rotary_interleaved=1, **_THREE_TOKENS, **_rotary(context))
    yield probe("local_window_size", local_window_size=2, **_THREE_TOKENS)
    yield probe("softcap", softcap=1.5, **_THREE_TOKENS)
    yield probe("head_sink", head_sink=context.normal(4), **_THREE_TOKENS)
    yield probe("attention_bias", attention_bias=context.normal(1, 4, 3, 6), **_THREE_TOKENS)
    yield probe("shared-buffer", lengths=[6], queries=1, past=8)
    if is_main_variant(context):
        yield from _further_group_probes(context)
        yield from _large_group_probes(context)


def _further_group_probes(context: ProbeContext) -> Iterator[Probe]:
    probe = partial(_group_probe, context)
    prompts: dict[str, Any] = {"lengths": [LENGTH] * BATCH}
    ragged: dict[str, Any] = {"lengths": [6, 3], "queries": 1, "past": 5}
    fed = probe("fed", total_sequence_length=int32s([6]), seqlens_k=int32s([[5]]), **_ONE_TOKEN)
    yield replace(fed, constant={"total_sequence_length": False})
    yield probe("prompt,no-past", past_key=None, past_value=None)
    yield probe("scale", scale=0.125, **_THREE_TOKENS)
    yield probe("smooth_softmax=1", smooth_softmax=1, **_THREE_TOKENS)
    yield probe("head_sink,overflow", head_sink=context.cast([100, -100, 0, 20]), **_THREE_TOKENS)
    for heads in ((4, 4), (3, 1)):
        yield probe("other-groups", heads=heads, size=8, **_THREE_TOKENS)
    yield probe("batch", **prompts)
    yield probe("batch,one-query", lengths=[6, 6], queries=1, past=5)
    yield probe("batch,ragged", lengths=[2, 4])
    yield probe("batch,ragged,local_window_size", lengths=[2, 6], queries=6, local_window_size=2)
    yield probe("batch,ragged,one-query", **ragged)
    yield probe("batch,ragged,one-query,do_rotary=1", packed=True, **ragged, **_rotary(context))
    yield probe("batch,ragged,one-query,shared-buffer", lengths=[6, 3], queries=1, past=8)
    yield probe("prompt,one-query", lengths=[1, 1], queries=1)
    yield probe("prompt,shared-buffer", past=8)
    yield probe("shared-buffer,full", lengths=[6], queries=1, past=6)
    yield probe("shared-buffer,several-queries", lengths=[6], queries=3, past=8)
    yield probe("local_window_size,prompt", local_window_size=2)
    yield probe("local_window_size,one-query", local_window_size=3, **_ONE_TOKEN)
    yield probe("do_rotary=1,prompt,packed", packed=True, **_rotary(context))
    for interleaved in (0, 1):
        yield probe(
            "do_rotary=1,partial",
            size=32,
            rotary_interleaved=interleaved,
            **_THREE_TOKENS,
            **_rotary(context),
        )
    yield probe("do_rotary=1,position_ids", position_ids=ints([7, 2, 9]), **_THREE_TOKENS, **_rotary(context))
    yield probe("do_rotary=1,position_ids,prompt", position_ids=ints([3, 4, 5, 6]), **_rotary(context))
    for hazard, bias in biases(context, 4, LENGTH, LENGTH):
        yield probe(f"batch,{hazard}", attention_bias=bias, **prompts)
    bias = context.normal(1, 4, 3, 6)
    yield probe(
        "attention_bias,softcap,local_window_size",
        attention_bias=bias,
        softcap=1.5,
        local_window_size=3,
        **_THREE_TOKENS,
    )
    for mode in (1, 2):
        yield probe(f"qk_output={mode}", qk_output=mode, **_THREE_TOKENS)
    yield probe("qk_output=2,shared-buffer", lengths=[6], queries=3, past=8, qk_output=2)
    yield probe("qk_output=2,batch,ragged,one-query", qk_output=2, **ragged)


def _large_group_probes(context: ProbeContext) -> Iterator[Probe]:
    probe = partial(_group_probe, context)
    yield probe(
        "head_sink,local_window_size,tails",
        lengths=[200],
        queries=35,
        past=165,
        local_window_size=67,
        head_sink=context.normal(4),
    )
    real: dict[str, Any] = {"heads": (9, 3), "size": HEAD, "do_rotary": 1, **_caches(context, 40, HEAD)}
    yield probe(f"do_rotary=1,prompt,{REAL_SIZE}", lengths=[19], queries=19, **real)
    yield probe(f"do_rotary=1,one-query,{REAL_SIZE}", lengths=[36], queries=1, past=35, packed=True, **real)
    yield probe(LARGE, lengths=[131, 131], queries=131, heads=(9, 3), size=HEAD)


def rotary_embedding(context: ProbeContext) -> Iterator[Probe]:
    def probe(hazard: str, shape: Sequence[int] = (3, 3, 48), turned: int = 16, **settings: Any) -> Probe:
        positions = context.uniform(0, 8, shape[0], shape[-2]).astype(np.int64)
        inputs = {"input": context.normal(*shape), "position_ids": positions, **_caches(context, 8, turned)}
        return probe_of(hazard, inputs, outputs=1, settings=settings)

    by_head = (3, 3, 3, 16)
    yield probe("ordinary")
    yield probe("interleaved=1", interleaved=1)
    if context.main_opset and context.dtype != dtypes.BFLOAT16:
        # Vector kernels take 8 or 16 values at a time, and each length of the tail has a different mask.
        for hazard, interleaved in (("tails", 0), ("tails,interleaved=1", 1)):
            for size in (2, 6, 12, 26, 46):
                yield probe(hazard, (2, 3, 2 * size), size, interleaved=interleaved)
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
    partly = {"rotary_embedding_dim": 4, "num_heads": 3, "interleaved": 1}
    yield probe("rotary_embedding_dim,by-head,interleaved=1", by_head, 4, **partly)
    yield probe("is_packed_batching=1", (1, 11, 48), is_packed_batching=1)
    for length, hazard in ((TOKENS, REAL_SIZE), (1, f"one-query,{REAL_SIZE}")):
        real = probe(hazard, (2, length, 8 * HEAD), HEAD)
        yield replace(real, constant={"cos_cache": True, "sin_cache": True})
    yield replace(probe(LARGE, (53, TOKENS, 8 * HEAD), HEAD), constant={"cos_cache": True, "sin_cache": True})
