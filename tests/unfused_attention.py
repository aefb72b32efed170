"""ONNX Runtime's attention operators as the standard operators that they replace, in float64.

Each function takes the inputs and attributes by name. Masks and positions are made token by token.
"""

from itertools import product

import numpy as np

from ovcheck.ir.node import Node
from ovcheck.operators.onnx_reference import evaluate_node


def op(name, *inputs, **attributes):
    feeds = {f"x{at}": np.asarray(item) for at, item in enumerate(inputs)}
    return evaluate_node(Node.make(name, 23, list(feeds), ["y"], attributes), feeds)["y"]


def cut(x, axis, start, end):
    return op("Slice", x, [start], [end], [axis])


def split_heads(x, heads):
    return op("Transpose", op("Reshape", x, [0, 0, heads, -1]), perm=[0, 2, 1, 3])


def join_heads(x):
    return op("Reshape", op("Transpose", x, perm=[0, 2, 1, 3]), [0, 0, -1])


def scores_of(q, k, g):
    products = op("MatMul", q, op("Transpose", k, perm=[0, 1, 3, 2]))
    return op("Mul", products, g.get("scale") or q.shape[-1] ** -0.5)


def added_mask(mask, batch, queries, keys, g):
    added = np.zeros((batch, 1, queries, keys))
    for b, s, t in product(range(batch), range(queries), range(keys)):
        if mask is not None and mask.ndim == 1:
            start = mask[batch + b] if len(mask) == 2 * batch else 0
            added[b, 0, s, t] = 0 if start <= t < mask[b] else -np.inf
        elif mask is not None:
            at = {2: (b, t % mask.shape[1]), 3: (b, s, t), 4: (b, 0, keys - queries + s, t)}[mask.ndim]
            added[b, 0, s, t] = 0 if mask[at] else g["mask_filter_value"]
        if g["unidirectional"] and t > keys - queries + s:
            added[b, 0, s, t] = -np.inf
    return np.where((added == 0).any(axis=-1, keepdims=True), added, np.nan)  # a query that sees no key


def attend(q, k, v, mask, g):
    raw = scores_of(q, k, g)
    scores = op("Add", raw, added_mask(mask, len(q), q.shape[2], k.shape[2], g))
    scores = op("Add", scores, g.get("attention_bias", 0.0))
    return join_heads(op("MatMul", op("Softmax", scores), v)), raw


def after(past, new, g):
    used = g["past_sequence_length"].item() if "past_sequence_length" in g else past.shape[2]
    return op("Concat", cut(past, 2, 0, used), new, axis=2)


def attention(g):
    projected = op("Add", op("MatMul", g["input"], g["weights"]), g.get("bias", 0.0))
    size = g.get("qkv_hidden_sizes", [projected.shape[2] // 3])[0]
    spans = (0, size), (size, 2 * size), (2 * size, projected.shape[2])
    q, k, v = (split_heads(cut(projected, 2, *span), g["num_heads"]) for span in spans)
    if g["do_rotary"]:
        start = g["past"].shape[3] if "past" in g else 0
        positions = start + np.arange(q.shape[2])
        turned = g["rotary_embedding_dim"] or q.shape[3]
        angles = np.outer(np.arange(positions[-1] + 1), 1 / 10000 ** (np.arange(0, turned, 2) / turned))
        caches = {"cos_cache": np.cos(angles), "sin_cache": np.sin(angles)}
        q, k = (rotate(x, positions[None], False, caches) for x in (q, k))
    if "past" in g:
        k, v = (after(op("Gather", g["past"], at), new, g) for at, new in enumerate((k, v)))
    y, _ = attend(q, k, v, g.get("mask_index"), g)
    return [y, op("Concat", k[None], v[None], axis=0)] if k.shape == v.shape else [y]


def multi_head_attention(g):
    tensors, start = [], 0
    for x in (g[name] for name in ("query", "key", "value") if name in g):
        if x.ndim == 5:
            tensors += [op("Reshape", op("Gather", x, at, axis=3), [0, 0, -1]) for at in range(x.shape[3])]
        else:
            tensors.append(x)
    for at, x in enumerate(tensors):
        if x.ndim == 3:
            bias = cut(g["bias"], 0, start, start + x.shape[2]) if "bias" in g else 0.0
            tensors[at], start = split_heads(op("Add", x, bias), g["num_heads"]), start + x.shape[2]
    q, *present = tensors
    if "past_key" in g:
        present = [
            after(g[name], new, g) for name, new in zip(("past_key", "past_value"), present, strict=True)
        ]
    seen = present
    if "cache_indirection" in g:
        table, rows = g["cache_indirection"], np.indices(present[0].shape)[0]
        for item, beam, t in product(*map(range, table.shape[:2]), range(g["past_sequence_length"].item())):
            rows[item * table.shape[1] + beam, :, t] = item * table.shape[1] + table[item, beam, t]
        seen = [op("GatherElements", x, rows) for x in present]
    y, raw = attend(q, *seen, g.get("key_padding_mask"), g)
    return [y, *present, raw]


def rotate(x, positions, interleaved, g):
    cos, sin = (op("Unsqueeze", op("Gather", g[name], positions), [1]) for name in ("cos_cache", "sin_cache"))
    half = cos.shape[-1]
    pairs = [(2 * at, 2 * at + 1) if interleaved else (at, half + at) for at in range(half)]
    a, b = (op("Gather", x, columns, axis=3) for columns in zip(*pairs, strict=True))
    real = op("Sub", op("Mul", a, cos), op("Mul", b, sin))
    imaginary = op("Add", op("Mul", a, sin), op("Mul", b, cos))
    turned = op(
        "Gather", op("Concat", real, imaginary, axis=3), np.argsort(np.transpose(pairs).ravel()), axis=3
    )
    return op("Concat", turned, cut(x, 3, 2 * half, x.shape[3]), axis=3)


def rotary_embedding(g):
    x, positions = g["input"], g["position_ids"]
    if positions.ndim < 2:
        positions = op("Range", positions.item(), positions.item() + x.shape[-2], 1)[None]
    if x.ndim == 4:
        return [rotate(x, positions, g["interleaved"], g)]
    heads = g["num_heads"] or x.shape[2] // (2 * g["cos_cache"].shape[1])
    return [join_heads(rotate(split_heads(x, heads), positions, g["interleaved"], g))]


def group_query_item(b, g):
    """One item of the batch, without its padding."""
    heads, shared, length = g["num_heads"], g["kv_num_heads"], int(g["seqlens_k"].flat[b]) + 1
    packed = op("Concat", *(g[name] for name in ("query", "key", "value") if name in g), axis=2)
    packed = split_heads(cut(cut(packed, 0, b, b + 1), 1, 0, length), heads + 2 * shared)
    spans = (0, heads), (heads, heads + shared), (heads + shared, heads + 2 * shared)
    q, k, v = (cut(packed, 1, *span) for span in spans)
    past = length - q.shape[2]
    if g["do_rotary"]:
        positions = g["position_ids"][b] if "position_ids" in g else np.arange(past, length)
        q, k = (rotate(x, positions[None], g["rotary_interleaved"], g) for x in (q, k))
    if past:
        k, v = (
            op("Concat", g[name][b : b + 1, :, :past], x, axis=2)
            for name, x in (("past_key", k), ("past_value", v))
        )
    groups = [head // (heads // shared) for head in range(heads)]
    scores = scores_of(q, op("Gather", k, groups, axis=1), g)
    if cap := g["softcap"]:
        scores = op("Mul", op("Tanh", op("Div", scores, cap)), cap)
    if (bias := g.get("attention_bias")) is not None:
        scores = op("Add", scores, bias[b % len(bias), :, : q.shape[2], :length])
    window = g["local_window_size"] if g["local_window_size"] > 0 else length
    shown = [[s - window < t <= s for t in range(length)] for s in range(past, length)]
    scores = op("Where", shown, scores, -np.inf)
    sinks = g.get("head_sink", np.full(heads, 0 if g["smooth_softmax"] == 1 else -np.inf, float))
    sinks = op("Expand", sinks[:, None, None], [*scores.shape[:3], 1])
    weights = cut(op("Softmax", op("Concat", scores, sinks, axis=3)), 3, 0, length)
    y = join_heads(op("MatMul", weights, op("Gather", v, groups, axis=1)))
    return y, k, v, scores if g["qk_output"] == 1 else weights


def padded(x, shape):
    """With NaN where the graph has no result."""
    return np.pad(
        x, [(0, full - own) for own, full in zip(x.shape, shape, strict=True)], constant_values=np.nan
    )


def group_query_attention(g):
    results = zip(*(group_query_item(b, g) for b in range(len(g["query"]))), strict=True)
    return [
        np.concatenate([padded(x, np.max([x.shape for x in items], axis=0)) for x in items])
        for items in results
    ]


UNFUSED = {
    "com.microsoft.Attention": attention,
    "com.microsoft.MultiHeadAttention": multi_head_attention,
    "com.microsoft.GroupQueryAttention": group_query_attention,
    "com.microsoft.RotaryEmbedding": rotary_embedding,
}
