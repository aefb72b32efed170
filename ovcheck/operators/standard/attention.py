"""Scaled dot-product attention, and rotary position embeddings."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ovcheck.ir.schemas import numpy_type
from ovcheck.numerics.slices import Index, part
from ovcheck.numerics.sources import Listed
from ovcheck.operators import (
    Array,
    Call,
    Operator,
    Spec,
    Truth,
    dtypes,
    exactly,
)
from ovcheck.operators.constraints import attention as constraints
from ovcheck.operators.math.attention import (
    STEPWISE_BUDGET,
    Operand,
    Scoring,
    attended,
    by_head,
    by_queries,
    joined_heads,
)
from ovcheck.operators.math.index_range import outside
from ovcheck.operators.math.rotary import rotated
from ovcheck.operators.math.sums import SUM_BUDGET
from ovcheck.operators.onnx_reference import unspecified
from ovcheck.operators.operator import Convention
from ovcheck.operators.probe import Probe, ProbeContext, ints
from ovcheck.operators.probes.layouts import (
    hazard_of,
    is_main_or_new_opset,
    is_main_variant,
    settings_to_probe,
)
from ovcheck.operators.probes.real_sizes import HEAD, REAL_SIZE, TOKENS

_CHANGED_TEXT = Convention(
    "mask-before-cap",
    "the spec was changed with no new opset: as released, it added the mask before the cap, "
    "and had no result for a row that the mask hides wholly",
)
_TOP_LEFT = Convention(
    "top-left-causal-mask",
    "the spec was changed with no new opset: as released, it did not shift a causal mask by nonpad_kv_seqlen",
    keeps_ids=True,
)


def _with_past(call: Call, position: int, name: str) -> Array:
    """The keys or values at that position, by head, after those of the past input `name`."""
    new = by_head(call.wide(position), call.get("kv_num_heads"))
    past = call.get(name)
    return new if past is None else np.concatenate([past, new], axis=2)


def _bias(call: Call, queries: int, keys: int, at: Index, top_left: bool) -> Array:
    """What is added to one slice of the scores: -inf hides a key. `top_left` aligns the causal mask."""
    mask = dict(zip(call.node.formal_inputs, call.inputs, strict=False)).get("attn_mask")
    bias = np.zeros(keys) if mask is None else dtypes.widen(part(mask, at))
    if bias.dtype == dtypes.BOOL:
        bias = np.where(bias, 0, -np.inf)
    if call.node.opset >= 24:
        widths = [(0, 0)] * (bias.ndim - 1) + [(0, keys - bias.shape[-1])]
        bias = np.pad(bias.astype(call.x.dtype), widths, constant_values=-np.inf)
    key = np.arange(keys)
    visible = np.ones((), bool)
    offset = keys - by_head(call.raw(1), call.get("kv_num_heads")).shape[2]  # the past keys
    if (valid := call.get("nonpad_kv_seqlen")) is not None:
        valid = part(valid.reshape(-1, 1, 1, 1), at)
        offset = 0 if top_left else valid - queries
        visible = key < valid
    ahead = key - (part(np.arange(queries)[:, None], at) + offset)
    right = 0 if call.get("is_causal") else call.get("right_window_size", -1)
    left = call.get("left_window_size", -1)
    if right >= 0:
        visible = visible & (ahead <= right)
    if left >= 0:
        visible = visible & (ahead >= -left)
    return np.where(visible, bias, -np.inf)


def _attention(call: Call, *, as_released: bool = False, top_left: bool = False) -> list[Truth]:
    if (mask := call.get("attn_mask")) is not None and dtypes.is_integer(mask.dtype):
        return unspecified(call, "the schema admits an integer mask, and the spec gives it no meaning")
    q = by_head(call.x, call.get("q_num_heads"))
    keys, values = _with_past(call, 1, "past_key"), _with_past(call, 2, "past_value")
    # The spec's function body rounds every step to the input's type, or to the softmax's.
    eps = dtypes.float_info(call.dtype).eps
    if precision := call.get("softmax_precision"):
        eps = max(eps, dtypes.float_info(numpy_type(precision)).eps)
    scale = call.get("scale", 1 / np.sqrt(q.dtype.type(q.shape[-1])))
    how = Scoring(call.dtype, scale, eps, call.get("softcap"), stepwise=True, as_released=as_released)
    wants_scores = len(call.node.outputs) > 3
    stage = call.get("qk_matmul_output_mode") if wants_scores else None

    def of_slice(at: Index, rows: Operand, k: Operand, v: Operand) -> list[Truth]:
        return attended(rows, k, v, _bias(call, q.shape[2], keys.shape[2], at, top_left), how, stage)

    y, *scores = by_queries(Operand(q), Operand(keys), Operand(values), of_slice)
    present = exactly(keys, call.raw(1).dtype), exactly(values, call.raw(2).dtype)
    return [y.map(joined_heads) if call.x.ndim == 3 else y, *present, *scores]


def _attention_readings(call: Call) -> Iterator[tuple[Convention, list[Truth]]]:
    """The truths by the text with which opsets 23 and 24 were released."""
    hides = call.get("attn_mask") is not None or call.get("is_causal")
    if hides and call.node.opset < 25:
        yield _CHANGED_TEXT, _attention(call, as_released=True)
    if call.node.opset == 24 and call.get("is_causal") and call.get("nonpad_kv_seqlen") is not None:
        yield _TOP_LEFT, _attention(call, as_released=True, top_left=True)


def _rotary(call: Call) -> Truth | list[Truth]:
    x = by_head(call.x, call.get("num_heads"))
    positions = call.get("position_ids")
    cos, sin = call.wide(1), call.wide(2)
    if positions is not None:
        if which := outside(positions, 0, len(cos) - 1, "id"):
            return unspecified(call, f"the spec gives no result for a position id outside the cache: {which}")
        cos = cos[positions]
        sin = sin[positions]
    truth = rotated(x, cos, sin, call.dtype, interleaved=call.get("interleaved"))
    return truth.map(joined_heads) if call.x.ndim == 3 else truth


def _attention_probes(context: ProbeContext) -> Iterator[Probe]:
    yield from _small_attention_probes(context)
    if context.main_opset or (context.main_dtype and is_main_or_new_opset(context)):
        yield from _decoding_probes(context)


def _decoding_probes(context: ProbeContext) -> Iterator[Probe]:
    """A prompt at a real model's size, and then the steps that have one query each."""

    def probe(
        hazard: str, queries: int, keys: int, past: int, kv_heads: int, size: int, **attributes: Any
    ) -> Probe:
        shapes = {"Q": (8, queries), "K": (kv_heads, keys), "V": (kv_heads, keys)}
        if past:
            shapes["past_key"] = shapes["past_value"] = (kv_heads, past)
        batch = 1 if size == HEAD else 2
        inputs = {name: context.normal(batch, *shape, size) for name, shape in shapes.items()}
        if "q_num_heads" in attributes:
            inputs |= {name: joined_heads(inputs[name]) for name in "QKV"}
        features = {
            "past": past,
            "is_causal=1": attributes["is_causal"],
            "grouped-heads": kv_heads < 8,
            "packed-heads": "q_num_heads" in attributes,
            "not-square": attributes["is_causal"] and queries != keys,
        }
        present = [name for name, has in features.items() if has]
        return Probe(",".join([hazard, *present]), inputs, attributes, outputs=3 if past else 1)

    if is_main_variant(context):
        yield probe(REAL_SIZE, queries=19, keys=19, past=0, kv_heads=8, size=HEAD, is_causal=1)
    if context.main_opset and context.dtype in (dtypes.FLOAT32, dtypes.FLOAT16):
        yield probe(f"one-query,{REAL_SIZE}", queries=1, keys=1, past=35, kv_heads=2, size=HEAD, is_causal=1)
    if not context.main_dtype:
        return
    key_heads = (8, 2) if context.main_opset else (2,)
    for causal, kv_heads in product((0, 1), key_heads):
        yield probe("one-query", queries=1, keys=1, past=5, kv_heads=kv_heads, size=4, is_causal=causal)
    for causal in (0, 1):
        yield probe("one-query", queries=1, keys=5, past=0, kv_heads=8, size=4, is_causal=causal)
    if not context.main_opset:
        return
    yield probe(
        "one-query", queries=1, keys=1, past=5, kv_heads=2, size=4, is_causal=1, q_num_heads=8, kv_num_heads=2
    )
    step = probe("one-query,boolean-mask", queries=1, keys=1, past=5, kv_heads=8, size=4, is_causal=0)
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
            q, k, v = (np.stack([joined_heads(point) for point in tensor]) for tensor in (q, k, v))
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
    if not (context.main_dtype and is_main_or_new_opset(context)):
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
        hazard = f"qk_matmul_output_mode={mode}"
        outputs = ["Y", "qk_matmul_output"]
        yield masked(hazard, context.gaussian(4, 4), outputs=outputs, qk_matmul_output_mode=mode)


def _rotary_probes(context: ProbeContext) -> Iterator[Probe]:
    settings: list[dict[str, Any]] = [{}, {"interleaved": 1}, {"rotary_embedding_dim": 4}, {"num_heads": 3}]
    settings += [{"rotary_embedding_dim": 4, "interleaved": 1, "num_heads": 3}]
    for attributes in settings_to_probe(context, settings):
        x = context.normal(3, 3, 54) if "num_heads" in attributes else context.normal(3, 3, 3, 18)
        angles = context.uniform(-3, 3, 5, attributes.get("rotary_embedding_dim", 18) // 2)
        positions = context.uniform(0, 5, 3, 3).astype(np.int64)
        cos, sin = context.cast(np.cos(angles)), context.cast(np.sin(angles))
        yield Probe(hazard_of(attributes), [x, cos, sin, positions], attributes)
        if context.main_dtype:
            by_position = [x, cos[positions], sin[positions]]
            yield Probe(f"{hazard_of(attributes)},no-positions", by_position, attributes)
    if not is_main_variant(context):
        return
    for length, hazard in ((TOKENS, REAL_SIZE), (1, f"one-query,{REAL_SIZE}")):
        angles = np.arange(128)[:, None] * 1e4 ** -np.linspace(0, 1, HEAD // 2)
        caches = context.cast(np.cos(angles)), context.cast(np.sin(angles))
        positions = ints([0], [100]) + np.arange(length)
        yield Probe(
            hazard, [context.normal(2, 8, length, HEAD), *caches, positions], constant={1: True, 2: True}
        )


OPERATORS = (
    Operator(
        "Attention",
        _attention,
        STEPWISE_BUDGET,
        _attention_probes,
        spec=Spec(constraints=constraints.attention, readings=_attention_readings),
    ),
    Operator(
        "RotaryEmbedding", _rotary, SUM_BUDGET, _rotary_probes, spec=Spec(constraints=constraints.rotary)
    ),
)
