"""Operators that choose elements by their values."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ovcheck.numerics.edges import edges
from ovcheck.numerics.sources import Listed
from ovcheck.operators import (
    EXACT,
    Array,
    Call,
    ForFuzzing,
    InGraphs,
    Operator,
    Spec,
    Truth,
    dtypes,
    exactly,
)
from ovcheck.operators.constraints import indexing as constraints
from ovcheck.operators.onnx_reference import unspecified
from ovcheck.operators.operator import Convention
from ovcheck.operators.probe import Probe, ProbeContext
from ovcheck.operators.probes import large
from ovcheck.operators.probes.layouts import (
    distinct,
    extreme_values,
    hazard_of,
    is_main_variant,
    settings_to_probe,
)
from ovcheck.operators.probes.real_sizes import with_large
from ovcheck.operators.probes.values import LARGE_INTEGERS, hazard_rows


def _top_k(call: Call) -> list[Truth]:
    x = call.x
    axis = call.get("axis")
    k = int(np.ravel(call.get("K", call.get("k")))[0])
    if not k:
        return unspecified(call, "the spec requires k to be positive, and the axis is empty")
    # -x and ~x reverse the order without overflow, and a stable sort keeps the lower index first.
    reversed_order = -x if dtypes.is_float(call.dtype) else ~x
    # As in numpy, NaN ranks above every number.
    keys = (reversed_order, ~np.isnan(x)) if call.get("largest", 1) else (x,)
    order = np.lexsort(keys, axis)
    indices = np.take(order, np.arange(k), axis)
    unsorted = not call.get("sorted", 1) and k > 1
    truths = Truth(np.take_along_axis(x, indices, axis), call.dtype), Truth(indices, dtypes.INT64)
    return [truth.undefined_where(unsorted, "the spec gives no order with sorted=0") for truth in truths]


def _unique(call: Call) -> list[Truth]:
    x = call.x
    axis = call.get("axis")
    if (x != x).any():
        return unspecified(call, "the spec does not say whether NaN equals NaN")
    if axis is None:
        x = x.ravel()
        axis = 0
    keys = x
    if dtypes.is_string(x.dtype):  # numpy compares no rows of strings, so their ranks stand in
        keys = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    _, first, inverse, counts = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True, axis=axis
    )
    order = np.arange(len(first)) if call.get("sorted") else np.argsort(first)
    numbers = (first[order], np.argsort(order)[inverse.ravel()], counts[order])
    return [exactly(np.take(x, first[order], axis), call.dtype), *(exactly(n, dtypes.INT64) for n in numbers)]


def _non_zero(call: Call) -> Truth | list[Truth]:
    if call.x.ndim == 0:
        return unspecified(call, "the spec's text and ONNX's shape inference differ on a scalar input")
    return Truth(np.array(np.nonzero(call.x), np.int64), dtypes.INT64)


_BOXES_ARE_OPEN = "the boxes kept depend on a tie, on rounding at iou_threshold, or on boxes of no area"


def _kept_boxes(
    corners: Array, scores: Array, call: Call, drops_at_threshold: bool
) -> tuple[list[int], bool] | None:
    """The boxes kept for one batch and class, and whether equal scores leave their order open.

    None if a threshold or rounding decides which they are, as runtimes then differ.
    """
    limit = np.ravel(call.get("max_output_boxes_per_class", 0))[0]
    most_overlap = np.ravel(call.get("iou_threshold", 0))[0]
    lowest_score = np.ravel(call.get("score_threshold", -np.inf))[0]
    low = np.minimum(corners[:, :2], corners[:, 2:])
    high = np.maximum(corners[:, :2], corners[:, 2:])
    areas = np.prod(high - low, axis=1)
    waiting = np.argsort(-scores, kind="stable")
    waiting = waiting[scores[waiting] >= lowest_score]
    kept: list[int] = []
    is_open = False
    while len(waiting) and len(kept) < limit:
        best = int(waiting[0])
        waiting = waiting[1:]
        sides = np.minimum(high[best], high[waiting]) - np.maximum(low[best], low[waiting])
        shared = np.prod(np.maximum(sides, 0), axis=1)
        both = areas[best] + areas[waiting]
        overlap = shared / (both - shared)
        # An overlap at the threshold has one right answer only if float32 reaches it without rounding.
        operands = [*corners[best], *corners[waiting].T, areas[best], areas[waiting]]
        steps = [*operands, shared, both, both - shared]
        exact = np.all([step == step.astype(np.float32) for step in np.broadcast_arrays(*steps)], axis=0)
        blur = 2.0**-19 * np.max(np.abs(corners[best])) / np.min(high[best] - low[best])
        near = (np.abs(overlap - most_overlap) < blur) & ~(exact & (overlap == most_overlap))
        doubtful = np.isnan(overlap) | (shared > 0) & near
        if scores[best] == lowest_score or doubtful.any():
            return None
        if scores[best] in scores[waiting[:1]]:
            is_open = True
        kept.append(best)
        stays = overlap <= most_overlap
        if drops_at_threshold:
            stays &= (overlap < most_overlap) | (shared == 0)  # by no text do disjoint boxes overlap too much
        waiting = waiting[stays]
    return kept, is_open


def _suppress(call: Call, *, drops_at_threshold: bool = False) -> list[Truth]:
    boxes, scores = call.x, call.wide(1)
    if call.get("center_point_box"):
        centres = boxes[..., :2]
        halves = boxes[..., 2:] / 2
        boxes = np.concatenate([centres - halves, centres + halves], axis=-1)
    if not np.isfinite(boxes).all() or np.isnan(scores).any():
        return unspecified(call, "the spec gives no result for a NaN score, or a box that is not finite")
    rows = []
    any_is_open = False
    for batch, label in np.ndindex(scores.shape[:2]):
        found = _kept_boxes(boxes[batch], scores[batch, label], call, drops_at_threshold)
        if found is None:
            return unspecified(call, _BOXES_ARE_OPEN)
        kept, is_open = found
        any_is_open |= is_open
        rows += [(batch, label, box) for box in kept]
    # Of equal scores the first box wins, which is one right result. A comparison of models goes on with it.
    truth = Truth(np.array(rows, np.int64).reshape(-1, 3), dtypes.INT64)
    return [truth.undefined_where(any_is_open, _BOXES_ARE_OPEN)]


_OVERLAP_AT_THRESHOLD = Convention(
    "overlap-at-threshold",
    "the spec was changed with no new opset: as released, it did not say that a box at iou_threshold is kept",
    keeps_ids=True,
)


def _suppress_readings(call: Call) -> Iterator[tuple[Convention, list[Truth]]]:
    (truth,) = _suppress(call, drops_at_threshold=True)
    if not np.any(truth.undefined):
        yield _OVERLAP_AT_THRESHOLD, [truth]


def _top_k_probes(context: ProbeContext) -> Iterator[Probe]:
    # The shape, and the attributes. Runtimes sort, select or keep a heap, depending on k and the length.
    settings: list[tuple[tuple[int, ...], dict[str, Any]]] = [
        ((1, 17), {"k": 3}),
        ((1, 17), {"k": 3, "largest": 0}),
        ((1, 17), {"k": 17}),
        ((1, 17), {"k": 1, "sorted": 0}),
        ((1, 67), {"k": 35}),
        ((5, 5), {"k": 2, "axis": 0}),
        ((3, 3, 3), {"k": 1, "axis": -2, "largest": 0}),
    ]
    for shape, attributes in settings_to_probe(context, settings, everywhere=2):
        options = {name: value for name, value in attributes.items() if name != "k"}
        for hazard, rows in hazard_rows(context, *shape):
            name = {"ordinary": hazard_of(options), "cancellation": "ties"}.get(hazard, hazard)
            yield Probe(name, [Listed(rows)], attributes, outputs=2)
    if is_main_variant(context):
        for k in (1, 5, 300):
            yield Probe("long-rows", [distinct(context, 2, 1000)], {"k": k}, outputs=2)
            yield Probe("ties", [context.cast(np.rint(context.gaussian(2, 1000)))], {"k": k}, outputs=2)
        counts = Listed(np.array([[1], [4], [17]]))
        yield Probe("fed-k", [distinct(context, 2, 17), counts], outputs=2, constant={1: False})


def _unique_probes(context: ProbeContext) -> Iterator[Probe]:
    settings: list[dict[str, Any]] = [{}, {"sorted": 0}, {"axis": 0}, {"axis": -1, "sorted": 0}, {"axis": 1}]
    for attributes in settings_to_probe(context, settings):
        blocks = context.cast(np.rint(context.uniform(-1.5, 1.5, 4, 2, 2, 2)))
        repeats = blocks[:, [1, 0, 1]][:, :, [1, 1, 0]][..., [0, 1, 0]]
        yield Probe(hazard_of(attributes), [Listed(repeats)], attributes, outputs=4)
    values = edges(context.dtype)
    values = context.pick(values[values == values], 2, 3, 3, 3)
    yield Probe("special-values" if context.floating else LARGE_INTEGERS, [Listed(values)], outputs=4)
    if is_main_variant(context):
        yield Probe("signed-zeros", [context.cast([0.0, 1, -0.0])], outputs=4)
        yield Probe("outputs", [context.cast([2, 1, 2])], outputs=["Y", "counts"])


def _non_zero_probes(context: ProbeContext) -> Iterator[Probe]:
    for shape in settings_to_probe(
        context, [(3, 17), (67,), (2, 2, 2), (2, 3, 1, 2), (2, 1, 2, 2, 2, 2), (2, 0)]
    ):
        shares = np.reshape([0, 0.3, 0.8, 1], (-1, *[1] * len(shape)))
        sparse = context.uniform(0, 1, 4, *shape) < shares
        yield Probe("ordinary" if math.prod(shape) else "empty", [Listed(sparse.astype(context.dtype))])
        if shape == (3, 17):
            hazard, tensors = extreme_values(context, *shape)
            yield Probe(hazard, [tensors])


def _suppress_probes(context: ProbeContext) -> Iterator[Probe]:
    def probe(hazard: str, boxes: Any, scores: Any, *limits: float, **attributes: Any) -> Probe:
        numbers = [np.array([limit], context.dtype if i else np.int64) for i, limit in enumerate(limits)]
        tensors: list[Array | Listed] = [Listed(context.cast(boxes)), Listed(context.cast(scores)), *numbers]
        return Probe(hazard, tensors, attributes, constant=dict.fromkeys(range(2, 5), True))

    starts, sizes = context.uniform(0, 4, 6, 2, 12, 2), context.uniform(1, 4, 6, 2, 12, 2)
    boxes = np.concatenate([starts, starts + sizes], axis=-1)
    scores = context.uniform(0, 1, 6, 2, 2, 12)
    ordinary = probe("ordinary", boxes, scores, 5, 0.3, 0.2)
    yield ordinary
    if not is_main_variant(context):
        return
    yield replace(ordinary, hazard="fed-limits", constant={})
    yield probe("flipped-corners", boxes[..., [2, 1, 0, 3]], scores, 5, 0.3, 0.2)
    yield probe("nothing-selected", boxes, scores / 8, 5, 0.3, 0.2)
    centred = np.concatenate([starts, sizes], axis=-1)
    yield probe("center_point_box=1", centred, scores, 5, 0.3, center_point_box=1)
    yield probe("negative-scores", boxes, scores - 0.5, 12, 0.5)
    yield probe("no-thresholds", boxes, scores, 12)
    yield probe("no-limit", boxes, scores)
    yield probe(LARGE_INTEGERS, boxes, scores, 2**63 - 1, 0.5, 0.1)
    yield probe("overlap-at-threshold", [[[[0, 0, 2, 2], [0, 0, 2, 1]]]], [[[[0.9, 0.8]]]], 2, 0.5, 0.1)


OPERATORS = (
    Operator(
        "TopK",
        _top_k,
        EXACT,
        with_large(_top_k_probes, large.top_k),
        spec=Spec(constraints=constraints.top_k, constant_inputs=("K",), silent_on_nan=True),
        in_graphs=InGraphs(picks=True),
        fuzzing=ForFuzzing(draw="layouts.top_k"),
    ),
    Operator("Unique", _unique, EXACT, _unique_probes, spec=Spec(constraints=constraints.unique)),
    Operator(
        "NonZero",
        _non_zero,
        EXACT,
        with_large(_non_zero_probes, large.non_zero),
        spec=Spec(constraints=constraints.non_zero),
    ),
    Operator(
        "NonMaxSuppression",
        _suppress,
        EXACT,
        with_large(_suppress_probes, large.suppress),
        spec=Spec(constraints=constraints.suppress, readings=_suppress_readings),
    ),
)
