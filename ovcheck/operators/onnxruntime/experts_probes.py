"""Probes for MoE and QMoE."""

from collections.abc import Iterator
from typing import Any

from ovcheck.operators import Array, dtypes
from ovcheck.operators.probe import Probe, ProbeContext
from ovcheck.operators.probes.quantized import any_bytes
from ovcheck.operators.probes.real_sizes import REAL_SIZE, TOKENS

_EXPERTS = 3
# The one activation that every kernel has.
_SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}


def _is_quantized(context: ProbeContext) -> bool:
    return context.op.endswith("QMoE")


def _layer(
    context: ProbeContext, features: list[str], attributes: dict[str, Any], rows: int, terms: int
) -> dict[str, Array]:
    """One layer's inputs, by their names without the layer's."""
    inputs = {}
    if "bias" in features:
        inputs["experts_bias"] = context.normal(_EXPERTS, rows)
    if not _is_quantized(context):
        return inputs | {
            "experts_weights": context.cast(context.gaussian(_EXPERTS, rows, terms) / terms**0.5)
        }
    bits = attributes["expert_weight_bits"]
    grid = [_EXPERTS, rows]
    if "block_size" in attributes:
        grid.append(terms // attributes["block_size"])
    inputs["experts_weights"] = any_bytes(context, dtypes.UINT8, _EXPERTS, rows, terms * bits // 8)
    inputs["scales"] = context.cast(context.uniform(2, 5, *grid) / 2**bits / terms**0.5)
    if "zero-points" in features:
        inputs["zero_points"] = any_bytes(context, dtypes.UINT8, *grid[:-1], -(-grid[-1] * bits // 8))
    return inputs


def _probe(
    context: ProbeContext, hazard: str, shape: tuple[int, ...] = (TOKENS, 8), inner: int = 12, **settings: Any
) -> Probe:
    """A probe of an input in that shape. The parts of the hazard's name add inputs."""
    features = hazard.split(",")
    attributes = {"k": 2, "normalize_routing_weights": 1, **_SWIGLU}
    if _is_quantized(context):
        attributes["expert_weight_bits"] = 8
    attributes |= settings
    hidden = shape[-1]
    sizes = {"fc1": (2 * inner if attributes["swiglu_fusion"] else inner, hidden), "fc2": (hidden, inner)}
    if "fc3" in features:
        sizes["fc3"] = (inner, hidden)
    stored = {
        f"{layer}_{name}": tensor
        for layer, size in sizes.items()
        for name, tensor in _layer(context, features, attributes, *size).items()
    }
    x = context.normal(*shape)
    fed = {"input": x, "router_probs": context.normal(x.size // hidden, _EXPERTS)}
    return Probe(hazard, fed | stored, attributes, constant=dict.fromkeys(stored, "fed" not in features))


def _quantized_probes(context: ProbeContext) -> Iterator[Probe]:
    for bits in (4, 8):
        name = f"expert_weight_bits={bits}"
        sized: dict[str, Any] = {"shape": (TOKENS, 64), "inner": 32, "expert_weight_bits": bits}
        yield _probe(context, name, **sized)
        yield _probe(context, f"{name},bias", **sized)
        yield _probe(context, f"{name},zero-points", **sized)
        yield _probe(context, f"{name},block_size=16,bias,zero-points", block_size=16, **sized)
        yield _probe(context, f"{name},block_size=64", (1, 128), 128, expert_weight_bits=bits, block_size=64)


def probes(context: ProbeContext) -> Iterator[Probe]:
    yield _probe(context, "ordinary")
    yield _probe(context, "bias,batches", (2, 3, 8))
    yield _probe(context, "k=1", k=1)
    yield _probe(context, "swiglu_limit,bias", swiglu_limit=0.75, activation_alpha=1.702, activation_beta=1.0)
    if not context.main_opset:
        return
    yield _probe(context, "normalize_routing_weights=0", normalize_routing_weights=0)
    yield _probe(context, "fed,bias")
    yield _probe(context, f"{REAL_SIZE},bias", (67, 192), inner=256)
    if _is_quantized(context):
        yield from _quantized_probes(context)
    hazard = "activation_type=silu,fc3,bias" + (",zero-points" if _is_quantized(context) else "")
    yield _probe(context, hazard, activation_type="silu", swiglu_fusion=0)
    if not context.main_dtype:
        return
    for name in ("relu", "gelu", "silu", "identity"):
        yield _probe(context, f"activation_type={name},bias", activation_type=name, swiglu_fusion=0)
    yield _probe(context, "swiglu_fusion=2", swiglu_fusion=2)
    yield _probe(context, "activation_type=silu,fc3", activation_type="silu", swiglu_fusion=0)
