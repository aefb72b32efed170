"""ONNX Runtime's own products with quantized weights."""

from ovcheck.numerics import dtypes
from ovcheck.operators.constraints.check import ANY, Check, Shape, Shapes, fits
from ovcheck.operators.constraints.products import gemm, matmul

_PER_COLUMN = "one for each column of B"


def _check_per_column(c: Check, key: str, length: int, what: str) -> None:
    """Demands `length` values for each of the N columns: as a matrix, or flat as older exporters write."""
    columns = c.get("N")
    if c.has(key) and c.shape(key) != (columns * length,):
        c.shaped(key, [columns, length], f"or [{columns * length}], as [N, {what}]")


def matmul_nbits(c: Check) -> Shapes:
    terms = c.get("K")
    columns = c.get("N")
    bits = c.get("bits")
    block = c.get("block_size")
    c.at_least("K", 1)
    c.at_least("N", 1)
    c.must(2 <= bits <= 8, "bits", "be from 2 to 8")
    c.must(block >= 16 and block.bit_count() == 1, "block_size", "be a power of two from 16 up")
    c.one_of("accuracy_level", 0, 1, 2, 3, 4)
    c.stop_if_broken()
    a = c.rank(0, 1, ANY)
    blocks = -(-terms // block)
    block_bytes = block * bits // 8
    c.shaped(0, [*a[:-1], terms], "with K values in each row")
    if c.shape(1) != (columns, blocks * block_bytes):
        c.shaped(1, [columns, blocks, block_bytes], "as [N, blocks, bytes in a block]")
    _check_per_column(c, "scales", blocks, "blocks")
    if c.has(3) and dtypes.is_float(c.call.raw(3).dtype):
        dtype = c.call.raw(3).dtype
        wanted = c.call.raw(2).dtype
        c.that(dtype == wanted, 3, f"must be uint8, or {wanted.name} as scales is, and is {dtype.name}")
        _check_per_column(c, "zero_points", blocks, "blocks")
    else:
        _check_per_column(c, "zero_points", -(-blocks * bits // 8), "bytes that hold a value for each block")
    if c.has(4) and c.shape(4) != (blocks * block,):
        c.shaped(4, [terms], "one for each of the K rows of weights")
    c.shaped("bias", [columns], "one for each of the N columns")
    return [(*a[:-1], columns)]


def _weights_product(c: Check, *scales: str) -> Shape:
    """The shape of A times quantized weights, with these scales and any bias.

    The optimizer takes the scales from a Mul of the product, so they may broadcast to it in any way.
    """
    (y,) = matmul(c)
    b = c.shape(1)
    columns = b[-1:] if len(b) > 1 else (1,)
    for key in scales:
        if not c.is_single(key):
            c.broadcasts_to(key, y, "the output's")
    if not c.is_single("b_zero_point"):
        batched = len(b) > 2 and len(c.shape("b_zero_point")) > 1
        c.shaped("b_zero_point", (*b[:-2], 1, *columns) if batched else columns, _PER_COLUMN)
    if c.has("bias"):
        bias = c.shape("bias")
        leading_ones = (1,) * (len(bias) - 1)
        if bias != leading_ones + columns:
            c.shaped("bias", columns, _PER_COLUMN)
        c.needs(len(bias) <= max(len(y), 1), "bias", "one axis", "more")
    return y


def dynamic_matmul(c: Check) -> Shapes:
    return [_weights_product(c, "b_scale")]


def matmul_to_float(c: Check) -> Shapes:
    a = c.rank(0, 1, ANY)
    scales = ["b_scale"]
    if c.shape("a_scale") != a[-1:]:  # a scale for each column of A need not broadcast to the product
        scales.append("a_scale")
    y = _weights_product(c, *scales)
    if not (c.is_single("a_zero_point") or fits(c.shape("a_zero_point"), a)):
        c.shaped("a_zero_point", a[-1:], "one for each column of A, or else a single value")
    return [y]


def quantized_gemm(c: Check) -> Shapes:
    c.single("a_scale", "a_zero_point", "y_scale", "y_zero_point")
    (y,) = gemm(c, right=3, bias=6)
    for key in ("b_scale", "b_zero_point"):
        if not c.is_single(key):
            c.shaped(key, y[1:], f"{_PER_COLUMN}, or else a single value")
    return [y]


def matmul_bnb4(c: Check) -> Shapes:
    block = c.get("block_size")
    c.at_least("K", 1)
    c.at_least("N", 1)
    c.must(block >= 16 and block.bit_count() == 1, "block_size", "be a power of two from 16 up")
    c.one_of("quant_type", 0, 1)
    c.one_of("transB", 0, 1)
    c.stop_if_broken()
    terms, columns = ("K", "N") if c.get("transB") else ("N", "K")
    count = c.get("K") * c.get("N")
    a = c.rank(0, 1, ANY)
    c.shaped(0, [*a[:-1], c.get(terms)], f"with {terms} values in each row")
    c.shaped(1, [-(-count // 2)], "one for every two of the N * K weights")
    c.shaped("absmax", [-(-count // block)], "one for each block of the N * K weights")
    return [(*a[:-1], c.get(columns))]
