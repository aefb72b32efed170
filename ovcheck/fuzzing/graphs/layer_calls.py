"""Calls of products, windows and normalizations, with weights that fit a given tensor."""

from typing import Any

from ovcheck.fuzzing.draft import Unfit
from ovcheck.fuzzing.graphs.builder import Builder
from ovcheck.fuzzing.graphs.layout_calls import DrawCall
from ovcheck.fuzzing.graphs.quantizing import bias, maybe_dequantized
from ovcheck.fuzzing.graphs.record_calls import drawn_settings
from ovcheck.operators.constraints.check import Shape

# The ranks of the data, the commonest most often.
RANKS = {
    "Gemm": (2,),
    "MatMul": (1, 2, 2, 2, 3, 3, 3, 4),
    "BatchNormalization": (2, 3, 4, 4),
    **dict.fromkeys(("Conv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool"), (3, 4, 4, 4, 4, 5)),
    **dict.fromkeys(("GlobalAveragePool", "GlobalMaxPool", "InstanceNormalization", "Resize"), (3, 4, 4)),
}


def _shape(b: Builder, op: str, x: str) -> Shape:
    if not min(RANKS[op]) <= len(b.shape(x)) <= max(RANKS[op]) + (op == "MatMul"):
        raise Unfit
    # The spec does not say what a window over no channels, or over nothing, gives.
    if min(RANKS[op]) > 2 and 0 in b.shape(x)[1:]:
        raise Unfit
    return b.shape(x)


def _matmul(b: Builder, op: str, x: str) -> str:
    shape, swapped = _shape(b, op, x), b.chance(0.25)
    inner = shape[-2:][0] if swapped else shape[-1]
    matrix = (b.size(), inner) if swapped else (inner, b.size())
    batch = b.pick(
        (), (), (), shape[:-2], (1,), (*(b.pick(1, size) for size in shape[:-2]),), (1, *shape[:-2])
    )
    own = (inner,) if b.chance(0.2) else (*batch, *matrix)
    other = maybe_dequantized(b, own, b.dtype, axis=len(own) - 1)
    return b.write(op, other, x) if swapped else b.write(op, x, other)


def _gemm(b: Builder, op: str, x: str) -> str:
    swapped, own, other = b.chance(0.15), b.chance(0.25), b.chance(0.4)
    outer, inner = _shape(b, op, x)[:: -1 if own != swapped else 1]
    size = b.size()
    weights = maybe_dequantized(
        b, (inner, size)[:: -1 if other != swapped else 1], b.dtype, axis=int(not other)
    )
    rows, columns = (size, outer) if swapped else (outer, size)
    shape = b.pick((columns,), (columns,), (columns,), (), (1,), (1, columns), (rows, 1), (rows, columns))
    added = bias(b, shape, x, weights) if b.chance(0.7) else None
    first, second = (other, own) if swapped else (own, other)
    factors = {name: b.pick(None, None, 0.5, 2, 3 * (name == "alpha")) for name in ("alpha", "beta")}
    operands = (weights, x) if swapped else (x, weights)
    return b.write(op, *operands, added, transA=int(first) or None, transB=int(second) or None, **factors)


def _window(b: Builder, sizes: Shape, *, dilates: bool) -> dict[str, Any]:
    kernel = [b.pick(1, 2, 2, 3) for _ in sizes]
    settings: dict[str, Any] = {"kernel_shape": kernel}
    if b.chance(0.4):
        settings["pads"] = [b.rng.randrange(size) for size in kernel * 2]
    elif b.chance(0.25):
        settings["auto_pad"] = b.pick("SAME_UPPER", "SAME_LOWER", "VALID")
    else:
        kernel[:] = [min(pair) or 1 for pair in zip(kernel, sizes, strict=True)]
    for name, share in (("strides", 0.3), ("dilations", 0.1 * dilates)):
        settings[name] = [b.pick(1, 2) for _ in sizes] if b.chance(share) else None
    return settings


def _convolution(b: Builder, op: str, x: str) -> str:
    _, channels, *sizes = _shape(b, op, x)
    settings = _window(b, tuple(sizes), dilates=True)
    group = b.pick(1, 1, 1, channels or 1, 2 - channels % 2)
    each = b.size() if group == 1 else b.pick(1, 1, 2)
    leading = (each * group, channels // group) if op == "Conv" else (channels, each)
    weights = maybe_dequantized(b, (*leading, *settings["kernel_shape"]), b.dtype, axis=int(op != "Conv"))
    if b.chance(0.5):
        del settings["kernel_shape"]
    added = bias(b, (each * group,), x, weights) if b.chance(0.5) else None
    return b.write(op, x, weights, added, group=group if group > 1 else None, **settings)


def _pool(b: Builder, op: str, x: str) -> str:
    shape = _shape(b, op, x)
    drawn = drawn_settings(b, op, shape) | {"auto_pad": None, "storage_order": None}
    return b.write(op, x, **drawn | _window(b, shape[2:], dilates=op == "MaxPool"))


def _by_channel(b: Builder, op: str, x: str) -> str:
    shape, count = _shape(b, op, x)[1:2], 4 if op == "BatchNormalization" else 2
    weights = [b.data(shape, b.dtype, positive=at == 3) for at in range(count)]
    return b.write(op, x, *weights, epsilon=b.pick(None, None, 1e-3, 0.25))


def _by_row(b: Builder, op: str, x: str) -> str:
    settings = drawn_settings(b, op, b.shape(x)) | ({"axis": None} if b.chance(0.5) else {})
    shape = b.shape(x)[-1 if settings.get("axis") is None else settings["axis"] :]
    count = b.pick(1, 2) if op == "LayerNormalization" else 1
    return b.write(op, x, *(b.operand(shape, b.dtype) for _ in range(count)), **settings)


LAYER_CALLS: dict[str, DrawCall] = {
    "MatMul": _matmul,
    "Gemm": _gemm,
    **dict.fromkeys(("Conv", "ConvTranspose"), _convolution),
    **dict.fromkeys(("MaxPool", "AveragePool", "LpPool"), _pool),
    **dict.fromkeys(("BatchNormalization", "InstanceNormalization"), _by_channel),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization"), _by_row),
}
