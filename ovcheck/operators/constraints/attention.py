"""Attention, and rotary position embeddings."""

from ovcheck.operators.constraints.check import OUTPUTS, Check, Shape, Shapes, fits

_LAYOUTS = "as [batch, sequence, hidden] or [batch, heads, sequence, size]"


def _by_head(c: Check, position: int, key: str) -> Shape:
    """As (batch, heads, sequence, size). `key` gives the number of heads."""
    shape, heads, name = c.rank(position, 3, 4, _LAYOUTS), c.get(key), c.name(position)
    if len(shape) == 4:
        return shape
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
    (_, shared, keys, _), value_size = _by_head(c, 1, "kv_num_heads"), _by_head(c, 2, "kv_num_heads")[3]

    def laid_out(heads: int, length: int, size: int) -> Shape:
        return (batch, heads, length, size) if rank == 4 else (batch, length, heads * size)

    for key, count in (("q_num_heads", heads), ("kv_num_heads", shared)):
        c.must(c.get(key, count) == count, key, f"be {count}, as in the input's shape")
    c.needs(shared and heads % shared == 0, 1, f"a number of heads that divides Q's {heads}", shared)
    c.shaped(1, laid_out(shared, keys, size), "with the batch and head size of Q")
    c.shaped(2, laid_out(shared, keys, value_size), "with the batch, heads and sequence of K")
    total = keys + _past_length(c, (batch, shared), size, value_size)
    scores = (batch, heads, queries, total)
    mask = c.shape("attn_mask") if c.has("attn_mask") else ()
    if not (mask and mask[-1] < total and c.opset >= 24 and fits(mask[:-1], scores[:-1])):
        c.broadcasts_to("attn_mask", scores, "the scores' [batch, heads, queries, keys]")
    c.shaped("nonpad_kv_seqlen", [batch], "one for each item of the batch")
    c.stop_if_broken()
    c.bounded(0, "scores", scores)
    present = [(batch, shared, total, size), (batch, shared, total, value_size)]
    return [laid_out(heads, queries, value_size), *present, scores]


def _past_length(c: Check, leading: Shape, size: int, value_size: int) -> int:
    for key, other in (("past_key", "past_value"), ("past_value", "past_key")):
        c.that(c.has(other) or not c.has(key), key, f"needs {other} too. Add it")
    present = [bool(name) for name in (*c.call.node.outputs, "", "")[1:3]]
    c.that(present[0] == present[1], OUTPUTS, "need both present_key and present_value, or neither")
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
    turned = c.get("rotary_embedding_dim")
    c.needs(size % 2 == 0, 0, "an even head size", size)
    c.must(0 <= turned <= size and turned % 2 == 0, "rotary_embedding_dim", f"be even, from 0 to {size}")
    c.stop_if_broken()
    c.shaped("position_ids", [batch, length], "as [batch, sequence]")
    leading, why = ([None], "positions") if c.has("position_ids") else ([batch, length], "batch, sequence")
    wanted = [*leading, (turned or size) // 2]
    why = f"as [{why}, half the rotated size]"
    c.shaped("sin_cache", c.shape("cos_cache") if c.shaped("cos_cache", wanted, why) else wanted, why)
    return [c.shape(0)]
