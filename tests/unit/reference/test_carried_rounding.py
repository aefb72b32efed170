"""What a node may round either way stays allowed in the nodes after it, and nothing more does."""

import ml_dtypes
import numpy as np
import pytest

from ovcheck import reference
from tests.unit.reference.test_graphs import floats, parsed, refused, truths_of

SCALE = np.float32(0.018658448)
TIE = floats(2.4722445, 1)  # in float32, the first is 132.5 steps
STORED = "<float s = {0.018658448}, uint8 z = {114}>"


def accepted(graph, candidates, **inputs):
    return [not refused(graph, np.asarray(got), **inputs).any() for got in candidates]


def test_a_tie_may_move_its_own_element_by_one_step():
    graph = parsed(
        f"""g (float[2] x) => (float[2] y) {STORED} {{
            q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z) }}"""
    )
    steps = [(132, 54), (133, 54), (135, 54), (131, 54), (133, 53)]
    assert accepted(graph, [floats(*item) * SCALE for item in steps], x=TIE) == [True] * 2 + [False] * 3


def test_a_quantized_output_is_still_judged_at_a_tie():
    graph = parsed(
        f"g (float[2] x) => (uint8[2] y) {STORED} {{ q = QuantizeLinear(x, s, z) y = Identity(q) }}"
    )
    assert accepted(graph, [np.uint8([q, 168]) for q in (246, 247, 250)], x=TIE) == [True, True, False]


def test_a_tie_at_the_end_of_the_range_does_not_wrap():
    graph = parsed(
        """g (float[2] x) => (float[2] y) <float s = {0.018658448}, uint8 z = {122}> {
            q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z) }"""
    )
    assert accepted(graph, [floats(q, 54) * SCALE for q in (132, 133, 100)], x=TIE) == [True, True, False]


@pytest.mark.parametrize(
    ("op", "shape"), [("QLinearMatMul", "1, 1"), ("QLinearConv", "1, 1, 1, 1")], ids=["matmul", "conv"]
)
def test_a_tie_of_an_integer_product_is_carried(op, shape):
    graph = parsed(
        f"""g (uint8[{shape}] x) => (float[{shape}] y)
            <float a = {{0.1}}, float one = {{1}}, uint8 z = {{0}}, uint8[{shape}] w = {{5}}> {{
            q = {op}(x, a, z, w, one, z, one, z) f = Cast <to = 1> (q) y = Mul(f, f) }}"""
    )
    x = np.full([1] * shape.count("1"), 41, np.uint8)
    results = [np.full(x.shape, y, np.float32) for y in (20**2, 21**2, 25**2)]
    assert accepted(graph, results, x=x) == [True, True, False]


def test_a_tie_in_a_dynamic_zero_point_is_carried():
    graph = parsed(
        """g (float[3] x) => (float[3] y) {
            q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z) }"""
    )
    results = [
        floats(*steps) * np.float32(2 / 255) for steps in [(-128, 38, 127), (-127, 38, 128), (-127, 48, 128)]
    ]
    assert accepted(graph, results, x=floats(-1, 0.3, 1)) == [True, True, False]


def test_an_integer_mean_may_go_either_way():
    graph = parsed(
        """g (int32[2, 2] x) => (float[2, 1] y) <int64[1] axes = {1}> {
            mean = ReduceMean(x, axes) y = Cast <to = 1> (mean) }"""
    )
    results = [floats(*item)[:, None] for item in [(-7, 3), (-8, 3), (-12, 3), (-7, 4)]]
    assert accepted(graph, results, x=np.int32([[-7, -8], [2, 4]])) == [True, True, False, False]


def test_an_integer_kernel_may_round_a_float_bias():
    graph = parsed(
        """g (uint8[1, 1] x) => (uint8[1, 1] y) <float s = {0.5}, uint8 z = {0}, uint8[1, 1] w = {4},
            float[1] b = {0.12}, float fine = {0.1}> {
            xf = DequantizeLinear(x, s, z) wf = DequantizeLinear(w, s, z)
            c = Gemm(xf, wf, b) y = QuantizeLinear(c, fine, z) }"""
    )
    assert accepted(graph, [np.uint8([[y]]) for y in (51, 50, 58)], x=np.uint8([[5]])) == [True, True, False]


@pytest.mark.parametrize(
    ("output", "tail", "step"),
    [
        ("float[2]", "y = DequantizeLinear(q, s, z)", SCALE),
        ("uint8[2]", "y = Transpose(q)", 1),
        ("float[4, 1]", "f = DequantizeLinear(q, s, z) t = Concat <axis = 0> (f, f) y = Flatten(t)", SCALE),
        ("float[4]", "f = DequantizeLinear(q, s, z) y = Concat <axis = 0> (f, x)", 0),
        ("float[2]", "f = DequantizeLinear(q, s, z) y = Exp(f)", 0),
        ("int64[1]", "y = Shape(q)", 0),
    ],
)
def test_an_output_has_a_step_while_it_is_only_moved(output, tail, step):
    graph = parsed(f"g (float[2] x) => ({output} y) {STORED} {{ q = QuantizeLinear(x, s, z) {tail} }}")
    assert np.all(truths_of(graph, x=TIE)["y"].step == step)


def test_each_point_keeps_its_own_step():
    graph = parsed(
        """g (float[2] x) => (float[2] y) {
            q, s, z = DynamicQuantizeLinear(x) f = DequantizeLinear(q, s, z) y = Identity(f) }"""
    )
    truth = reference.truths(graph, {"x": np.float32([[0, 255], [0, 510]])})["y"]
    assert [truth.take(point).step.tolist() for point in (0, 1)] == [[1, 1], [2, 2]]


def test_a_product_kept_wide_passes_near_a_pole():
    graph = parsed("g (float16[1] a, float16[1] b) => (float16[1] y) { t = Mul(a, b) y = Tan(t) }")
    a, b = np.float16([5.421875]), np.float16([2.607421875])
    results = [np.float16(np.tan(t.astype(float))) for t in (a * b, a.astype(float) * b)]
    assert accepted(graph, results, a=a, b=b) == [True, True]


@pytest.mark.parametrize(("code", "dtype"), [(10, np.float16), (16, ml_dtypes.bfloat16)])
def test_a_cast_to_a_narrow_float_may_be_left_out(code, dtype):
    graph = parsed(f"g (float[2] x) => (float[2] y) {{ t = Cast <to = {code}> (x) y = Cast <to = 1> (t) }}")
    x = floats(1.2345, 3)
    results = [x, x.astype(dtype).astype(np.float32), x * floats(1.0001, 1)]
    assert accepted(graph, results, x=x) == [True, True, False]


@pytest.mark.parametrize(
    ("tail", "finish"),
    [
        ("y = Tan(u)", np.tan),
        ("y = Reciprocal(u)", np.reciprocal),
        ("v = Abs(u) y = Div(a, v)", None),
        ("y = Floor(u)", np.floor),
        ("v = Mul(u, u) y = Sin(v)", lambda u: np.sin(u * u)),
    ],
)
def test_results_may_be_kept_wide_only_in_places(tail, finish):
    graph = parsed(
        f"""g (float16[n] a, float16[n] b, float16[n] c) => (float16[n] y) {{
            t = Mul(a, b) u = Sub(t, c) {tail} }}"""
    )
    a, b, c = (np.random.default_rng(0).normal(size=(3, 4000)) * 3).astype(np.float16)
    finish = finish or (lambda u: a / np.abs(u))
    for first, second in [(np.float16, np.float32), (np.float32, np.float16), (np.float32, np.float32)]:
        t = (a.astype(np.float32) * b).astype(first)
        u = (t.astype(np.float32) - c).astype(second)
        with np.errstate(all="ignore"):
            assert not refused(graph, finish(u.astype(np.float32)).astype(np.float16), a=a, b=b, c=c).any()


def test_one_overflow_may_be_kept_wide_and_another_not():
    graph = parsed(
        """g (float16[1] x) => (float16[1] y) {
            t = Mul(x, x) a = Sqrt(t) u = Mul(x, x) b = Div(t, u) y = Add(a, b) }"""
    )
    assert accepted(graph, [np.float16([y]) for y in (np.nan, 301, 300, 350)], x=np.float16([300])) == [
        True
    ] * 3 + [False]


@pytest.mark.parametrize("seed", range(3))
def test_some_of_many_ties_may_tip_others_through_integer_products(seed):
    graph = parsed(
        """g (float[64, 32] x, uint8[32, 32] w) => (uint8[64, 32] y)
            <float s = {0.1}, float ws = {0.0013}, uint8 z = {128}> {
            q = QuantizeLinear(x, s, z) r = QLinearMatMul(q, s, z, w, ws, z, s, z)
            y = QLinearMatMul(r, s, z, w, ws, z, s, z) }"""
    )
    random = np.random.default_rng(seed)
    w, q = random.integers(1, 256, (32, 32)), random.integers(-40, 40, (64, 32))
    ties = np.arange(32) < 6
    x = np.float32((q + 0.5 * ties) * np.float32(0.1))
    y = q + ties * random.integers(2, size=q.shape)
    y = np.where(x.astype(float) / np.float32(0.1) % 1 == 0.5, np.rint(q + 0.5), y)
    for _ in range(2):
        y = np.clip(np.rint(y @ (w - 128) * float(np.float32(0.0013))), -128, 127)
    assert accepted(graph, [np.uint8(y + 128), np.uint8(y * 0.8 + 128)], x=x, w=np.uint8(w)) == [True, False]


def test_the_drift_of_a_sum_from_left_to_right_is_carried():
    graph = parsed("g (float[n] x) => (float[1] y) { total = ReduceSum(x) y = Neg(total) }")
    x = np.full(50_000, 0.1, np.float32)
    assert accepted(graph, [-np.cumsum(x)[-1:], floats(-5050)], x=x) == [True, False]
