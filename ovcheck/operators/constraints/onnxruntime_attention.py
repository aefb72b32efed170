"""ONNX Runtime's own attention operators, and its rotary position embedding."""

from ovcheck.operators.constraints.check import OUTPUTS, Check, Key, Shape, Shapes

_TOKENS = "as [batch, sequence, hidden]"
_STATE = "as [batch, heads, past sequence, size]"


def _settings(c: Check, counts: tuple[str, ...], flags: tuple[str, ...]) -> None:
    for key in counts:
        c.at_least(key, 1)
    for key in flags:
        c.one_of(key, 0, 1)
    c.stop_if_broken()


def _filled(c: Check, key: Key, rank: int, most: int | None = None, why: str = "") -> Shape:
    shape = c.rank(key, rank, most, why)
    c.needs(all(shape), key, "no dimension of 0", shape)
    c.stop_if_broken()
    return shape


def _head_size(c: Check, key: Key, hidden: int, heads: int) -> int:
    c.needs(hidden > 0 and hidden % heads == 0, key, f"a hidden size that {heads} heads divide", hidden)
    c.stop_if_broken()
    return hidden // heads


def _together(c: Check, first: str, second: str) -> bool:
    for key, other in ((first, second), (second, first)):
        c.that(c.has(other) or not c.has(key), key, f"needs {other} too. Add it")
    c.stop_if_broken()
    return c.has(first)


def _past_length(c: Check, batch: int, heads: int, size: int) -> int:
    if not _together(c, "past_key", "past_value"):
        return 0
    length = c.rank("past_key", 4, why=_STATE)[2]
    for key in ("past_key", "past_value"):
        c.shaped(key, [batch, heads, length, size], _STATE)
    return length


def _attention_bias(c: Check, scores: Shape) -> None:
    if c.has("attention_bias"):
        why = "as [batch or 1, heads or 1, queries, keys]"
        shape = c.rank("attention_bias", 4, why=why)
        leading = [1 if own == 1 else full for own, full in zip(shape, scores[:2], strict=False)]
        c.shaped("attention_bias", [*leading, *scores[2:]], why)


def _mask(c: Check, key: str, scores: Shape, *further: Shape) -> None:
    batch, _, queries, keys = scores
    shapes = dict.fromkeys([(batch,), (3 * batch + 2,), (batch, keys), (batch, queries, keys), *further])
    if c.has(key):
        wanted = f"one of the shapes {', '.join(str(list(shape)) for shape in sorted(shapes, key=len))}"
        c.needs(c.shape(key) in shapes, key, wanted, c.shape(key))


def _used_past(c: Check) -> int:
    """Of a buffer that past and present share."""
    length = int(c.number("past_sequence_length"))
    c.at_least("past_sequence_length", 0)
    return length


def attention(c: Check) -> Shapes:
    _settings(c, ("num_heads",), ("unidirectional", "do_rotary", "past_present_share_buffer"))
    (batch, queries, hidden), heads = _filled(c, 0, 3, why=_TOKENS), c.get("num_heads")
    columns = c.rank("weights", 2, why="as [hidden, the hidden sizes of Q, K and V together]")[1]
    c.shaped("weights", [hidden, columns], "with a row for each of the input's hidden values")
    c.shaped("bias", [columns], "one for each column of weights")
    sizes = c.get("qkv_hidden_sizes", [columns // 3] * 3)
    if c.has("qkv_hidden_sizes"):
        holds = len(sizes) == 3 and sizes[0] == sizes[1] and sum(sizes) == columns
        c.must(holds, "qkv_hidden_sizes", f"hold three sizes that add up to {columns}, the first two equal")
    else:
        c.needs(columns % 3 == 0, "weights", "a number of columns that 3 divides", columns)
    c.stop_if_broken()
    size, value_size = (_head_size(c, "weights", own, heads) for own in sizes[1:])
    past, has_present = 0, any(c.call.node.outputs[1:])
    if has_present:
        c.must(size == value_size, "qkv_hidden_sizes", "hold equal sizes if there is a present")
    if c.has("past"):
        why = "as [2, batch, heads, past sequence, size]"
        past = c.rank("past", 5, why=why)[3]
        c.shaped("past", [2, batch, heads, past, size], why)
        c.that(has_present, OUTPUTS, "need present, as there is a past. Add it")
        c.that(not c.has("attention_bias"), "attention_bias", "cannot be used with past. Remove one")
    stored = keys = past + queries
    if c.get("past_present_share_buffer"):
        for key in ("past", "past_sequence_length"):
            c.that(c.has(key), key, "is missing, which past_present_share_buffer needs. Add it")
        c.stop_if_broken()
        stored, keys = past, _used_past(c) + queries
    scores = batch, heads, queries, keys
    side = max(keys, *c.shape("mask_index")[-1:], 0) if c.has("mask_index") else keys
    _mask(c, "mask_index", scores, (2 * batch,), (batch, 1), (1, 1), (batch, 1, side, side))
    if c.has("mask_index") and len(c.shape("mask_index")) == 4:
        c.must(not c.get("unidirectional"), "unidirectional", "be 0 with a mask_index of rank 4")
    _attention_bias(c, scores)
    c.stop_if_broken()
    c.bounded(0, "scores", scores)
    return [(batch, queries, heads * value_size), (2, batch, heads, stored, size)]


def _operands(c: Check, heads: int) -> tuple[int, int, int, int, int]:
    """The batch, the numbers of queries and of new keys, and the head sizes of K and V."""
    packed = "as [batch, sequence, heads, {}, size]"
    if not c.has("key"):
        c.that(not c.has("value"), "value", "needs key too. Add it")
        batch, queries, *_, size = _filled(c, 0, 5, why=f"{packed.format(3)} where there is no key")
        c.shaped(0, [batch, queries, heads, 3, size], packed.format(3))
        return batch, queries, queries, size, size
    batch, queries, hidden = _filled(c, 0, 3, why=_TOKENS)
    size = _head_size(c, 0, hidden, heads)
    if not c.has("value"):
        keys = _filled(c, "key", 5, why=f"{packed.format(2)} where there is no value")[1]
        c.shaped("key", [batch, keys, heads, 2, size], packed.format(2))
        return batch, queries, keys, size, size
    key = _filled(c, "key", 3, 4, f"{_TOKENS} or [batch, heads, sequence, size]")
    value, keys = _filled(c, "value", len(key), why="that of key"), key[-2]
    leading = [batch, keys] if len(key) == 3 else [batch, heads, keys]
    c.shaped("key", [*leading, hidden if len(key) == 3 else size], "with the batch and heads of query")
    c.shaped("value", [*leading, None], "with the batch and sequence of key")
    if len(key) == 3:
        return batch, queries, keys, size, _head_size(c, "value", value[2], heads)
    c.that(not c.has("past_key"), "past_key", "cannot be used with a key of rank 4. Remove it")
    return batch, queries, keys, size, value[3]


def multi_head_attention(c: Check) -> Shapes:
    _settings(c, ("num_heads",), ("unidirectional",))
    heads = c.get("num_heads")
    batch, queries, new, size, value_size = _operands(c, heads)
    c.shaped("bias", [heads * (2 * size + value_size)], "one for each hidden value of Q, K and V")
    past = _past_length(c, batch, heads, size)
    stored = keys = past + new
    if c.has("past_key"):
        c.needs(size == value_size, "value", f"the head size {size}, as there is a past", value_size)
        if c.has("past_sequence_length"):
            stored, keys = past, _used_past(c) + new
        present = [bool(name) for name in (*c.call.node.outputs, "", "")[1:3]]
        c.that(present[0] == present[1], OUTPUTS, "need both present_key and present_value, or neither")
    if c.has("cache_indirection"):
        why = "as [batch / beams, beams, buffer length]"
        items, beams, _ = shape = c.rank("cache_indirection", 3, why=why)
        c.needs(items * beams == batch, "cache_indirection", f"{batch} beams in all, {why}", shape)
        if c.has("past_key"):
            c.that(c.has("past_sequence_length"), "cache_indirection", "needs past_sequence_length. Add it")
            c.shaped("cache_indirection", [items, beams, past], why)
    scores = batch, heads, queries, keys
    _mask(c, "key_padding_mask", scores)
    _attention_bias(c, scores)
    c.stop_if_broken()
    c.bounded(0, "scores", scores)
    states = [(batch, heads, stored, own) for own in (size, value_size)]
    return [(batch, queries, heads * value_size), *states, scores]


def _caches(c: Check) -> Shape:
    why = "as [positions, half the rotated size]"
    shape = _filled(c, "cos_cache", 2, why=why)
    c.shaped("sin_cache", shape, "that of cos_cache")
    return shape


def group_query_attention(c: Check) -> Shapes:
    """Its documentation sets no limit on head sizes, but the check that all its kernels share does."""
    _settings(c, ("num_heads", "kv_num_heads"), ("do_rotary", "rotary_interleaved"))
    heads, shared = c.get("num_heads"), c.get("kv_num_heads")
    c.must(heads % shared == 0, "kv_num_heads", f"divide num_heads, {heads}")
    c.one_of("smooth_softmax", -1, 0, 1)
    c.one_of("qk_output", 0, 1, 2)
    c.at_least("local_window_size", -1)
    has_scores = any(c.call.node.outputs[3:])
    c.must(
        bool(c.get("qk_output")) == has_scores,
        "qk_output",
        f"be {'1 or 2 for' if has_scores else '0 without'} output_qk",
    )
    batch, queries, hidden = _filled(c, 0, 3, why=_TOKENS)
    apart = _together(c, "key", "value")
    size = _head_size(c, 0, hidden, heads if apart else heads + 2 * shared)
    step = 16 if _together(c, "cos_cache", "sin_cache") else 8
    c.needs(size % step == 0, 0, f"a head size that is a multiple of {step}", size)
    if apart:
        new = queries if c.rank("key", 3, why=_TOKENS)[1] else 0
        for key in ("key", "value"):
            c.shaped(key, [batch, new, shared * size], "with the batch, sequence and head size of query")
    past = _past_length(c, batch, shared, size)
    lengths = c.shape("seqlens_k")
    c.needs(
        lengths in ((batch,), (batch, 1)), "seqlens_k", f"the shape [{batch}], one for each item", lengths
    )
    total = int(c.number("total_sequence_length"))
    c.must(total >= queries, "total_sequence_length", f"be at least the query's length, {queries}")
    c.that(
        c.has("cos_cache") or not c.get("do_rotary"), "cos_cache", "is missing, which do_rotary needs. Add it"
    )
    if c.has("cos_cache"):
        positions, half = _caches(c)
        c.needs(
            positions >= total, "cos_cache", f"{total} rows or more, as total_sequence_length says", positions
        )
        c.needs(
            half % 8 == 0 and 2 * half <= size,
            "cos_cache",
            f"a multiple of 8 columns, up to {size // 2}",
            half,
        )
    if c.has("position_ids"):
        why = "as [batch, sequence]"
        c.shaped("position_ids", [batch, max(c.rank("position_ids", 2, why=why)[1], queries)], why)
    c.shaped("head_sink", [heads], "one for each head")
    scores, state = (batch, heads, queries, total), (batch, shared, max(past, total), size)
    c.stop_if_broken()
    _attention_bias(c, scores)
    c.bounded("total_sequence_length", "scores", scores)
    return [(batch, queries, heads * size), state, state, scores]


def rotary_embedding(c: Check) -> Shapes:
    shape = _filled(c, 0, 3, 4, f"{_TOKENS} or [batch, heads, sequence, size]")
    c.at_least("num_heads", 0)
    _settings(c, (), ("is_packed_batching",))
    heads, turned, half = c.get("num_heads"), c.get("rotary_embedding_dim"), _caches(c)[1]
    c.must(heads or not turned, "num_heads", "be given with rotary_embedding_dim")
    c.stop_if_broken()
    if turned:  # the runtime takes any other sizes that do not fit, so the reference leaves those open
        size = shape[-1] * (shape[1] if len(shape) == 4 else 1) // heads
        c.must(0 < turned <= size, "rotary_embedding_dim", f"be from 0 to {size}")
        c.stop_if_broken()
        if half != size // 2:
            c.shaped("cos_cache", [None, turned // 2], "as [positions, half the rotated size]")
    if not c.is_single("position_ids"):
        c.shaped("position_ids", [shape[0], shape[-2]], "as [batch, sequence], or else a single offset")
    return [shape]
