"""The references of ONNX Runtime's GroupQueryAttention and RotaryEmbedding."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from ovcheck.numerics.slices import Index, part
from ovcheck.operators import Array, Call, Truth, dtypes
from ovcheck.operators.math.attention import Operand, by_head, joined_heads
from ovcheck.operators.math.index_range import outside
from ovcheck.operators.math.rotary import rotated
from ovcheck.operators.onnxruntime.attention_steps import (
    UNWRITTEN,
    Unspecified,
    attend,
    combined,
    computed,
    present,
)
from ovcheck.operators.onnxruntime.steps import optional_input
from ovcheck.operators.operator import Convention, NoReference

_PADDING = "the documentation gives no result for the padding after a short prompt"


def _rotated_by_position(call: Call, x: Array, positions: Array, interleaved: int) -> Truth:
    """`x` rotated by its positions. The caches are long, so only the rows that count are widened."""
    caches = [call.raw(call.node.formal_inputs.index(name)) for name in ("cos_cache", "sin_cache")]
    if which := outside(positions, 0, len(caches[0]) - 1, "position"):
        raise Unspecified(f"the documentation gives no result for a position outside the cache: {which}")
    cos, sin = (dtypes.widen(cache[positions]) for cache in caches)
    return rotated(x, cos, sin, call.dtype, interleaved=bool(interleaved))


def rotary_embedding(call: Call) -> list[Truth]:
    if call.get("scale") != 1:
        raise NoReference("there is no reference for RotaryEmbedding's scale, whose use is not documented")
    size = 2 * call.raw(2).shape[1]
    rotated_size = call.get("rotary_embedding_dim")
    shape = call.x.shape
    if rotated_size % 2:
        raise Unspecified("the documentation does not say how an odd number of values is rotated")
    if rotated_size not in (0, size):
        raise Unspecified(
            "the documentation does not say which part of a wider cache a partial rotation reads"
        )
    if len(shape) == 4:
        heads = call.get("num_heads") or shape[1]
        heads_fit = heads == shape[1]
    else:
        heads = call.get("num_heads") or max(shape[2] // size, 1)
        heads_fit = shape[2] % heads == 0
    if not heads_fit:
        raise Unspecified(
            "the documentation gives no result for a number of heads that does not fit the input"
        )
    x = by_head(call.x, heads)
    positions = call.raw(1)
    if not rotated_size and x.shape[3] != size:
        raise Unspecified("the documentation gives no result for a cache that is not half as wide as a head")
    if positions.ndim < 2:
        positions = positions.reshape(1, 1) + np.arange(x.shape[2])
    truth = _rotated_by_position(call, x, positions, call.get("interleaved"))
    return [truth.map(joined_heads) if call.x.ndim == 3 else truth]


def _operands(call: Call) -> list[Array]:
    """Q, K and V by head, which may come packed in the first input."""
    heads = call.get("num_heads")
    kv_heads = call.get("kv_num_heads")
    if call.get("key") is None:
        return np.split(by_head(call.x, heads + 2 * kv_heads), [heads, heads + kv_heads], axis=1)
    if not call.raw(1).shape[1]:
        raise NoReference("there is no reference for GroupQueryAttention with no new keys")
    return [by_head(call.x, heads), by_head(call.wide(1), kv_heads), by_head(call.wide(2), kv_heads)]


def _lengths(call: Call, queries: int, total: int, buffer: int) -> tuple[Array, Array]:
    """For each item of the batch, the length of its past, and its length with the new tokens.

    A first prompt has no past, and may be padded.
    """
    is_first_prompt = queries == total
    least, most = (1, total) if is_first_prompt else (queries, min(total, buffer + queries))
    lasts = call.get("seqlens_k").reshape(-1, 1, 1, 1).astype(np.int64)
    if which := outside(lasts, least - 1, most - 1, "value"):
        raise Unspecified(f"the documentation gives no result for a seqlens_k that fits no tokens: {which}")
    return np.maximum(lasts + 1 - queries, 0), lasts + 1


def _state(past: Array | None, new: Operand, before: Array, lengths: Array, total: int) -> Operand:
    """The present keys or values: for each item its past, then its new tokens, and then zeros."""

    def join(parts: list[Array]) -> Array:
        *old, added = parts
        state = np.zeros((*added.shape[:2], total, added.shape[3]))
        for item, (start, end) in enumerate(zip(before.flat, lengths.flat, strict=True)):
            if start:
                state[item, :, :start] = old[0][item, :, :start]
            state[item, :, start:end] = added[item, :, : end - start]
        return state

    return combined(join, new) if past is None else combined(join, Operand(past), new)


def group_query_attention(call: Call, *, wider: bool = False, all_positions: bool = False) -> list[Truth]:
    """The output, the present keys and values, and the scores if they are asked for.

    By other readings, the window is `wider` by one key, or a first prompt reads `all_positions`.
    """
    if not (window := call.get("local_window_size")):
        raise Unspecified("the documentation does not say whether a window of 0 holds no key, one or all")
    q, k, v = map(Operand, _operands(call))
    queries = q.value.shape[2]
    total = int(call.get("total_sequence_length").item())
    past_key, past_value, added = (
        optional_input(call, name) for name in ("past_key", "past_value", "attention_bias")
    )
    buffer = 0 if past_key is None else past_key.shape[2]
    before, lengths = _lengths(call, queries, total, buffer)
    places = before + np.arange(queries)[:, None]  # of the queries among the keys
    if call.get("do_rotary"):
        positions = call.get("position_ids", places[:, 0, :, 0])[:, :queries]
        is_first_prompt = queries == total
        if is_first_prompt and not all_positions:
            positions = positions[:1, :1] + np.arange(queries)
        q, k = (
            computed(_rotated_by_position(call, x.value, positions, call.get("rotary_interleaved")))
            for x in (q, k)
        )
    k, v = (_state(old, new, before, lengths, total) for old, new in ((past_key, k), (past_value, v)))
    key = np.arange(total)
    reach = window + 1 if wider else window

    def bias_at(at: Index) -> Array:
        behind = part(places, at) - key
        shown = (behind >= 0) & (key < part(lengths, at)) & ((window < 0) | (behind < reach))
        return np.where(shown, 0 if added is None else dtypes.widen(part(added, at)[..., :total]), -np.inf)

    sinks = call.get("head_sink", np.zeros(q.value.shape[1]) if call.get("smooth_softmax") == 1 else None)
    stage = call.get("qk_output") + 1 if call.get("qk_output") else None
    y, *scores = attend(call, (q, k, v), bias_at, sinks=sinks, stage=stage)
    unused = np.arange(max(total, buffer))[:, None] >= lengths
    return [
        y.undefined_where((places >= lengths)[:, 0], _PADDING),
        *(present(item, call.dtype, buffer).undefined_where(unused, UNWRITTEN) for item in (k, v)),
        *(item.undefined_where((places >= lengths) | (key >= lengths), _PADDING) for item in scores),
    ]


def needed_outputs(_: Collection[str], attributes: Mapping[str, Any]) -> list[str]:
    return ["output_qk"] if attributes.get("qk_output") else []


_WIDER_WINDOW = Convention(
    "wider-window", "the operator was changed with no new version: its window once held one more key"
)
_POSITIONS_OF_FIRST_PROMPT = Convention(
    "positions-of-first-prompt",
    "the documentation gives each token a position, yet says that a first prompt reads only the first",
)
_NEW_TOKENS_IN_A_BATCH = Convention(
    "new-tokens-in-a-batch",
    "the documentation promises several new tokens after a past only for a batch of 1",
)


def readings(call: Call) -> Iterator[tuple[Convention, list[Truth] | None]]:
    if call.get("local_window_size") > 0:
        yield _WIDER_WINDOW, group_query_attention(call, wider=True)
    if call.get("do_rotary") and call.get("position_ids") is not None:
        yield _POSITIONS_OF_FIRST_PROMPT, group_query_attention(call, all_positions=True)
    batch, queries = call.x.shape[:2]
    if batch > 1 and 1 < queries < call.get("total_sequence_length").item():
        yield _NEW_TOKENS_IN_A_BATCH, None
