"""Ways to turn many points into one call. See `operator.Batching`."""

from dataclasses import replace

import numpy as np

from ovcheck.operators import Call


def broadcasting(call: Call) -> Call:
    """One call for all points, for an operator that broadcasts all inputs against each other."""
    rank = max(tensor.ndim for tensor in call.given)
    aligned = [
        None if rows is None else rows.reshape(len(rows), *[1] * (rank - rows.ndim), *rows.shape[1:])
        for rows in call.inputs
    ]
    if "axis" not in call.node.attributes:
        return replace(call, inputs=tuple(aligned))
    # Before opset 7, a smaller second input lines up from this axis of the first.
    second = call.raw(1)
    several_elements_a_point = second.size > len(second)
    if second.ndim < rank and several_elements_a_point:
        leading = call.get("axis") % (rank - 1)
        trailing = rank - second.ndim - leading
        aligned[1] = second.reshape(len(second), *[1] * leading, *second.shape[1:], *[1] * trailing)
    return Call(call.node.with_attributes(axis=0), tuple(aligned))


def first_input(call: Call) -> Call | None:
    """One call for all points, or None unless only the first input varies.

    The other inputs must align with the last axes of the first.
    """
    others = call.inputs[1:]
    if any(rows is not None and len(rows) > 1 for rows in others):
        return None
    return replace(call, inputs=(call.raw(0), *(None if rows is None else rows[0, ...] for rows in others)))


def along_axis(call: Call) -> Call | None:
    """Like `first_input`, for an operator with an `axis`, which moves past the axis of points."""
    stacked = first_input(call)
    if stacked is None:
        return None
    axis = stacked.get("axis")
    if axis is None or np.ndim(axis):
        return None
    return stacked.with_setting("axis", int(axis) + 1) if axis >= 0 else stacked


def along_axes(call: Call) -> Call | None:
    """Like `along_axis`, for a reduction over `axes`, where an empty list means all axes."""
    stacked = first_input(call)
    rank = call.raw(0).ndim - 1
    if stacked is None or rank == 0:
        return None
    axes = [int(axis) for axis in np.ravel(stacked.get("axes", []))]
    if not axes and stacked.get("noop_with_empty_axes"):
        return stacked
    return stacked.with_setting("axes", [axis + 1 if axis >= 0 else axis for axis in axes or range(rank)])
