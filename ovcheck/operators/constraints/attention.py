"""Attention, and rotary position embeddings."""

from collections.abc import Sequence

from ovcheck.operators.constraints.check import OUTPUTS, Check, Shape, Shapes, fits

_LAYOUTS = "as [batch, sequence, hidden] or [batch, heads, sequence, size]"


def _by_head(c: Check, position: int, key: str) -> Shape:
    """An input's shape as (batch, heads, sequence, size). The attribute `key` gives the number of heads."""
    shape = c.rank(position, 3, 4, _LAYOUTS)
    if len(shape) == 4:
        return shape
    heads = c.get(key)
    name = c.name(position)
    if c.that(heads is not None, key, f"is missing, which {name} of rank 3 needs. Add it"):
        c.must(heads > 0 and shape[2] % heads == 0, key, f"divide the hidden size of {name}, {shape[2]}")
    c.stop_if_broken()
    return shape[0], heads, shape[1], shape[2] // heads


def attention(c: Check) -> Shapes:
    c.one_of("qk_matmul_output_mode", 0, 1, 2, 3)
    c.at_least("left_window_size", -1)
    c.at_least("right_window_size", -1)
    batch, heads, queries, size = _by_head(c, 0, "q_num_heads")
    rank = len(c.shape(0))
    for position in (1, 2):
        c.rank(position, rank, why="that of Q")
    _, kv_heads, keys, _ = _by_head(c, 1, "kv_num_heads")
    _, _, _, value_size = _by_head(c, 2, "kv_num_heads")

    def laid_out(heads: int, length: int, size: int) -> Shape:
        return (batch, heads, length, size) if rank == 4 else (batch, length, heads * size)

    for key, count in (("q_num_heads", heads), ("kv_num_heads", kv_heads)):
        c.must(c.get(key, count) == count, key, f"be {count}, as in the input's shape")
    c.needs(kv_heads and heads % kv_heads == 0, 1, f"a number of heads that divides Q's {heads}", kv_heads)
    c.shaped(1, laid_out(kv_heads, keys, size), "with the batch and head size of Q")
    c.shaped(2, laid_out(kv_heads, keys, value_size), "with the batch, heads and sequence of K")
    total = keys + _past_length(c, (batch, kv_heads), size, value_size)
    scores = (batch, heads, queries, total)
    if not _is_short_mask(c, scores):
        c.broadcasts_to("attn_mask", scores, "the scores' [batch, heads, queries, keys]")
    c.shaped("nonpad_kv_seqlen", [batch], "one for each item of the batch")
    c.stop_if_broken()
    c.bounded(0, "scores", scores)
    present = [(batch, kv_heads, total, size), (batch, kv_heads, total, value_size)]
    return [laid_out(heads, queries, value_size), *present, scores]


def _is_short_mask(c: Check, scores: Shape) -> bool:
    """Whether the mask covers only the first keys, as it may from opset 24."""
    if c.opset < 24 or not c.has("attn_mask"):
        return False
    mask = c.shape("attn_mask")
    return len(mask) > 0 and mask[-1] < scores[-1] and fits(mask[:-1], scores[:-1])


def both_presents_or_neither(c: Check) -> None:
    c.that(c.has_output(1) == c.has_output(2), OUTPUTS, "need both present_key and present_value, or neither")


def _past_length(c: Check, leading: Shape, size: int, value_size: int) -> int:
    """Checks past_key and past_value, and returns the length of their sequence, or 0 without them."""
    c.both_or_neither("past_key", "past_value")
    both_presents_or_neither(c)
    if not c.has("past_key"):
        return 0
    c.that(not c.has("nonpad_kv_seqlen"), "nonpad_kv_seqlen", "cannot be used with past_key. Remove one")
    why = "as [batch, heads, past sequence, size]"
    length = c.rank("past_key", 4, why=why)[2]
    c.shaped("past_key", [*leading, length, size], why)
    c.shaped("past_value", [*leading, length, value_size], why)
    return length


def rotary(c: Check) -> Shapes:
    batch, _, length, size = _by_head(c, 0, "num_heads")
    rotated_size = c.get("rotary_embedding_dim")
    c.needs(size % 2 == 0, 0, "an even head size", size)
    c.must(
        0 <= rotated_size <= size and rotated_size % 2 == 0,
        "rotary_embedding_dim",
        f"be even, from 0 to {size}",
    )
    c.stop_if_broken()
    c.shaped("position_ids", [batch, length], "as [batch, sequence]")
    half = (rotated_size or size) // 2
    wanted: Sequence[int | None]
    if c.has("position_ids"):
        wanted = [None, half]
        why = "as [positions, half the rotated size]"
    else:
        wanted = [batch, length, half]
        why = "as [batch, sequence, half the rotated size]"
    if c.shaped("cos_cache", wanted, why):
        wanted = c.shape("cos_cache")
    c.shaped("sin_cache", wanted, why)
    return [c.shape(0)]
