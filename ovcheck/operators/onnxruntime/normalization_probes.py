"""Probes for ONNX Runtime's layer normalizations."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ovcheck.numerics.sources import Listed
from ovcheck.operators import Array
from ovcheck.operators.probe import Probe, ProbeContext
from ovcheck.operators.probes.layouts import Shape, input_names, is_main_variant
from ovcheck.operators.probes.quantized import above_lowest, any_bytes, scale
from ovcheck.operators.probes.real_sizes import HIDDEN, REAL_SIZE, TOKENS
from ovcheck.operators.probes.values import LENGTHS, hazard_rows
from ovcheck.operators.standard import normalization_probes

_WITH_SUM = ["output", "input_skip_bias_sum"]
_WITH_MASK = ["output", "mask_index"]
_TABLES = ("word_embedding", "position_embedding", "segment_embedding")


def simplified(context: ProbeContext) -> Iterator[Probe]:
    yield from (probe for probe in normalization_probes.layer(context) if not probe.outputs)
    yield Probe("statistics", [context.normal(3, 3, 3), context.normal(3)], outputs=2)
    if is_main_variant(context):
        inputs = [context.normal(3, 3, 3), context.normal(3, 3)]
        yield Probe("statistics,axis=1", inputs, {"axis": 1}, outputs=2)


def skip(context: ProbeContext) -> Iterator[Probe]:
    weights = input_names(context)[2:]

    def probe(hazard: str, shape: Shape, skipped: Shape = (), given: Sequence[str] = weights) -> Probe:
        """A probe whose skip has the shape `skipped` or else the input's, with the `given` weights."""
        inputs = {"input": context.normal(*shape), "skip": context.normal(*(skipped or shape))}
        inputs |= {name: context.normal(shape[-1]) for name in given}
        return Probe(hazard, inputs, constant=dict.fromkeys(given, True))

    small = (2, 3, LENGTHS[1])
    yield probe("ordinary", small)
    yield replace(probe("sum", small), outputs=_WITH_SUM)
    yield probe("no-bias", small, given=weights[:-1])
    yield replace(probe("epsilon,rank-2", small[1:], given=weights[:1]), attributes={"epsilon": 0.25})
    if not context.main_opset:
        return
    # Kernels convert 16-bit constants ahead of time, so every dtype gets each input both ways.
    yield replace(probe("fed-weights", small), constant={})
    for hazard, shape in (("constant-skip", small), ("constant-skip,broadcast", small[1:])):
        yield replace(probe(hazard, small, shape), constant=dict.fromkeys(("skip", *weights), True))
    for shape in ((1, 3, 3), (3, 3)):
        yield replace(probe("broadcast,sum", (3, 3, 3), shape), outputs=_WITH_SUM)
    lengths = [LENGTHS[0], LENGTHS[-1]] if context.main_dtype else [LENGTHS[1]]
    for length in lengths:
        zeros = context.cast(np.zeros((1, 1, length)))
        ones = context.cast(np.ones(length))
        for hazard, rows in hazard_rows(context, 1, 1, length):
            yield Probe(hazard, [Listed(rows), zeros, ones], {"epsilon": 1e-5}, constant={2: True})
    if context.main_dtype:
        if "beta" in weights:
            yield probe("no-beta", small, given=("gamma", "bias"))
        yield probe("one-unit", (2, 3, 1))
        yield probe("empty", (2, 0, 3))
        yield replace(probe(REAL_SIZE, (1, TOKENS, HIDDEN)), outputs=_WITH_SUM)


def embedding(context: ProbeContext) -> Iterator[Probe]:
    def ids(count: int, *shape: int) -> Array:
        return context.pick(np.arange(count, dtype=np.int32), *shape)

    def inputs(
        batch: int = 3, tokens: int = 3, hidden: int = LENGTHS[1], segments: bool = True
    ) -> dict[str, Any]:
        rows = {"word_embedding": 7, "position_embedding": tokens + 2}
        if segments:
            rows["segment_embedding"] = 2
        made = {name: context.normal(count, hidden) for name, count in rows.items()}
        made |= {
            "input_ids": ids(7, batch, tokens),
            "gamma": context.normal(hidden),
            "beta": context.normal(hidden),
        }
        made["mask"] = np.tri(batch, tokens, tokens - batch, np.int32)  # less padding in each row
        if segments:
            made["segment_ids"] = ids(2, batch, tokens)
        return made

    def probe(
        hazard: str, given: dict[str, Any], outputs: Sequence[str] = _WITH_MASK, **attributes: Any
    ) -> Probe:
        return Probe(hazard, given, attributes, outputs, dict.fromkeys((*_TABLES, "gamma", "beta"), True))

    yield probe("ordinary", inputs(4))
    yield probe("no-segments,sum", inputs(segments=False), [*_WITH_MASK, "embedding_sum"])
    if not context.main_dtype:
        return
    yield probe("position_ids", inputs() | {"position_ids": ids(5, 3, 3)})
    yield probe("epsilon", inputs(), epsilon=0.25)
    if not context.main_opset:
        return
    yield probe("position_ids,broadcast", inputs() | {"position_ids": ids(5, 1, 3)})
    yield probe("sum", inputs(), [*_WITH_MASK, "embedding_sum"])
    unmasked = {name: tensor for name, tensor in inputs().items() if name != "mask"}
    yield probe("no-mask", unmasked)
    yield probe("no-mask,mask_index_type=0", unmasked, ["output"], mask_index_type=0)
    yield replace(probe("fed-weights", inputs()), constant={})
    yield probe(REAL_SIZE, inputs(1, TOKENS, HIDDEN))
    plain = inputs(1, 1, segments=False) | {"input_ids": ids(1, 1, 1)}
    plain["position_embedding"] = np.zeros_like(plain["position_embedding"])
    for hazard, rows in hazard_rows(context, 1, LENGTHS[1]):
        yield Probe(
            f"fed-weights,{hazard}", plain | {"word_embedding": Listed(rows)}, {"epsilon": 1e-5}, _WITH_MASK
        )


def quantized_embedding(context: ProbeContext) -> Iterator[Probe]:
    def probe(hazard: str, tokens: int = 3, hidden: int = LENGTHS[1]) -> Probe:
        def ids(count: int) -> Array:
            return context.pick(np.arange(count, dtype=np.int32), 3, tokens)

        fed = {"input_ids": ids(7)}
        shapes = {
            "word_embedding_quant": (7, hidden),
            "position_embedding_quant": (tokens + 2, hidden),
            "gamma_quant": (hidden,),
            "beta_quant": (hidden,),
        }
        if hazard != "no-segments":
            fed["segment_ids"] = ids(2)
            shapes["segment_embedding"] = (2, hidden)
        if hazard != "no-mask":
            fed["mask"] = np.tri(3, tokens, tokens - 3, np.int32)
        stored = {}
        for number, (name, shape) in enumerate(shapes.items()):  # each has its own scale and zero point
            stored[name] = any_bytes(context, context.dtype, *shape)
            stored[f"{name.removesuffix('_quant')}_scale"] = scale(0.011 + 0.003 * number)
            stored[f"{name.removesuffix('_quant')}_zero_point"] = above_lowest(
                context.dtype, 99 + 13 * number
            )
        attributes = {"epsilon": 0.25} if hazard == "epsilon" else {}
        return Probe(hazard, fed | stored, attributes, constant=dict.fromkeys(stored, True))

    yield from map(probe, ("ordinary", "no-segments", "no-mask", "epsilon"))
    if context.main_opset:
        yield probe(REAL_SIZE, TOKENS, HIDDEN)
