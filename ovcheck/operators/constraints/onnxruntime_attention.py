"""ONNX Runtime's own attention operators, and its rotary position embedding."""

from ovcheck.operators.constraints.attention import both_presents_or_neither
from ovcheck.operators.constraints.check import OUTPUTS, Check, Key, Shape, Shapes

_TOKENS = "as [batch, sequence, hidden]"
_STATE = "as [batch, heads, past sequence, size]"


def _check_settings(c: Check, counts: tuple[str, ...], flags: tuple[str, ...]) -> None:
    """Demands 1 or more of each count, and 0 or 1 of each flag."""
    for key in counts:
        c.at_least(key, 1)
    for key in flags:
        c.one_of(key, 0, 1)
    c.stop_if_broken()


def _nonempty_shape(c: Check, key: Key, rank: int, most: int | None = None, why: str = "") -> Shape:
    """The shape, as from `Check.rank`, which must also have no dimension of 0."""
    shape = c.rank(key, rank, most, why)
    c.needs(all(shape), key, "no dimension of 0", shape)
    c.stop_if_broken()
    return shape


def _head_size(c: Check, key: Key, hidden: int, heads: int) -> int:
    c.needs(hidden > 0 and hidden % heads == 0, key, f"a hidden size that {heads} heads divide", hidden)
    c.stop_if_broken()
    return hidden // heads


def _both_given(c: Check, first: str, second: str) -> bool:
    """Whether both inputs are given. Stops if only one is."""
    c.both_or_neither(first, second)
    c.stop_if_broken()
    return c.has(first)


def _past_length(c: Check, batch: int, heads: int, size: int) -> int:
    if not _both_given(c, "past_key", "past_value"):
        return 0
    length = c.rank("past_key", 4, why=_STATE)[2]
    for key in ("past_key", "past_value"):
        c.shaped(key, [batch, heads, length, size], _STATE)
    return length


def _check_attention_bias(c: Check, scores: Shape) -> None:
    if c.has("attention_bias"):
        why = "as [batch or 1, heads or 1, queries, keys]"
        shape = c.rank("attention_bias", 4, why=why)
        leading = [1 if size == 1 else full for size, full in zip(shape, scores[:2], strict=False)]
        c.shaped("attention_bias", [*leading, *scores[2:]], why)


def _check_mask(c: Check, key: str, scores: Shape, *further: Shape) -> None:
    """Demands one of the shapes that every mask may have, or one of the `further` ones."""
    batch, _, queries, keys = scores
    shapes = dict.fromkeys([(batch,), (3 * batch + 2,), (batch, keys), (batch, queries, keys), *further])
    if c.has(key):
        wanted = f"one of the shapes {', '.join(str(list(shape)) for shape in sorted(shapes, key=len))}"
        c.needs(c.shape(key) in shapes, key, wanted, c.shape(key))


def _used_past(c: Check) -> int:
    """The tokens so far in a buffer that past and present share."""
    length = int(c.number("past_sequence_length"))
    c.at_least("past_sequence_length", 0)
    return length


def _projected_sizes(c: Check, hidden: int, heads: int) -> tuple[int, int]:
    """The head sizes of K and V, as Attention's weights give them."""
    weights = 1  # by position, as QAttention has another name for them
    columns = c.rank(weights, 2, why="as [hidden, the hidden sizes of Q, K and V together]")[1]
    c.shaped(weights, [hidden, columns], "with a row for each of the input's hidden values")
    c.shaped("bias", [columns], "one for each column of weights")
    sizes = c.get("qkv_hidden_sizes", [columns // 3] * 3)
    if c.has("qkv_hidden_sizes"):
        holds = len(sizes) == 3 and sizes[0] == sizes[1] and sum(sizes) == columns
        c.must(holds, "qkv_hidden_sizes", f"hold three sizes that add up to {columns}, the first two equal")
    else:
        c.needs(columns % 3 == 0, weights, "a number of columns that 3 divides", columns)
    c.stop_if_broken()
    return _head_size(c, weights, sizes[1], heads), _head_size(c, weights, sizes[2], heads)


def _stacked_past_length(c: Check, batch: int, heads: int, size: int) -> int:
    """The length of Attention's past, which holds K and V in one tensor. 0 if there is none."""
    if not c.has("past"):
        return 0
    why = "as [2, batch, heads, past sequence, size]"
    length = c.rank("past", 5, why=why)[3]
    c.shaped("past", [2, batch, heads, length, size], why)
    c.that(c.has_output(1), OUTPUTS, "need present, as there is a past. Add it")
    c.that(not c.has("attention_bias"), "attention_bias", "cannot be used with past. Remove one")
    return length


def _check_mask_index(c: Check, scores: Shape) -> None:
    if not c.has("mask_index"):
        return
    batch, _, _, keys = scores
    mask = c.shape("mask_index")
    side = max(keys, *mask[-1:], 0)  # a square mask may be larger than the keys need
    _check_mask(c, "mask_index", scores, (2 * batch,), (batch, 1), (1, 1), (batch, 1, side, side))
    if len(mask) == 4:
        c.must(not c.get("unidirectional"), "unidirectional", "be 0 with a mask_index of rank 4")


def _check_rotated_size(c: Check, size: int) -> None:
    """Demands that do_rotary has pairs of a head's values to turn."""
    if rotated := c.get("rotary_embedding_dim"):
        c.must(0 < rotated <= size and rotated % 2 == 0, "rotary_embedding_dim", f"be even, up to {size}")
    else:
        c.needs(size % 2 == 0, 1, "an even head size, for do_rotary", size)


def attention(c: Check) -> Shapes:
    _check_settings(
        c, counts=("num_heads",), flags=("unidirectional", "do_rotary", "past_present_share_buffer")
    )
    batch, queries, hidden = _nonempty_shape(c, 0, 3, why=_TOKENS)
    heads = c.get("num_heads")
    size, value_size = _projected_sizes(c, hidden, heads)
    if c.has_output(1):
        c.must(size == value_size, "qkv_hidden_sizes", "hold equal sizes if there is a present")
    if c.get("do_rotary"):
        _check_rotated_size(c, size)
    past = _stacked_past_length(c, batch, heads, size)
    stored = keys = past + queries
    if c.get("past_present_share_buffer"):
        for key in ("past", "past_sequence_length"):
            c.that(c.has(key), key, "is missing, which past_present_share_buffer needs. Add it")
        c.stop_if_broken()
        stored = past
        keys = _used_past(c) + queries
    scores = batch, heads, queries, keys
    _check_mask_index(c, scores)
    _check_attention_bias(c, scores)
    c.stop_if_broken()
    c.bounded(0, "scores", scores)
    return [(batch, queries, heads * value_size), (2, batch, heads, stored, size)]


def quantized_attention(c: Check) -> Shapes:
    why = "be 0, as no input says how full a shared buffer is"
    c.must(not c.get("past_present_share_buffer"), "past_present_share_buffer", why)
    c.single("input_scale", "input_zero_point")
    shapes = attention(c)
    for key in ("weight_scale", "weight_zero_point"):
        if not c.is_single(key):
            c.shaped(key, c.shape(1)[1:], "one for each column of weight, or else a single value")
    return shapes


def _operand_sizes(c: Check, heads: int) -> tuple[int, int, int, int, int]:
    """The batch, the numbers of queries and of new keys, and the head sizes of K and V."""
    packed = "as [batch, sequence, heads, {}, size]"
    if not c.has("key"):
        c.that(not c.has("value"), "value", "needs key too. Add it")
        batch, queries, *_, size = _nonempty_shape(c, 0, 5, why=f"{packed.format(3)} where there is no key")
        c.shaped(0, [batch, queries, heads, 3, size], packed.format(3))
        return batch, queries, queries, size, size
    batch, queries, hidden = _nonempty_shape(c, 0, 3, why=_TOKENS)
    size = _head_size(c, 0, hidden, heads)
    if not c.has("value"):
        keys = _nonempty_shape(c, "key", 5, why=f"{packed.format(2)} where there is no value")[1]
        c.shaped("key", [batch, keys, heads, 2, size], packed.format(2))
        return batch, queries, keys, size, size
    key = _nonempty_shape(c, "key", 3, 4, f"{_TOKENS} or [batch, heads, sequence, size]")
    value = _nonempty_shape(c, "value", len(key), why="that of key")
    keys = key[-2]
    leading = [batch, keys] if len(key) == 3 else [batch, heads, keys]
    c.shaped("key", [*leading, hidden if len(key) == 3 else size], "with the batch and heads of query")
    c.shaped("value", [*leading, None], "with the batch and sequence of key")
    if len(key) == 3:
        return batch, queries, keys, size, _head_size(c, "value", value[2], heads)
    c.that(not c.has("past_key"), "past_key", "cannot be used with a key of rank 4. Remove it")
    return batch, queries, keys, size, value[3]


def multi_head_attention(c: Check) -> Shapes:
    _check_settings(c, counts=("num_heads",), flags=("unidirectional",))
    heads = c.get("num_heads")
    batch, queries, new, size, value_size = _operand_sizes(c, heads)
    c.shaped("bias", [heads * (2 * size + value_size)], "one for each hidden value of Q, K and V")
    past = _past_length(c, batch, heads, size)
    stored = keys = past + new
    if c.has("past_key"):
        c.needs(size == value_size, "value", f"the head size {size}, as there is a past", value_size)
        if c.has("past_sequence_length"):
            stored = past
            keys = _used_past(c) + new
        both_presents_or_neither(c)
    if c.has("cache_indirection"):
        why = "as [batch / beams, beams, buffer length]"
        shape = c.rank("cache_indirection", 3, why=why)
        items, beams, _ = shape
        c.needs(items * beams == batch, "cache_indirection", f"{batch} beams in all, {why}", shape)
        if c.has("past_key"):
            c.that(c.has("past_sequence_length"), "cache_indirection", "needs past_sequence_length. Add it")
            c.shaped("cache_indirection", [items, beams, past], why)
    scores = batch, heads, queries, keys
    _check_mask(c, "key_padding_mask", scores)
    _check_attention_bias(c, scores)
    c.stop_if_broken()
    c.bounded(0, "scores", scores)
    states = [(batch, heads, stored, size), (batch, heads, stored, value_size)]
    return [(batch, queries, heads * value_size), *states, scores]


def _cache_shape(c: Check) -> Shape:
    """The shape of the rotary caches."""
    why = "as [positions, half the rotated size]"
    shape = _nonempty_shape(c, "cos_cache", 2, why=why)
    c.shaped("sin_cache", shape, "that of cos_cache")
    return shape


def _head_counts(c: Check) -> tuple[int, int]:
    """Checks GroupQueryAttention's attributes. Returns the numbers of query heads and of key-value heads."""
    _check_settings(c, counts=("num_heads", "kv_num_heads"), flags=("do_rotary", "rotary_interleaved"))
    heads = c.get("num_heads")
    kv_heads = c.get("kv_num_heads")
    c.must(heads % kv_heads == 0, "kv_num_heads", f"divide num_heads, {heads}")
    c.one_of("smooth_softmax", -1, 0, 1)
    c.one_of("qk_output", 0, 1, 2)
    c.at_least("local_window_size", -1)
    if c.has_output(3):
        c.must(c.get("qk_output"), "qk_output", "be 1 or 2 for output_qk")
    else:
        c.must(not c.get("qk_output"), "qk_output", "be 0 without output_qk")
    return heads, kv_heads


def _check_group_rotary(c: Check, batch: int, queries: int, total: int, size: int) -> None:
    if c.get("do_rotary"):
        c.that(c.has("cos_cache"), "cos_cache", "is missing, which do_rotary needs. Add it")
    if c.has("cos_cache"):
        positions, half = _cache_shape(c)
        wanted = f"{total} rows or more, as total_sequence_length says"
        c.needs(positions >= total, "cos_cache", wanted, positions)
        wanted = f"a multiple of 8 columns, up to {size // 2}"
        c.needs(half % 8 == 0 and 2 * half <= size, "cos_cache", wanted, half)
    if c.has("position_ids"):
        why = "as [batch, sequence]"
        length = c.rank("position_ids", 2, why=why)[1]
        c.shaped("position_ids", [batch, max(length, queries)], why)


def group_query_attention(c: Check) -> Shapes:
    heads, kv_heads = _head_counts(c)
    batch, queries, hidden = _nonempty_shape(c, 0, 3, why=_TOKENS)
    apart = _both_given(c, "key", "value")  # if not, they are packed into the query
    size = _head_size(c, 0, hidden, heads if apart else heads + 2 * kv_heads)
    # The documentation sets no limit on head sizes, but the check that all the kernels share does.
    step = 16 if _both_given(c, "cos_cache", "sin_cache") else 8
    c.needs(size % step == 0, 0, f"a head size that is a multiple of {step}", size)
    if apart:
        new = queries if c.rank("key", 3, why=_TOKENS)[1] else 0
        for key in ("key", "value"):
            c.shaped(key, [batch, new, kv_heads * size], "with the batch, sequence and head size of query")
    past = _past_length(c, batch, kv_heads, size)
    lengths = c.shape("seqlens_k")
    wanted = f"the shape [{batch}], one for each item"
    c.needs(lengths in ((batch,), (batch, 1)), "seqlens_k", wanted, lengths)
    total = int(c.number("total_sequence_length"))
    c.must(total >= queries, "total_sequence_length", f"be at least the query's length, {queries}")
    if batch > 1 and queries > 1:  # the documentation has "continuous decoding for batch_size == 1"
        wanted = f"be the query's length, {queries}, as only a batch of 1 takes several tokens after a past"
        c.must(total <= queries, "total_sequence_length", wanted)
    _check_group_rotary(c, batch, queries, total, size)
    c.shaped("head_sink", [heads], "one for each head")
    c.stop_if_broken()
    scores = (batch, heads, queries, total)
    _check_attention_bias(c, scores)
    c.bounded("total_sequence_length", "scores", scores)
    state = (batch, kv_heads, max(past, total), size)
    return [(batch, queries, heads * size), state, state, scores]


def rotary_embedding(c: Check) -> Shapes:
    shape = _nonempty_shape(c, 0, 3, 4, f"{_TOKENS} or [batch, heads, sequence, size]")
    c.at_least("num_heads", 0)
    _check_settings(c, counts=(), flags=("is_packed_batching",))
    heads = c.get("num_heads")
    rotated_size = c.get("rotary_embedding_dim")
    _, half = _cache_shape(c)
    c.must(heads or not rotated_size, "num_heads", "be given with rotary_embedding_dim")
    c.stop_if_broken()
    # The runtime checks only these sizes. Where others do not fit, the reference leaves the result open.
    if rotated_size:
        hidden = shape[1] * shape[3] if len(shape) == 4 else shape[2]
        size = hidden // heads
        c.must(0 < rotated_size <= size, "rotary_embedding_dim", f"be from 0 to {size}")
        c.stop_if_broken()
        if half != size // 2:
            c.shaped("cos_cache", [None, rotated_size // 2], "as [positions, half the rotated size]")
    if not c.is_single("position_ids"):
        c.shaped("position_ids", [shape[0], shape[-2]], "as [batch, sequence], or else a single offset")
    return [shape]
