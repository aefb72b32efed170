"""ONNX Runtime's fused normalizations, activations and products."""

from collections.abc import Collection, Mapping, Sequence

from ovcheck.errors import suggest
from ovcheck.ir.schemas import standard_operators
from ovcheck.operators.constraints import products, rows, windows
from ovcheck.operators.constraints.check import ANY, OUTPUTS, Check, Shape, Shapes

_HIDDEN = "one for each hidden unit"
# The parameters of each activation, in the order of activation_params.
CONV_ACTIVATIONS: Mapping[str, Sequence[str]] = {
    **dict.fromkeys(("Relu", "Sigmoid", "Tanh"), ()),
    "LeakyRelu": ("alpha",),
    "Clip": ("min", "max"),
    "HardSigmoid": ("alpha", "beta"),
}
GEMM_ACTIVATIONS: Mapping[str, Sequence[str]] = {
    **dict.fromkeys(("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign"), ()),
    **dict.fromkeys(("LeakyRelu", "Elu", "Celu", "ThresholdedRelu"), ("alpha",)),
    **dict.fromkeys(("HardSigmoid", "ScaledTanh", "ParametricSoftplus"), ("alpha", "beta")),
    "Selu": ("alpha", "gamma"),
}


def biased_activation(c: Check) -> Shapes:
    x = c.rank(0, 1, ANY)
    c.shaped(1, x[-1:], f"one for each entry of the last axis of {c.name(0)}")
    return [x]


def simplified_normalization(c: Check) -> Shapes:
    c.must(c.get("stash_type") == 1 or not c.has_output(1), "stash_type", "be 1 for inv_std_var")
    return rows.layer_normalization(c)[:2]


def skip_normalization(c: Check) -> Shapes:
    x = c.rank(0, 2, 3, "as [batch, tokens, hidden] or [tokens, hidden]")
    if c.shape(1) not in (x, x[-2:], (1,) * (len(x) - 2) + x[-2:]):
        wanted = f"the shape of input, {list(x)}"
        if len(x) == 3:
            wanted += ", or that with a batch of 1 or none"
        c.needs(False, 1, wanted, c.shape(1))
    for position in range(2, len(c.call.inputs)):
        c.shaped(position, x[-1:], _HIDDEN)
    c.at_least("epsilon", 0)
    statistics = (*x[:-1], 1)
    return [x, statistics, statistics, x]


def embedding_normalization(c: Check) -> Shapes:
    words, positions, segments, gamma, beta = range(2, 7)  # the quantized operator has other names for them
    ids = c.rank(0, 2, why="as [batch, tokens]")
    hidden = c.rank(words, 2, why="as [words, hidden]")[1]
    for key in ("segment_ids", "mask"):
        c.shaped(key, ids, "that of input_ids")
    for position in (positions, segments):
        c.shaped(position, [None, hidden], f"as wide as {c.name(words)}")
    for position in (gamma, beta):
        c.shaped(position, [hidden], _HIDDEN)
    c.both_or_neither("segment_ids", "segment_embedding", "Give both or neither")
    c.stop_if_broken()
    if not c.has("position_ids"):
        length = c.shape(positions)[0]
        c.needs(length >= ids[1], positions, f"a row for each of the {ids[1]} tokens", length)
    elif c.shape("position_ids") != (1, ids[1]):
        c.shaped("position_ids", ids, "that of input_ids, or that with a batch of 1")
    c.at_least("epsilon", 0)
    c.one_of("mask_index_type", 0, 1)
    if c.get("mask_index_type") == 0:
        c.that(not c.has_output(1), OUTPUTS, "cannot hold mask_index with mask_index_type: 0")
    return [(*ids, hidden), ids[:1], (*ids, hidden)]


def quantized_embedding_normalization(c: Check) -> Shapes:
    c.single(*range(8, 18))  # the scales and zero points
    if c.has("segment_embedding"):
        for key in ("segment_embedding_scale", "segment_embedding_zero_point"):
            c.that(c.has(key), key, "is missing, which segment_embedding needs. Add it")
    return embedding_normalization(c)[:2]


def factor_axes(rank: int, batch: bool, last_two: bool) -> list[int]:
    """The order in which FusedMatMul takes a factor's axes. Transposing does not change a vector."""
    axes = [*range(1, rank - 1), 0, rank - 1] if batch else list(range(rank))
    if last_two:
        axes[-2:] = reversed(axes[-2:])
    return axes


def fused_matmul(c: Check) -> Shapes:
    if c.get("transBatchA") or c.get("transBatchB"):
        rank = len(c.rank(0, 3, ANY, "for transBatchA or transBatchB"))
        c.rank(1, rank, why="that of A, for transBatchA or transBatchB")

    def transposed(name: str) -> Shape:
        shape = c.rank(name, 1, ANY)
        axes = factor_axes(len(shape), c.get(f"transBatch{name}"), c.get(f"trans{name}"))
        return tuple(shape[axis] for axis in axes)

    a = transposed("A")
    b = transposed("B")
    inner = b[-2] if len(b) > 1 else b[0]
    c.needs(inner == a[-1], 1, f"the inner size of A, {a[-1]}, once both are transposed", inner)
    batch = c.broadcast(1, b[:-2], a[:-2], "the batch sizes of A")
    columns = b[-1:] if len(b) > 1 else ()
    return [(*batch, *a[-2:-1], *columns)]


def _checked_activation(c: Check, known: Collection[str], *, required: bool) -> str:
    """The name of the fused activation, or "" for none.

    A later release may fuse other operators too, so only a name that is no operator's is a mistake.
    """
    name = c.get("activation")
    if name is None:
        c.that(not required, "activation", f"is missing. Choose from: {', '.join(known)}")
    elif name not in (*known, "Silu") and name not in standard_operators():
        c.that(False, "activation", f"cannot be '{name}'. {suggest(name, known)}")
    return name or ""


def fused_gemm(c: Check) -> Shapes:
    activation = _checked_activation(c, GEMM_ACTIVATIONS, required=True)
    for name in GEMM_ACTIVATIONS.get(activation, ()):
        c.that(c.has(f"activation_{name}"), "activation", f"{activation} needs activation_{name}. Add it")
    return products.gemm(c)


def fused_conv(c: Check) -> Shapes:
    activation = _checked_activation(c, CONV_ACTIVATIONS, required=False)
    if names := CONV_ACTIVATIONS.get(activation):
        wanted = f"[{', '.join(names)}]"
        if given := c.get("activation_params"):
            c.needs(len(given) == len(names), "activation_params", f"{wanted} for {activation}", given)
        else:
            c.needs(False, "activation", f"activation_params: {wanted}", "none")
    (shape,) = windows.convolution(c)
    c.shaped("Z", shape, "the output's")
    return [shape]
