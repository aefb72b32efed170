"""Probes for the normalization operators."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ovcheck.numerics.sources import Listed
from ovcheck.operators import Array
from ovcheck.operators.probe import Probe, ProbeContext
from ovcheck.operators.probes import rows
from ovcheck.operators.probes.elementwise import setting_name
from ovcheck.operators.probes.layouts import is_main_variant, joined_hazards
from ovcheck.operators.probes.real_sizes import HIDDEN, REAL_SIZE, long_rows
from ovcheck.operators.probes.values import hazard_rows

_WEIGHTS_CONSTANT = dict.fromkeys((1, 2, 3, 4), True)


def _hazard_probes(
    context: ProbeContext, shape: Sequence[int], others: Sequence[Array], attributes: Mapping[str, Any] = {}
) -> Iterator[Probe]:
    """A probe for each hazard in the first input. The `others` are constants."""
    for hazard, tensors in hazard_rows(context, *shape):
        yield Probe(hazard, [Listed(tensors), *others], attributes, constant=_WEIGHTS_CONSTANT)


def _plain_weights(context: ProbeContext, length: int) -> list[Array]:
    """A scale of ones and a bias of zeros."""
    return [context.cast(np.ones(length)), context.cast(np.zeros(length))]


def _setting_probes(
    context: ProbeContext, shape: Sequence[int], others: Sequence[Array], *settings: Mapping[str, Any]
) -> Iterator[Probe]:
    """Ordinary data, with the weights both constant and fed."""
    if not context.main_dtype:
        settings = settings[:1]
    fed: dict[int, bool] = {}
    ways = [_WEIGHTS_CONSTANT, fed] if others and context.main_opset else [fed]
    for attributes in settings:
        for constant in ways:
            inputs: list[Array | Listed] = [Listed(context.normal(4, *shape)), *others]
            yield Probe(setting_name(attributes) or "defaults", inputs, attributes, constant=constant)


def _feature_map_probes(
    context: ProbeContext, weights: int, attributes: Mapping[str, Any] = {}
) -> Iterator[Probe]:
    """A probe on a real-size image. It has `weights` more inputs, each with a positive value per channel."""
    if is_main_variant(context):
        others = [context.cast(context.uniform(0.5, 2, 64)) for _ in range(weights)]
        inputs = [context.normal(1, 64, 7, 7), *others]
        hazard = joined_hazards(REAL_SIZE, setting_name(attributes))
        yield Probe(hazard, inputs, attributes, constant=_WEIGHTS_CONSTANT)


def layer(context: ProbeContext) -> Iterator[Probe]:
    weights = 2 if context.op == "LayerNormalization" else 1
    lengths = rows.row_lengths(context)
    if context.main_dtype:
        lengths = (2, *lengths)
    for length in lengths:
        yield from _hazard_probes(context, (1, length), _plain_weights(context, length)[:1])
    for rank, attributes in ((1, {}), (2, {"axis": 1}), (3, {"axis": 0}), (1, {"epsilon": 0.25})):
        shape = (3,) * rank
        others = [context.normal(*shape) for _ in range(weights)]
        yield from _setting_probes(context, (3, 3, 3), others, attributes)
    if context.main_dtype:
        scale = context.normal(3)
        yield Probe("broadcast", [context.normal(3, 3, 3), scale], {"axis": 1})
        for outputs in (["Y", "Mean", "InvStdDev"], ["Y", "InvStdDev"]):
            yield Probe("statistics", [context.normal(3, 3, 3), scale], outputs=outputs)
    yield from long_rows(context, {}, *(context.normal(HIDDEN) for _ in range(weights)))


def instance(context: ProbeContext) -> Iterator[Probe]:
    for length in rows.row_lengths(context):
        yield from _hazard_probes(context, (1, 1, length), _plain_weights(context, 1))
    yield from _setting_probes(
        context, (3, 3, 3, 3), [context.normal(3), context.normal(3)], {}, {"epsilon": 0.25}
    )
    yield from _feature_map_probes(context, weights=2)


def group(context: ProbeContext) -> Iterator[Probe]:
    yield from _hazard_probes(context, (1, 2, 9), _plain_weights(context, 2), {"num_groups": 1})
    settings = ({"num_groups": 2}, {"num_groups": 4}, {"num_groups": 1, "epsilon": 0.25})
    yield from _setting_probes(context, (2, 4, 4, 4), [context.normal(4), context.normal(4)], *settings)
    yield from _feature_map_probes(context, weights=2, attributes={"num_groups": 32})


def mean_variance(context: ProbeContext) -> Iterator[Probe]:
    yield from _hazard_probes(context, (1, 1, 1, 17), [], {"axes": [0, 2, 3]})
    yield from _setting_probes(
        context, (3, 3, 3, 3), [], {}, {"axes": [1]}, {"axes": [2, 3]}, {"axes": [1, 2, 3]}
    )
    yield from _feature_map_probes(context, weights=0, attributes={"axes": [2, 3]})


def batch(context: ProbeContext) -> Iterator[Probe]:
    def weights(mean: float, variance: float) -> list[Array]:
        spread = context.cast(variance * context.uniform(0.5, 2, 3))
        return [context.normal(3), context.normal(3), context.cast(mean + context.gaussian(3)), spread]

    yield from _hazard_probes(context, (1, 3, 6), weights(0, 1))
    yield from _setting_probes(context, (3, 3, 3, 3), weights(0, 1), {}, {"epsilon": 0.25})
    if context.main_dtype:
        yield Probe("cancellation", [context.cast(1000 + context.gaussian(2, 3, 17)), *weights(1000, 1)])
        yield Probe("zero-variance", [context.normal(2, 3, 17), *weights(0, 0)])
        yield Probe("rank-2", [context.normal(3, 3), *weights(0, 1)])
        for offset in (0, 1000):
            data = context.cast(offset + context.gaussian(3, 3, 5))
            training = {"training_mode": 1, "momentum": 0.75}
            yield Probe("training_mode=1", [data, *weights(0, 1)], training, outputs=3)
    yield from _feature_map_probes(context, weights=4)


def lp(context: ProbeContext) -> Iterator[Probe]:
    for order in (1, 2):
        for hazard, tensors in hazard_rows(context, 1, 17):
            yield Probe(f"{hazard},p={order}", [Listed(tensors)], {"p": order})
    yield from rows.each_setting(context, [{"axis": 0}, {"axis": 1, "p": 1}])
    yield from long_rows(context, {})


def local_response(context: ProbeContext) -> Iterator[Probe]:
    yield from _hazard_probes(context, (1, 6, 1, 3), [], {"size": 3})
    strong = {"alpha": 2.0, "bias": 0.5}
    steep = {"size": 1, "beta": 2.0}
    settings = ({"size": 3, **strong}, {"size": 4, **strong}, {"size": 9, **strong, "beta": 0.5}, steep)
    yield from _setting_probes(context, (2, 5, 5, 5), [], *settings)
    if context.main_dtype:
        # A running sum of squares loses what follows one large channel.
        data = context.gaussian(1, 8, 1, 3) * np.array([1e5, *[1] * 7]).reshape(-1, 1, 1)
        yield Probe("cancellation", [context.cast(data)], {"size": 3, **strong})
    yield from _feature_map_probes(context, weights=0, attributes=settings[0])


def dropout(context: ProbeContext) -> Iterator[Probe]:
    yield from _hazard_probes(context, (17,), [])
    if context.main_dtype:
        data = context.normal(3, 5)
        yield Probe("mask", [data], {"ratio": 0.75}, outputs=2)
        for training, ratio in ((False, 0.75), (True, 0)):
            inputs = [data, context.cast(ratio), np.array(training)]
            yield Probe(f"training_mode={int(training)}", inputs, outputs=2, constant=_WEIGHTS_CONSTANT)
