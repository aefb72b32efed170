"""The references of ONNX Runtime's Attention, QAttention and MultiHeadAttention."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ovcheck.numerics.slices import Index, part
from ovcheck.numerics.ulp import ulp
from ovcheck.operators import Array, Call, Truth, dtypes
from ovcheck.operators.math.attention import Operand, by_head
from ovcheck.operators.math.index_range import outside
from ovcheck.operators.math.quantizing import EPS, real, single
from ovcheck.operators.math.rotary import rotated
from ovcheck.operators.math.sums import summed
from ovcheck.operators.math.terms import of_matmul
from ovcheck.operators.math.weights import dequantized_product
from ovcheck.operators.onnxruntime.attention_steps import (
    HIDING,
    Unspecified,
    appended,
    attend,
    combined,
    computed,
    present,
)
from ovcheck.operators.onnxruntime.steps import optional_input
from ovcheck.operators.operator import Convention, NoReference


class Reading(NamedTuple):
    """How a reading of the documentation differs from the one that judges."""

    other_filter: bool = False  # a mask of lengths adds mask_filter_value, and one of 0 and 1 hides wholly
    top_left: bool = False  # the first query sees the first new key, and not the last query the last key
    no_past: bool = False


_PLAIN = Reading()
_ROTARY_BASE = 10000.0  # as the CUDA kernel has it
_ANGLE_ULPS = 8  # of float32: a power with a rounded exponent, a division, and a sine or cosine


def _mask(call: Call) -> Array | None:
    mask: Array | None = call.get("mask_index", call.get("key_padding_mask"))
    return mask


def _shown(mask: Array, batch: int, queries: int, keys: int) -> Array:
    """The keys that each query sees, as booleans that broadcast to the scores."""
    if mask.ndim > 1:
        if which := outside(mask, 0, 1, "value"):
            raise Unspecified(f"the documentation gives a mask only the values 0 and 1: {which}")
        if mask.ndim == 4:
            return np.asarray(mask[:, :, keys - queries : keys, :keys] > 0)
        return np.asarray(np.expand_dims(mask, (1, 2) if mask.ndim == 2 else 1) > 0)
    ends = mask[:batch]
    starts = mask[batch:] if len(mask) == 2 * batch else np.zeros(batch, int)
    # After the lengths, a mask of 3 * batch + 2 says where each item's queries and keys start.
    if (
        len(mask) > 2 * batch
        and (mask[batch:] != np.outer([queries, keys], np.arange(batch + 1)).ravel()).any()
    ):
        raise NoReference("there is no reference for a mask whose sequences start at uneven places")
    if which := outside(np.stack([ends, starts]), 0, keys, "position"):
        raise Unspecified(f"the documentation gives no result for a mask that passes the keys: {which}")
    key = np.arange(keys)
    return np.asarray((key >= starts[:, None]) & (key < ends[:, None]))[:, None, None]


def _attend(call: Call, operands: Sequence[Operand], new_keys: int, reading: Reading) -> list[Truth]:
    """The output, and the scores if they are asked for, from Q, K and V under the call's masks."""
    batch, _, queries, _ = operands[0].value.shape
    keys = operands[1].value.shape[2]
    mask = _mask(call)
    added = optional_input(call, "attention_bias")
    shown = np.ones((), bool) if mask is None else _shown(mask, batch, queries, keys)
    # Whether the mask adds mask_filter_value to a key's score. If not, it hides the key wholly.
    filtered = mask is not None and (mask.ndim > 1) != reading.other_filter
    last = np.arange(queries)[:, None] + keys - (new_keys if reading.top_left else queries)

    def bias_at(at: Index) -> Array:
        unmasked = part(shown, at)
        causal = np.ones(keys, bool)
        if call.get("unidirectional"):
            causal = np.arange(keys) <= part(last, at)
        # Kernels differ on a query that sees no key, whatever the filter is.
        causal = causal & (unmasked & causal).any(axis=-1, keepdims=True)
        bias = np.where(unmasked, 0, call.get("mask_filter_value") if filtered else -np.inf)
        return np.where(causal, bias if added is None else bias + dtypes.widen(part(added, at)), -np.inf)

    wants_scores = len(call.node.outputs) > 3
    y, *scores = attend(call, operands, bias_at, stage=0 if wants_scores else None)
    if scores:
        plain = (
            shown
            & (added is None or added == 0)
            & ((np.arange(keys) <= last) | (not call.get("unidirectional")))
        )
        why = "the documentation does not say whether qk includes the masks and the attention bias"
        scores[0] = scores[0].undefined_where(np.asarray(~plain), why)
    return [y, *scores]


def _past_length(call: Call, buffer: Array, new: int) -> int:
    """How many tokens a shared buffer holds already. Raises Unspecified if the new ones do not fit."""
    length: Array = call.get("past_sequence_length")
    if which := outside(length, 0, buffer.shape[-2] - new, "past_sequence_length"):
        raise Unspecified(f"the documentation gives no result for tokens that do not fit the buffer: {which}")
    return int(length.item())


def _without_margin(sums: Truth, bias: Array) -> Truth:
    """The sums with only half a ULP for each addition, because the softmax magnifies errors of Q and K."""
    size = np.fmax(np.abs(sums.value), np.abs(sums.value - bias))  # a sum may be stored before its bias too
    stored = 2 * ulp(size, sums.dtype) if dtypes.is_narrow(sums.dtype) else 0
    ulps = np.minimum(sums.ulps, sums.ulps / 4 + 8)
    return replace(sums, dtype=dtypes.FLOAT32, ulps=ulps, slack=sums.slack + stored)


def _projected(call: Call, bias: Array) -> Truth:
    """Q, K and V side by side, from an input and weights that may be quantized."""
    if call.get("input_scale") is not None:
        steps = real(call, 0) - single(call.get("input_zero_point", np.zeros(())))
        weight_steps = real(call, 1) - call.get("weight_zero_point", 0)
        scale = single(call.get("input_scale") * call.get("weight_scale"))
        return dequantized_product(steps, weight_steps, scale, bias, call.dtype)
    x = call.x
    weights = call.wide(1)
    return summed(
        lambda x, weights, bias: x @ weights + bias,
        [x, weights, bias],
        len(weights) + 1,
        call.dtype,
        lambda: of_matmul(x, weights),
        bias=bias,
    )


def _turned(call: Call, operand: Operand, start: int) -> Operand:
    """Q or K after do_rotary, for tokens from the position `start` on.

    As in GPT-NeoX, each value of the rotated part's first half makes a pair with one of its second half.
    """
    assert operand.error is not None
    *_, tokens, size = operand.value.shape
    half = (call.get("rotary_embedding_dim") or size) // 2
    angles = np.outer(start + np.arange(tokens), _ROTARY_BASE ** -(np.arange(half) / half))[None]
    turned = computed(rotated(operand.value, np.cos(angles), np.sin(angles), call.dtype, interleaved=False))

    def pair_lengths(array: Array) -> Array:
        return np.asarray(np.hypot(array[..., :half], array[..., half : 2 * half]))

    # Turning a pair keeps its length, and that of its error.
    moved = pair_lengths(operand.error) + pair_lengths(operand.value) * _ANGLE_ULPS * EPS * (1 + angles)
    passed_on = np.concatenate([moved, moved, operand.error[..., 2 * half :]], axis=-1)
    return Operand(turned.value, turned.error + passed_on)


def attention(call: Call, reading: Reading = _PLAIN) -> list[Truth]:
    """The truths of Attention or QAttention."""
    tokens = call.raw(0).shape[1]
    columns = call.raw(1).shape[1]
    heads = call.get("num_heads")
    bias = call.get("bias", np.zeros(columns))
    projected = _projected(call, bias)
    ends = np.cumsum([0, *call.get("qkv_hidden_sizes", [columns // 3] * 3)])
    past = call.get("past")
    buffer = 0
    if past is not None and call.get("past_present_share_buffer"):
        past, buffer = past[..., : _past_length(call, past, tokens), :], past.shape[3]

    def operand(whole: Operand, number: int) -> Operand:
        """Q, K or V, for a `number` of 0, 1 or 2. K and V come after their past."""
        projection = whole.map(lambda array: by_head(array[..., ends[number] : ends[number + 1]], heads))
        if call.get("do_rotary") and number < 2:
            projection = _turned(call, projection, start=0 if past is None else past.shape[3])
        return appended(Operand(past[number - 1]), projection) if number and past is not None else projection

    tight, full = computed(_without_margin(projected, bias)), computed(projected)
    v = operand(tight if dtypes.is_narrow(call.dtype) else full, 2)
    (y,) = _attend(call, (operand(tight, 0), operand(tight, 1), v), tokens, reading)
    wants_present = any(call.node.outputs[1:])
    if not wants_present:
        return [y]
    return [y, present(combined(np.stack, operand(full, 1), operand(full, 2)), call.dtype, buffer)]


def _operands(call: Call) -> list[Operand]:
    """Q, K and V, with their bias."""
    heads = call.get("num_heads")
    bias = call.get("bias")
    given = [tensor for name in ("query", "key", "value") if (tensor := call.get(name)) is not None]
    operands = []
    start = 0
    for tensor in given:
        is_packed = tensor.ndim == 5
        parts = list(np.moveaxis(tensor, (3, 1), (0, 3))) if is_packed else [by_head(tensor, heads)]
        for item in parts:
            end = start + heads * item.shape[3]
            if bias is None or tensor.ndim == 4:  # rank 4 is an earlier present, which includes the bias
                operands.append(Operand(item))
            else:
                head_bias = bias[start:end].reshape(heads, 1, -1)
                operands.append(computed(summed(np.add, [item, head_bias], 2, call.dtype)))
            start = end
    return operands


def _of_beams(call: Call, past: Array) -> Array:
    """Each past token, from the beam that it came from."""
    table = call.get("cache_indirection")
    length = past.shape[2]
    items, beams = table.shape[:2]
    if which := outside(table[..., :length], 0, beams - 1, "beam"):
        raise Unspecified(f"the documentation gives no result for a beam that does not exist: {which}")
    rows = table[..., :length] + beams * np.arange(items)[:, None, None]
    return np.take_along_axis(past, rows.reshape(items * beams, 1, length, 1), axis=0)


def _drops_past(call: Call) -> bool:
    """Whether the call has a past, and asks for no present."""
    return call.get("past_key") is not None and not any(call.node.outputs[1:3])


def multi_head_attention(call: Call, reading: Reading = _PLAIN) -> list[Truth]:
    q, *new = _operands(call)
    length = new[0].value.shape[2]
    stored = new
    seen = new
    buffer = 0
    if _drops_past(call) and (_mask(call) is not None or call.get("attention_bias") is not None):
        raise Unspecified("the documentation does not say whether a past counts if no present is asked for")
    if call.get("past_key") is not None and not reading.no_past:
        past = [call.get("past_key"), call.get("past_value")]
        if call.get("past_sequence_length") is not None:
            used = _past_length(call, past[0], length)
            buffer = past[0].shape[2]
            past = [item[:, :, :used] for item in past]
        stored = seen = [appended(Operand(old), added) for old, added in zip(past, new, strict=True)]
        if call.get("cache_indirection") is not None:
            seen = [
                appended(Operand(_of_beams(call, old)), added) for old, added in zip(past, new, strict=True)
            ]
    y, *scores = _attend(call, (q, *seen), length, reading)
    return [y, *(present(item, call.dtype, buffer) for item in stored), *scores]


def needed_outputs(given: Collection[str], _: Mapping[str, Any]) -> list[str]:
    if "past" in given:
        return ["present"]
    return ["present_key", "present_value"] if "past_key" in given else []


_MASK_FILTER_VALUE = Convention(
    "mask-filter-value",
    "the documentation does not say whether this mask adds mask_filter_value or hides a key wholly",
)
_CAUSAL_MASK_ALIGNMENT = Convention(
    "causal-mask-alignment",
    "the documentation does not say how a causal mask lies over unequal numbers of queries and keys",
)
_PAST_WITHOUT_PRESENT = Convention(
    "past-without-present",
    "the documentation is silent on a past with no present, and the runtime's tests ignore that past",
)
_SHARED_BUFFER = Convention(
    "shared-buffer", "the documentation wants past and present to be one tensor, and here they are two"
)


def readings(call: Call) -> Iterator[tuple[Convention, list[Truth] | None]]:
    reference = attention if "mask_index" in call.node.formal_inputs else multi_head_attention
    if (mask := _mask(call)) is not None and (mask.ndim == 1 or call.get("mask_filter_value") <= HIDING):
        yield _MASK_FILTER_VALUE, reference(call, Reading(other_filter=True))
    if call.get("unidirectional") and call.get("key") is not None:
        yield _CAUSAL_MASK_ALIGNMENT, reference(call, Reading(top_left=True))
    if _drops_past(call):
        yield _PAST_WITHOUT_PRESENT, reference(call, Reading(no_past=True))
    if call.get("past_present_share_buffer"):
        yield _SHARED_BUFFER, None
