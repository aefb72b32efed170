"""Operators that rearrange, repeat, pad or create tensors."""

import math
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from ovcheck.ir.schemas import onnx_type
from ovcheck.numerics.edges import edges
from ovcheck.numerics.sources import Listed
from ovcheck.operators import (
    EXACT,
    Array,
    Budget,
    Call,
    ForFuzzing,
    InGraphs,
    Numerics,
    Operator,
    Spec,
    Truth,
    dtypes,
    exactly,
)
from ovcheck.operators.constraints import shape as constraints
from ovcheck.operators.onnx_reference import data_movement, unspecified
from ovcheck.operators.probe import Probe, ProbeContext, ints
from ovcheck.operators.probes import large
from ovcheck.operators.probes.layouts import (
    Layout,
    distinct,
    extreme_values,
    fed,
    hazard_of,
    is_main_or_new_opset,
    is_main_variant,
    moving,
    settings_to_probe,
)
from ovcheck.operators.probes.real_sizes import HEAD, REAL_SIZE, TOKENS, with_large
from ovcheck.operators.probes.values import LARGE_INTEGERS

_CUBE = (3, 3, 3)  # with equal axes, a wrong axis still gives the right shape


def _pad(call: Call) -> Truth | list[Truth]:
    x = call.x
    mode = call.get("mode")
    pads = np.reshape(call.get("pads", call.get("paddings")), (2, -1))
    axes = [int(axis) % x.ndim for axis in call.get("axes", range(x.ndim))]
    widths = np.zeros((x.ndim, 2), int)
    widths[axes] = pads.T
    added, removed = np.maximum(widths, 0), np.maximum(-widths, 0)
    kept = np.array(x.shape) - removed.sum(axis=1)
    # What is left of an axis must be long enough to copy from.
    needed = added.max(axis=1, initial=0) + 1 if mode == "reflect" else added.any(axis=1)
    if mode != "constant" and ((kept < needed) & widths.any(axis=1)).any():
        return unspecified(call, "the pads remove or copy more elements than the axis has")

    def crop(tensor: Array) -> Array:
        return tensor[tuple(slice(a, n - b) for (a, b), n in zip(removed, tensor.shape, strict=True))]

    def extend(tensor: Array) -> Array:
        if not added.any():
            return tensor
        if mode != "constant":
            return np.asarray(np.pad(tensor, added, mode))
        fill = np.asarray(call.get("constant_value", call.get("value", 0))).reshape(())
        return np.pad(tensor, added, constant_values=fill.astype(tensor.dtype))

    value = crop(extend(x))
    order_matters: Array | bool = False
    if mode != "constant" and removed.any():
        order_matters = ~dtypes.same_values(value, extend(crop(x)))
    return exactly(value, call.dtype).undefined_where(
        order_matters, "the spec does not say whether negative pads apply before or after positive ones"
    )


def _pad_probes(context: ProbeContext) -> Iterator[Probe]:
    yield from moving(((3, 3), {"pads": [1, 0, 2, 1]}))(context)
    if context.main_opset and not context.floating and context.dtype != dtypes.BOOL:
        yield Probe(LARGE_INTEGERS, [distinct(context, 3), ints(1, 2), Listed(edges(context.dtype))])
    if not (context.main_dtype and is_main_or_new_opset(context)):
        return
    modes = ["constant", "reflect", "edge"]
    if context.opset >= 19:
        modes.append("wrap")
    for mode in modes:
        layouts: list[Layout] = [
            ((3, 3), {"pads": [2, 0, 1, 2]}),
            ((2, 3, 4, 4), {"pads": [0, 0, 1, 2, 0, 0, 3, 1]}),
            ((3, 3, 3, 3), {"pads": [1, 2, 0, 0, 2, 1, 0, 0]}),
            ((3, 3, 3), {"pads": [1, 0, 2, 1], "axes": [-1, 0]}),
            ((4, 4), {"pads": [-1, 1, -1, 2]}),
            ((6,), {"pads": [-1, 2]}),
        ]
        if mode != "reflect":  # reflect cannot pad by more than an axis holds
            layouts.append(((2, 2), {"pads": [5, 0, 3, 4]}))
        for shape, attributes in settings_to_probe(context, layouts):
            hazard = f"mode={mode}"
            if min(attributes["pads"]) < 0:
                hazard += ",negative-pads"
            if "axes" in attributes:
                hazard += ",axes"
            yield Probe(hazard, [distinct(context, *shape)], {"mode": mode, **attributes})
        if context.main_opset:
            yield from fed(context, f"mode={mode}", distinct(context, 3, 3), {"mode": mode, **layouts[0][1]})
    yield Probe("constant_value", [distinct(context, 3, 3)], {"pads": [0, 1, 1, 0], "constant_value": -1.5})
    if context.main_opset:
        fills = Listed(context.cast([2.5, -np.inf, np.inf, np.nan]))
        yield Probe("fed,constant_value", [distinct(context, 3), ints(1, 2), fills])
        yield Probe("constant_value", [distinct(context, 3)], {"pads": [1, 1], "constant_value": -np.inf})
        yield Probe("empty", [distinct(context, 0, 2)], {"pads": [1, 0, 1, 0], "constant_value": 7})


def _transpose_probes(context: ProbeContext) -> Iterator[Probe]:
    yield from moving(*_TRANSPOSES)(context)
    if is_main_variant(context):
        for perm in ([0, 2, 1, 3], [0, 2, 3, 1]):
            yield Probe(f"perm,{REAL_SIZE}", [context.normal(1, TOKENS, 12, HEAD)], {"perm": perm})


def _concat_probes(context: ProbeContext) -> Iterator[Probe]:
    hazard, tensors = extreme_values(context, 3, 17)
    yield Probe("ordinary", [distinct(context, 3, 17), distinct(context, 3, 2)], {"axis": 1})
    yield Probe(hazard, [tensors, distinct(context, 3, 2)], {"axis": 1})
    if is_main_variant(context):
        for axis in (0, 1, -1, -3):
            yield Probe(f"axis={axis}", [context.normal(*_CUBE) for _ in range(3)], {"axis": axis})
        yield Probe("channels", [context.normal(2, count, 2, 2) for count in (8, 3, 16)], {"axis": 1})
        yield Probe("operand-count", [context.normal(3, 3)], {"axis": 0})
        yield Probe("empty", [context.normal(2, 0), context.normal(2, 3)], {"axis": 1})
        operands = [context.normal(2), context.normal(3)]
        yield Probe("constant-operand", operands, {"axis": 0}, constant={0: True})
        cache = [context.normal(1, 4, length, HEAD) for length in (35, 1)]
        yield Probe(f"axis=2,one-query,{REAL_SIZE}", cache, {"axis": 2})


def _split_probes(context: ProbeContext) -> Iterator[Probe]:
    yield from moving(
        ((6, 6), {"split": [1, 5], "axis": 1}),
        ((6, 6), {"num_outputs": 3}),
        ((7, 7), {"num_outputs": 3, "axis": -1}),
        ((10,), {"num_outputs": 4}),
        ((4, 4), {"num_outputs": 1}),
        ((4, 4, 4), {"split": [2, 1, 1], "axis": -2}),
        ((4, 4), {"split": [3, 0, 1]}),
    )(context)
    if context.main_dtype and context.opset < 18:
        yield Probe("equal-parts", [distinct(context, 6, 6)], outputs=3)


def _created_types(context: ProbeContext) -> list[ProbeContext]:
    """A context for each type to probe, where an attribute sets the output's type."""
    types = dtypes.COMMON_TYPES if is_main_variant(context) else [dtypes.FLOAT32]
    return [replace(context, dtype=dtype) for dtype in types]


def _constant_probes(context: ProbeContext) -> Iterator[Probe]:
    for typed in _created_types(context):
        yield Probe(f"value={typed.dtype.name}", [], {"value": edges(typed.dtype)})
    if context.main_opset:
        floats = {"value_float": 0.1, "value_floats": [0.1, -2.0]}
        settings = {**floats, "value_int": -3, "value_ints": [2**40, 1]}
        for name, value in settings.items():
            yield Probe(name, [], {name: value})


def _constant_of_shape_probes(context: ProbeContext) -> Iterator[Probe]:
    for typed in _created_types(context):
        value = typed.cast([-np.inf]) if typed.floating else edges(typed.dtype)[-1:]
        yield Probe(f"value={typed.dtype.name}", [ints(2, 3)], {"value": value}, constant={0: False})
    if context.main_opset:
        yield Probe("defaults", [Listed(ints([2, 3], [1, 17], [2, 0]))], constant={0: False})
        yield Probe("constant-operand", [ints(3, 1, 2)], {"value": np.array([0.1], np.float32)})
        yield Probe("scalar", [ints()])


def _range(call: Call) -> Truth | list[Truth]:
    start, limit, delta = (call.wide(position).reshape(()) for position in range(3))
    if delta == 0 or not np.isfinite([start, limit, delta]).all():
        return unspecified(call, "the spec gives no result for a delta of 0, or an input that is not finite")
    first, last, step = (Fraction(*item.item().as_integer_ratio()) for item in (start, limit, delta))
    count = max(math.ceil((last - first) / step), 0)
    if not dtypes.is_float(call.dtype):
        low, high = dtypes.integer_range(call.dtype)
        if not low <= last - first <= high:
            return unspecified(call, "limit - start overflows the integer type")
        return Truth((start + np.arange(count) * delta).astype(call.dtype), call.dtype)
    rounded = (call.raw(1) - call.raw(0)) / call.raw(2)
    if max(np.ceil(rounded.astype(np.float64)).item(), 0) != count:
        return unspecified(call, "rounding decides the number of elements")
    steps = np.arange(count)
    # The operator's function body adds delta over and over, so the error may grow with each step.
    return Truth(start + steps * delta, call.dtype, steps + 2.0, scale=abs(start) + steps * abs(delta))


def _range_probes(context: ProbeContext) -> Iterator[Probe]:
    triples: dict[str, list[Any]] = {"ordinary": [(3, 9, 3), (0, 17, 1), (10, 3, -2), (-5, 6, 4), (1, 2, 5)]}
    triples["empty"] = [(3, 3, 1), (5, 1, 1), (1, 5, -1)]
    if context.floating:
        triples["fractions"] = [(0.5, 3, 0.75), (0, 1.05, 0.1), (1, -1, -0.375), (-0.25, 0.25, 1)]
    else:
        high = dtypes.integer_range(context.dtype)[1]
        starts = [start for start in (2**24, 2**31 - 2, 2**53, high - 9) if start + 9 <= high]
        triples[LARGE_INTEGERS] = [(start, start + 5, 1) for start in starts] + [(0, high // 2, high // 8)]
    for hazard, rows in triples.items():
        columns = np.array(rows, context.dtype).T
        yield Probe(hazard, [Listed(column) for column in columns], constant=dict.fromkeys(range(3), False))
    if context.main_opset:
        yield Probe("constant-operand", [np.array(value, context.dtype) for value in (10, 3, -2)])


def _block_layouts(shape: tuple[int, ...], other: tuple[int, ...]) -> list[Layout]:
    return [
        (shape, {"blocksize": 2}),
        (shape, {"blocksize": 2, "mode": "CRD"}),
        (other, {"blocksize": 3}),
        (other, {"blocksize": 3, "mode": "CRD"}),
        (shape, {"blocksize": 1}),
    ]


def _eye_probes(context: ProbeContext) -> Iterator[Probe]:
    settings: list[dict[str, Any]] = [{}, {"k": 1}, {"k": -2}, {"k": 5}, {"k": -3}]
    settings += [{"dtype": onnx_type(dtype)} for dtype in (dtypes.INT64, dtypes.FLOAT16)]
    for attributes in settings_to_probe(context, settings, everywhere=2):
        yield Probe(hazard_of(attributes), [distinct(context, 3, 4)], attributes)


_RESHAPES: list[Layout] = [
    ((2, 3, 4), {"shape": [4, 0, -1]}),
    ((2, 3, 4), {"shape": [-1]}),
    ((2, 3, 4), {"shape": [0, 0, 2, 1, 2]}),
    ((2, 3, 4), {"shape": [6, -1], "allowzero": 1}),
    ((0, 3, 4), {"shape": [3, 4, 0], "allowzero": 1}),
    ((2, 0, 4), {"shape": [4, 0, 2]}),
    ((1, 1), {"shape": []}),
    ((), {"shape": [1, 1]}),
]
_TRANSPOSES: list[Layout] = [
    (_CUBE, {"perm": [1, 2, 0]}),
    (_CUBE, {}),
    ((17, 35), {}),
    *(((3, 3, 3, 3), {"perm": perm}) for perm in ([0, 2, 3, 1], [0, 3, 1, 2], [0, 2, 1, 3], [0, 1, 2, 3])),
    ((2, 1, 3, 1, 2), {"perm": [3, 4, 1, 0, 2]}),
    ((2,) * 7, {"perm": [6, 0, 4, 2, 5, 1, 3]}),
    ((2, 0, 3), {}),
]
_FLATTENINGS: list[Layout] = [((2, 3, 4), {"axis": axis}) for axis in (2, 0, 1, 3, -1, -3)]
_SQUEEZES: list[Layout] = [
    ((1, 3, 1, 2), {"axes": [2]}),
    ((1, 3, 1, 2), {}),
    ((1, 3, 1, 1), {"axes": [-1, 0]}),
    ((1, 1), {}),
    ((2, 3), {}),
]
_UNSQUEEZES: list[Layout] = [
    ((3, 2), {"axes": [1]}),
    ((3, 2), {"axes": [3, 0]}),
    ((3, 2), {"axes": [-1, -4, 2]}),
    ((), {"axes": [0]}),
]
_EXPANSIONS: list[Layout] = [
    ((3, 1), {"shape": [3, 1, 3]}),
    ((3, 1, 3), {"shape": [3, 1]}),
    ((3,), {"shape": [3, 3]}),
    ((2, 3), {"shape": [1]}),
    ((), {"shape": [2, 17]}),
    ((1, 3), {"shape": [0, 1]}),
]
_TILINGS: list[Layout] = [
    ((2, 3), {"repeats": [3, 2]}),
    ((2, 2, 2), {"repeats": [1, 3, 1]}),
    ((2, 1, 2, 2), {"repeats": [2, 3, 1, 2]}),
    ((2, 3), {"repeats": [1, 1]}),
    ((2, 3), {"repeats": [0, 2]}),
]
_CROPS: list[Layout] = [
    ((5, 4), {"shape": [2, 7]}),
    ((4, 4, 4), {"shape": [7, 1], "axes": [-1, 0]}),
    ((5, 5), {"shape": [3, 7]}),
    ((5, 5), {"shape": [5], "axes": [1]}),
]
_SHAPE_SLICES = [{}, {"start": 1}, {"end": -1}, {"start": -2, "end": 9}, {"start": -9}]
_SHAPE_SLICES += [{"start": 2, "end": 1}]


def _squeeze(call: Call) -> Truth | list[Truth]:
    axes = None if call.get("axes") is None else tuple(np.ravel(call.get("axes")))
    if axes == ():
        return unspecified(call, "the spec does not say whether empty axes mean none or all")
    return exactly(np.squeeze(call.raw(0), axes))


def _unsqueeze(call: Call) -> Truth:
    return exactly(np.expand_dims(call.raw(0), tuple(np.ravel(call.get("axes")))))


def _flatten(call: Call) -> Truth:
    x = call.raw(0)
    axis = call.get("axis")
    return exactly(x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


def _why_parts_do_not_fit(call: Call) -> str:
    """Why a Split into equal parts has no result, or "" if it has one. Only the last part may be smaller."""
    length = call.raw(0).shape[call.get("axis", 0)]
    parts = len(call.node.outputs)
    bad = call.get("split") is None and -(-length // parts) * (parts - 1) > length
    return f"the spec does not say how to split {length} elements into {parts} parts" if bad else ""


_MODES = {"mode": ("DCR", "CRD")}

_DEPTHS = _block_layouts((2, 8, 2, 3), (1, 18, 2, 2))
OPERATORS = (
    data_movement(
        "Reshape",
        moving(*_RESHAPES, feeding=5),
        spec=Spec(constraints=constraints.reshape, constant_inputs=("shape",)),
        in_graphs=InGraphs(keeps_values=True),
        fuzzing=ForFuzzing(draw="layouts.reshape"),
    ),
    # onnx.reference misplaces unsorted axes before opset 13, and cannot flatten every empty tensor.
    Operator(
        "Flatten",
        _flatten,
        EXACT,
        moving(*_FLATTENINGS),
        spec=Spec(constraints=constraints.flatten),
        in_graphs=InGraphs(keeps_values=True),
    ),
    Operator(
        "Squeeze",
        _squeeze,
        EXACT,
        moving(*_SQUEEZES, everywhere=2, feeding=3),
        spec=Spec(constraints=constraints.squeeze, constant_inputs=("axes",)),
        in_graphs=InGraphs(keeps_values=True),
        fuzzing=ForFuzzing(draw="layouts.squeeze"),
    ),
    Operator(
        "Unsqueeze",
        _unsqueeze,
        EXACT,
        moving(*_UNSQUEEZES, feeding=3),
        spec=Spec(constraints=constraints.unsqueeze, constant_inputs=("axes",)),
        in_graphs=InGraphs(keeps_values=True),
        fuzzing=ForFuzzing(draw="layouts.unsqueeze"),
    ),
    data_movement(
        "Transpose",
        _transpose_probes,
        spec=Spec(constraints=constraints.transpose),
        in_graphs=InGraphs(keeps_values=True),
    ),
    data_movement(
        "Concat",
        _concat_probes,
        spec=Spec(constraints=constraints.concat),
        in_graphs=InGraphs(joins=True, moves="all", carries_sizes=True),
        fuzzing=ForFuzzing(draw="layouts.concat"),
    ),
    data_movement(
        "Split",
        _split_probes,
        _why_parts_do_not_fit,
        spec=Spec(constraints=constraints.split, constant_inputs=("split",)),
        in_graphs=InGraphs(picks=True, moves="first", carries_sizes=True),
        fuzzing=ForFuzzing(draw="layouts.split"),
    ),
    data_movement(
        "Expand",
        moving(*_EXPANSIONS, feeding=2),
        spec=Spec(constraints=constraints.expand, constant_inputs=("shape",)),
        in_graphs=InGraphs(picks=True, moves="first"),
        fuzzing=ForFuzzing(draw="layouts.expand"),
    ),
    data_movement(
        "Tile",
        moving(*_TILINGS),
        spec=Spec(constraints=constraints.tile, constant_inputs=("repeats", "axis")),
        in_graphs=InGraphs(picks=True, moves="first"),
        fuzzing=ForFuzzing(draw="layouts.tile"),
    ),
    data_movement(
        "DepthToSpace",
        moving(*_DEPTHS, everywhere=2),
        spec=Spec(constraints=constraints.depth_to_space, choices=_MODES),
        in_graphs=InGraphs(picks=True),
    ),
    data_movement(
        "SpaceToDepth",
        moving(*_block_layouts((2, 2, 4, 6), (1, 2, 6, 6))),
        spec=Spec(constraints=constraints.space_to_depth, choices=_MODES),
        in_graphs=InGraphs(picks=True),
    ),
    data_movement(
        "CenterCropPad",
        with_large(moving(*_CROPS), large.center_crop_pad),
        spec=Spec(constraints=constraints.center_crop_pad, constant_inputs=("shape",)),
    ),
    data_movement(
        "Shape",
        moving(*(((2, 3, 4), item) for item in _SHAPE_SLICES), ((), {}), ((2, 0), {})),
        spec=Spec(constraints=constraints.shape_of),
        in_graphs=InGraphs(measures=True),
    ),
    data_movement(
        "Size",
        moving(((2, 3, 4), {}), ((), {}), ((2, 0), {})),
        spec=Spec(constraints=constraints.size_of),
        in_graphs=InGraphs(measures=True),
    ),
    data_movement("EyeLike", _eye_probes, spec=Spec(constraints=constraints.eye_like)),
    data_movement(
        "Constant",
        with_large(_constant_probes, large.constant),
        spec=Spec(constraints=constraints.constant),
        in_graphs=InGraphs(makes_constant=True),
        fuzzing=ForFuzzing(draw="layouts.constant"),
    ),
    data_movement(
        "ConstantOfShape",
        with_large(_constant_of_shape_probes, large.constant_of_shape),
        spec=Spec(constraints=constraints.constant_of_shape, constant_inputs=("input",)),
        in_graphs=InGraphs(makes_constant=True),
        fuzzing=ForFuzzing(draw="layouts.constant_of_shape"),
    ),
    Operator(
        "Pad",
        _pad,
        EXACT,
        _pad_probes,
        spec=Spec(
            constraints=constraints.pad,
            constant_inputs=("pads", "axes"),
            choices={"mode": ("constant", "reflect", "edge", "wrap")},
            renamed=("value", "constant_value"),
        ),
        in_graphs=InGraphs(moves="first"),
        fuzzing=ForFuzzing(draw="layouts.pad"),
    ),
    Operator(
        "Range",
        _range,
        Budget("i + 2 ULP of |start| + i |delta|, at element i"),
        with_large(_range_probes, large.number_range),
        spec=Spec(constraints=constraints.number_range, constant_inputs=("start", "limit", "delta")),
        numerics=Numerics(exact_if_possible=True),
    ),
)
