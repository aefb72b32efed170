"""Activations and other elementwise formulas, spelled out in plainer operators."""

import math

from ovcheck.fuzzing.graphs.builder import Builder
from ovcheck.fuzzing.graphs.patterns.parts import Pattern, either_way, fed, one_of, row
from ovcheck.operators.draws import NodeInput


def _halved_gate(b: Builder, x: str, gate: str) -> str:
    """x * 0.5 * gate, mostly in this order, which is PyTorch's."""
    factors: list[NodeInput] = [x, 0.5, gate]
    if b.chance(0.35):
        b.rng.shuffle(factors)
    return either_way(b, "Mul", b.write("Mul", *factors[:2]), factors[2])


def _gelu(b: Builder, x: str) -> str:
    w = b.write
    x = w("Add", x, row(b, x)) if b.chance(0.5) else x
    scaled = w("Div", x, math.sqrt(2)) if b.chance(0.85) else w("Mul", x, math.sqrt(0.5))
    return _halved_gate(b, x, w("Add", w("Erf", scaled), 1))


def _tanh_gelu(b: Builder, x: str) -> str:
    w = b.write
    root = math.sqrt(2 / math.pi)
    if b.chance(0.6):
        inner = w("Mul", w("Add", x, w("Mul", w("Pow", x, 3), 0.044715)), root)
    else:
        inner = w("Mul", w("Mul", x, root), w("Add", w("Mul", w("Mul", x, 0.044715), x), 1))
    gelu = _halved_gate(b, x, w("Add", w("Tanh", inner), 1))
    return w("Mul", gelu, fed(b, b.shape(x))) if b.chance(0.7) else gelu  # as the gate of a GeGLU


def _gate(b: Builder, x: str) -> str:
    """Swish and its kin."""
    w = b.write
    beta = b.pick(1.702, 1, 2)
    return one_of(
        b,
        lambda: w("Mul", x, w("Sigmoid", x)),
        lambda: w("Mul", w("Mul", w("Sigmoid", x), x), fed(b, b.shape(x))),
        lambda: w("Mul", x, w("Sigmoid", w("Mul", x, beta))),
        lambda: w("Div", x, w("Add", w("Exp", w("Neg", x if beta == 1 else w("Mul", x, beta))), 1)),
        lambda: w("Mul", x, w("Tanh", w("Softplus", x))),
        lambda: w("Mul", x, w("Tanh", w("Log", w("Add", w("Exp", x), 1)))),
        lambda: w("Log", w("Add", w("Exp", x), 1)),
        lambda: w("Div", x, w("Add", w("Abs", x), 1)),
        lambda: w("Mul", x, w("HardSigmoid", x, alpha=1 / 6)),
    )


def _hard_swish(b: Builder, x: str) -> str:
    w = b.write
    shifted = w("Add", x, 3)
    clipped = w("Clip", shifted, 0, 6) if b.chance(0.5) else w("Min", w("Relu", shifted), 6)
    gated = w("Mul", x, clipped) if b.chance(0.6) else clipped
    return w("Div", gated, 6) if b.chance(0.5) else w("Mul", gated, 1 / 6)


def _rectifier(b: Builder, x: str) -> str:
    w = b.write
    slope = b.pick(0.25, 0.5, 2, -1)
    return one_of(
        b,
        lambda: w("Max", x, w("Mul", x, slope)),
        lambda: w("Add", w("Relu", x), w("Mul", w("Neg", w("Relu", w("Neg", x))), slope)),
        lambda: w("Sub", w("Relu", x), w("Mul", w("Relu", w("Neg", x)), slope)),
        lambda: w("Add", w("Relu", x), w("Mul", w("Mul", w("Sub", x, w("Abs", x)), slope), 0.5)),
        lambda: w("Where", w("Greater", x, 0), x, w("Mul", x, slope)),
        lambda: w("Min", w("Max", x, b.pick(0, -1, 2)), b.pick(1, 6)),
        lambda: w("Max", w("Min", x, b.pick(1, 6)), b.pick(0, -1, 2)),
    )


def _reciprocal(b: Builder, x: str) -> str:
    other = b.operand(b.shape(x), b.dtype)
    divisor = x if b.values[x].all() else b.give(b.data(b.shape(x), b.dtype, positive=True), constant=False)
    inverse = b.write("Div", 1, divisor)
    return either_way(b, "Mul", inverse, other)


def _negated_choice(b: Builder, x: str) -> str:
    condition = b.write(b.pick("Less", "Equal", "Greater"), x, b.operand(b.shape(x), b.dtype))
    return b.write("Where", b.write("Not", condition), x, b.operand(b.pick((), b.shape(x)), b.dtype))


def _biased_gelu(b: Builder, x: str) -> str:
    """A bias before the Gelu operator, or before ONNX Runtime's own where the opset has none."""
    biased = either_way(b, "Add", x, row(b, x))
    if b.opset < 20:
        return b.write(b.pick("com.microsoft.Gelu", "com.microsoft.FastGelu"), biased)
    return b.write("Gelu", biased, approximate=b.pick(None, "tanh"))


def _bounded_twice(b: Builder, x: str) -> str:
    """Two bounds in a row, whose ranges may overlap, touch or miss each other."""
    for _ in range(2):
        low, high = sorted(b.rng.sample((-2, -1, 0, 0, 1, 2, 6), 2))
        op = b.pick("Clip", "Clip", "Clip", "Relu", "Min", "Max")
        if op == "Clip":
            x = b.write(op, x, b.pick(low, low, None), b.pick(high, high, None))
        elif op == "Relu":
            x = b.write(op, x)
        else:
            x = b.write(op, x, b.pick(low, high))
    return x


PATTERNS = (
    Pattern(_gelu, weight=6),
    Pattern(_tanh_gelu, weight=6),
    Pattern(_biased_gelu, float32_only=True),
    Pattern(_gate, weight=4),
    Pattern(_hard_swish, weight=2),
    Pattern(_rectifier, weight=3),
    Pattern(_bounded_twice, floats_only=False, weight=2),
    Pattern(_reciprocal, floats_only=False, weight=2),
    Pattern(_negated_choice, floats_only=False, weight=2),
)
