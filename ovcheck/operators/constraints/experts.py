"""ONNX Runtime's mixtures of experts."""

import math

from ovcheck.operators.call import Call
from ovcheck.operators.constraints.check import Check, Shapes


def is_fused(call: Call) -> bool:
    """Whether the first layer gives both halves of a SwiGLU."""
    return bool(call.get("activation_type") == "swiglu" and call.get("swiglu_fusion"))


def _check_quantization(c: Check, layer: str, experts: int, rows: int, terms: int) -> None:
    """Demands a scale and any zero point for each row of the layer's weights, or for each block of a row."""
    scales, zeros = f"{layer}_scales", f"{layer}_zero_points"
    per_byte = 8 // c.get("expert_weight_bits")
    c.that(c.has(scales), scales, f"is missing, which {layer}_experts_weights needs. Add it")
    if block := c.get("block_size"):
        c.must(terms % block == 0, "block_size", f"divide the {terms} inputs of {layer}")
        blocks = terms // block
        c.shaped(scales, [experts, rows, blocks], "as [experts, outputs, blocks]")
        c.shaped(zeros, [experts, rows, -(-blocks // per_byte)], f"as scales has, but {per_byte} to a byte")
    else:
        c.shaped(scales, [experts, rows], "as [experts, outputs]")
        c.shaped(zeros, [experts, -(-rows // per_byte)], f"as scales has, but {per_byte} to a byte")


def _check_layer(c: Check, layer: str, experts: int, rows: int, terms: int) -> None:
    weights = f"{layer}_experts_weights"
    c.shaped(f"{layer}_experts_bias", [experts, rows], "as [experts, outputs]")
    if (bits := c.get("expert_weight_bits")) is None:
        c.shaped(weights, [experts, rows, terms], "as [experts, outputs, inputs]")
        return
    c.needs(terms * bits % 8 == 0, weights, "rows that fill whole bytes", f"rows of {terms} weights")
    c.shaped(weights, [experts, rows, terms * bits // 8], "as [experts, outputs, bytes for the inputs]")
    _check_quantization(c, layer, experts, rows, terms)


def _check_settings(c: Check) -> None:
    c.one_of("normalize_routing_weights", 0, 1)
    c.one_of("use_sparse_mixer", 0, 1)
    c.one_of("swiglu_fusion", 0, 1, 2)
    c.one_of("expert_weight_bits", 8, 4, 2)
    c.at_least("swiglu_limit", 0)
    if block := c.get("block_size"):
        c.must(block >= 16 and block.bit_count() == 1, "block_size", "be a power of two from 16 up")
    third = "fc3_experts_weights"
    if is_fused(c.call):
        c.that(not c.has(third), third, "cannot be used with swiglu_fusion. Remove one")
    elif c.get("activation_type") == "swiglu":
        c.that(c.has(third), third, "is missing, which swiglu needs without swiglu_fusion. Add one")
    c.stop_if_broken()


def mixture(c: Check) -> Shapes:
    """Checks MoE or QMoE."""
    _check_settings(c)
    x = c.rank(0, 2, 3, "as [tokens, hidden] or [batch, sequence, hidden]")
    hidden = x[-1]
    experts = c.rank("router_probs", 2, why="as [tokens, experts]")[1]
    c.shaped("router_probs", [math.prod(x[:-1]), experts], "with a row for each token")
    c.must(1 <= c.get("k") <= experts, "k", f"be from 1 to the {experts} experts")
    stored = c.rank("fc2_experts_weights", 3, why="as [experts, hidden, inner]")
    c.needs(all(stored), "fc2_experts_weights", "no dimension of 0", stored)
    c.stop_if_broken()
    inner = stored[2] * 8 // c.get("expert_weight_bits", 8)
    _check_layer(c, "fc1", experts, 2 * inner if is_fused(c.call) else inner, hidden)
    _check_layer(c, "fc2", experts, hidden, inner)
    if c.has("fc3_experts_weights"):
        _check_layer(c, "fc3", experts, inner, hidden)
    return [x]
