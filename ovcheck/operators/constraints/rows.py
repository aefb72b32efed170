"""Operators that work along axes: reductions, normalizations and losses."""

from ovcheck.operators.constraints.check import ANY, OUTPUTS, Check, Shape, Shapes, resized

_IMAGE = "as [batch, channels, ...]"
_PER_CHANNEL = "one for each channel"


def _reduced(c: Check, axes: list[int]) -> Shape:
    if c.get("keepdims"):
        return resized(c.shape(0), dict.fromkeys(axes, 1))
    return tuple(size for axis, size in enumerate(c.shape(0)) if axis not in axes)


def reduction(c: Check) -> Shapes:
    rank = len(c.shape(0))
    default = () if c.get("noop_with_empty_axes") else range(rank)
    return [_reduced(c, c.axes(rank, default))]


def arg_extreme(c: Check) -> Shapes:
    axis = c.axis(len(c.shape(0)))
    c.needs(c.shape(0)[axis], 0, f"an element to choose along axis {axis}", f"the shape {list(c.shape(0))}")
    return [_reduced(c, [axis])]


def along_axis(c: Check) -> Shapes:
    c.axis(len(c.shape(0)))
    return [c.shape(0)]


def layer_normalization(c: Check) -> Shapes:
    x = c.shape(0)
    for position in (1, 2):
        c.broadcasts_to(position, x, "that of X")
    axis = c.axis(len(x))
    statistics = resized(x, dict.fromkeys(range(axis, len(x)), 1))
    return [x, statistics, statistics]


def instance_normalization(c: Check) -> Shapes:
    x = c.rank(0, 3, ANY, _IMAGE)
    for position in (1, 2):
        c.shaped(position, x[1:2], _PER_CHANNEL)
    return [x]


def group_normalization(c: Check) -> Shapes:
    x = c.rank(0, 2, ANY, _IMAGE)
    groups = c.get("num_groups")
    divides = c.must(groups > 0 and x[1] % groups == 0, "num_groups", f"divide the {x[1]} channels")
    for position in (1, 2):
        if c.opset >= 21:
            c.shaped(position, x[1:2], _PER_CHANNEL)
        elif divides:
            c.shaped(position, [groups], "one for each group before opset 21")
    return [x]


def batch_normalization(c: Check) -> Shapes:
    x = c.rank(0, 1, ANY, _IMAGE)
    channels = x[1:2] or (1,)
    # With spatial=0, only opset 7 says that there is a value for each position too.
    by_position = not c.get("spatial", 1) and (c.opset >= 7 or len(c.shape(1)) > 1)
    each = x[1:] if by_position else channels
    why = f"{_PER_CHANNEL} and position" if len(each) > 1 else _PER_CHANNEL
    for position in range(1, 5):
        c.shaped(position, each, why)
    training = c.get("training_mode")  # None at the opsets that lack it
    count = len(c.call.node.outputs)
    if training:
        c.that(count == 3, OUTPUTS, f"must be all 3 with training_mode: 1, and are {count}")
    elif training is not None:
        c.that(count == 1, OUTPUTS, f"must be Y alone without training_mode: 1, and are {count}")
    return [x, each, each]


def mean_variance_normalization(c: Check) -> Shapes:
    c.axes(len(c.shape(0)))
    return [c.shape(0)]


def lp_normalization(c: Check) -> Shapes:
    c.one_of("p", 1, 2)
    return along_axis(c)


def local_response(c: Check) -> Shapes:
    c.at_least("size", 1)
    x = c.rank(0, 3, ANY, _IMAGE)
    c.bounded("size", "padding", resized(x, {1: max(c.get("size") - 1, 0)}))
    return [x]


def dropout(c: Check) -> Shapes:
    c.scalar("ratio", "training_mode")
    c.must(0 <= c.number("ratio", 0) < 1, "ratio", "be from 0 to below 1")
    return [c.shape(0)] * 2


def loss(c: Check) -> Shapes:
    x = c.rank(0, 2, ANY, "as [batch, classes, ...]")
    labels = (x[0], *x[2:])
    c.shaped(1, labels, "one for each sample")
    c.shaped(2, x[1:2], "one for each class")
    return [labels if c.get("reduction") == "none" else (), x]
