"""Long sums: 0.2% is caught, honest rounding is not, and what the order explains is named."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ovcheck.ir.node import Node
from ovcheck.judge.verdict import FIRST_FAULT, Verdict, judge
from ovcheck.reference.node import node_truths
from ovcheck.repro.accepted_ranges import checks
from ovcheck.results.counterexample import Counterexample

DATA = {
    "normal": lambda random, shape: random.standard_normal(shape),
    "uniform": lambda random, shape: random.random(shape),
    "relu": lambda random, shape: np.maximum(random.standard_normal(shape), 0),
    "constant": lambda random, shape: np.full(shape, random.uniform(0.1, 3)),
}
CORRELATED = {
    **DATA,
    "offset": lambda random, shape: 1000 + random.standard_normal(shape),
    "sorted": lambda random, shape: np.sort(random.standard_normal(shape)),
    "three values": lambda random, shape: random.choice(random.standard_normal(3), shape),
    "alternating": lambda random, shape: np.resize([1, -1] * random.uniform(1, 2, 2), shape),
    "heavy tail": lambda random, shape: np.exp(4 * random.standard_normal(shape)),
}


def ints(*values):
    return np.array(values, np.int64)


def truths_of(op, inputs, outputs=1, **attributes):
    stacks = {f"x{position}": tensor[None] for position, tensor in enumerate(inputs)}
    node = Node.make(op, 23, list(stacks), [f"y{position}" for position in range(outputs)], attributes)
    return [truth.take(0) for truth in node_truths(node, stacks).values()]


def filled(inputs, data):
    """A tuple stands for data of that shape."""
    random = np.random.default_rng(1)
    return [DATA[data](random, item).astype(np.float32) if type(item) is tuple else item for item in inputs]


def worst(got, truth):
    return Verdict(judge(np.asarray(got, truth.dtype).reshape(truth.value.shape), truth).max())


ONES, ZEROS = np.ones(1, np.float32), np.zeros(1, np.float32)
ROWS = [(4, 32768), ints(1)]
LONG = {
    "MatMul": ([(1, 14336), (14336, 4)], {}),
    "Gemm": ([(1, 14336), (4, 14336), (4,)], {"transB": 1}),
    "Einsum": ([(2, 14336), (14336, 2)], {"equation": "ij,jk"}),
    "Conv": ([(1, 1024, 3, 3), (4, 1024, 3, 3)], {}),
    "ConvTranspose": ([(1, 4096, 1), (4096, 1, 3)], {}),
    "DeformConv": ([(1, 512, 3, 3), (4, 512, 3, 3), np.zeros((1, 18, 1, 1), np.float32)], {}),
    "GlobalAveragePool": ([(1, 4, 224, 224)], {}),
    "GlobalLpPool": ([(1, 1, 224, 224)], {}),
    **dict.fromkeys(("ReduceSum", "ReduceMean", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp"), (ROWS, {})),
    "CumSum": ([(32768,), np.array(0)], {}),
    "Softmax": ([(1, 131072)], {}),
    "LogSoftmax": ([(1, 131072)], {}),
    "Attention": ([(1, 1, 1, 128), (1, 1, 4096, 128), (1, 1, 4096, 128)], {}),
    "RMSNormalization": ([(1, 65536), ONES], {}),
    "LpNormalization": ([(1, 65536)], {}),
    "SoftmaxCrossEntropyLoss": ([(1, 131072), ints(5)], {}),
    "NegativeLogLikelihoodLoss": ([(32768, 1), np.zeros(32768, np.int64)], {}),
    "DFT": ([(1, 4096, 1)], {}),
    "ScatterElements": ([(4,), np.arange(65536) % 4, (65536,)], {"reduction": "add"}),
}


def assert_planted_error_is_caught(truth):
    """In the largest elements, as an error that is relative to a tiny one is lost in any rounding."""
    top = np.argsort(np.nan_to_num(np.abs(truth.value)), axis=None)[-2:]
    largest = truth.map(lambda array: array.ravel()[top])
    assert worst(largest.value, largest) == Verdict.OK
    assert worst(largest.value * 1.002, largest) == worst(largest.value * 0.998, largest) == Verdict.VALUE


@pytest.mark.parametrize("op", LONG)
def test_an_error_of_two_in_a_thousand_is_a_finding(op):
    inputs, attributes = LONG[op]
    for data in DATA:
        assert_planted_error_is_caught(truths_of(op, filled(inputs, data), **attributes)[0])


def test_and_in_a_normalization_of_a_million():
    inputs = filled([(1, 1, 1024, 1024), ONES, ZEROS], "normal")
    assert_planted_error_is_caught(truths_of("InstanceNormalization", inputs)[0])


def test_and_in_a_long_product():
    factors = np.exp(np.random.default_rng(0).normal(0, 1e-3, (1, 65536))).astype(np.float32)
    (truth,) = truths_of("ReduceProd", [factors])
    assert_planted_error_is_caught(truth)
    assert worst(np.cumprod(factors)[-1], truth) < FIRST_FAULT


def test_a_small_error_that_no_order_explains_is_a_finding():
    (truth,) = truths_of("ReduceSum", filled(ROWS, "uniform"))
    assert worst(truth.value * 1.0002, truth) == Verdict.VALUE


def test_a_short_sum_keeps_the_worst_case():
    (truth,) = truths_of("ReduceSum", [np.resize(np.float32([1, -1]), 160)])
    assert truth.allowance().item() == pytest.approx(2 * 160 * np.spacing(np.float32(160)))


def in_lanes(lanes):
    def add(terms):
        padded = np.pad(terms, (0, -len(terms) % lanes))
        return np.cumsum(np.cumsum(padded.reshape(-1, lanes), axis=0)[-1])[-1]

    return add


def in_blocks(size):
    def add(terms):
        padded = np.pad(terms, (0, -len(terms) % size))
        return np.cumsum(np.cumsum(padded.reshape(-1, size), axis=1)[:, -1])[-1]

    return add


ORDERS = [
    np.sum,
    lambda terms: in_lanes(1)(terms[::-1]),
    *map(in_lanes, (1, 4, 8, 32)),
    *map(in_blocks, (9, 256)),
]


def honest_results(x, w, add):
    """Each operator's inputs, and its result in float32 with sums in the given order."""
    n, powers = np.float32(len(x)), np.exp(x - x.max())
    centred = x - add(x) / n
    yield "ReduceMean", [x], add(x) / n
    yield "ReduceMean", [x], add(x * (1 / n))
    yield "MatMul", [x, w], add(x * w)
    yield "ReduceL2", [x], np.sqrt(add(x * x))
    yield "Softmax", [x], powers / add(powers)
    yield "LayerNormalization", [x, ONES], centred / np.sqrt(add(centred**2) / n + np.float32(1e-5))
    keys, values = x.reshape(1, 1, -1, 1), w.reshape(1, 1, -1, 1)
    yield "Attention", [ONES.reshape(1, 1, 1, 1), keys, values], add(powers * w) / add(powers)


# Up to this length, no order can be off by 0.1%.
@settings(max_examples=40)
@given(st.sampled_from(list(CORRELATED)), st.integers(161, 16000), st.integers(0, 2**16))
def test_no_honest_order_is_a_finding(data, length, seed):
    random = np.random.default_rng(seed)
    x, w = (CORRELATED[data](random, length).astype(np.float32) for _ in range(2))
    for results in zip(*(honest_results(x, w, add) for add in ORDERS), strict=True):
        op, inputs, _ = results[0]
        truth = truths_of(op, inputs)[0]
        assert max(worst(got, truth) for _, _, got in results) < FIRST_FAULT, op


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("MatMul", [(2, 1, 3, 200), (4, 200, 2)], {}),
        ("MatMul", [(200,), (3, 200, 2)], {}),
        ("Gemm", [(200, 3), (200, 2), (3, 1)], {"transA": 1, "alpha": 0.5, "beta": 3}),
        ("Einsum", [(2, 1, 3, 200), (1, 4, 200, 2)], {"equation": "...ij,...jk->k...i"}),
        ("Einsum", [(2, 2, 200), (200, 3), (200,)], {"equation": "iij,jB,j"}),
        ("Conv", [(2, 60, 5, 6), (4, 30, 3, 2), (4,)], {"group": 2, "pads": [1, 0, 2, 1], "strides": [2, 1]}),
        ("ConvTranspose", [(2, 120, 3), (120, 2, 3), (4,)], {"group": 2, "strides": [2], "pads": [1, 0]}),
        ("DeformConv", [(2, 40, 4, 4), (4, 20, 3, 3), (2, 18, 2, 2), (4,)], {"group": 2}),
        ("AveragePool", [(2, 2, 15, 16)], {"kernel_shape": [13, 14], "pads": [1, 0, 2, 1]}),
        ("ReduceSum", [(20, 3, 10), ints(0, -1)], {"keepdims": 0}),
        ("CumSum", [(2, 200, 3), np.array(-2)], {"reverse": 1, "exclusive": 1}),
        ("ScatterND", [(3, 2), np.arange(500)[:, None] ** 2 % 3, (500, 2)], {"reduction": "add"}),
        ("DFT", [(2, 200, 2)], {}),
        ("DFT", [(2, 101, 2)], {"inverse": 1, "onesided": 1}),
    ],
)
def test_the_simulation_adds_the_terms_of_the_reference(op, inputs, attributes, monkeypatch):
    # With the total in place of its error, each result is twice the truth.
    monkeypatch.setattr("ovcheck.operators.math.in_order.running_errors", lambda rows, *_: rows[:, None])
    (truth,) = truths_of(op, filled(inputs, "normal"), **attributes)
    results = truth.drift.results(np.ones(truth.value.shape, bool), truth.value, 1)
    np.testing.assert_allclose(results, 2 * truth.value, atol=1e-9)


@pytest.mark.parametrize("strict", [False, True])
def test_a_script_accepts_what_the_judge_accepts(strict):
    (truth,) = truths_of("ReduceMean", [np.full(50000, 0.7, np.float32)])
    seen = {"y": np.float32([9])}
    call = Counterexample(
        None, {}, frozenset(), None, False, seen, {"y": truth}, np.ones(1, bool), 60, stated=True
    )
    ((low, high),) = checks(call, "y", strict=strict)[0].accepted
    inside = Verdict.OK if strict else Verdict.IMPRECISE
    assert worst(low, truth) == worst(high, truth) == inside
    assert worst(np.nextafter(np.float32(high), 9), truth) > inside


SAMPLES = """
name: matmul
op: MatMul
inputs: [{shape: [2, 14336], DATA}, {shape: [14336, 4], DATA}]
---
name: softmax
op: Softmax
inputs: [{shape: [1, 131072], DATA}]
---
name: attention
op: Attention
opset: 23
inputs: [{shape: [1, 1, 2, 128], DATA}, {shape: [1, 1, 4096, 128], DATA}, {shape: [1, 1, 4096, 128], DATA}]
---
name: normalization
op: InstanceNormalization
inputs: [{shape: [1, 1, 1024, 1024], DATA}, [1], [0]]
"""


def test_the_real_providers_pass(run_case):
    result = run_case(SAMPLES.replace("DATA", "random: {low: 0, high: 1}"))
    assert [
        finding for finding in result.findings() if finding["kind"] != "error"
    ] == []  # OpenVINO lacks Attention
    assert [run["status"] for run in result.runs(provider="cpu")] == ["ok"] * 4


def test_a_planted_error_is_found_and_not_blamed_on_the_order(run_case, plant_in_cpu):
    plant_in_cpu("y = y * np.float32(1.002)")
    findings = run_case(
        SAMPLES.replace("DATA", "random: {mean: 0, std: 1}").replace("1024, 1024", "128, 128")
    ).findings()
    assert [(finding["kind"], finding["cause"]) for finding in findings] == [("value", None)] * 4


def mean_of(rows, value):
    inputs = f"{{data: {{shape: [{rows}, 1], value: {value}}}}}"
    return f"op: ReduceMean\nopset: 18\nattributes: {{axes: [0], keepdims: 0}}\ninputs: {inputs}"


def adding_in(lanes):
    return f"y = np.cumsum(x.reshape(-1, {lanes}, 1), axis=0)[-1].sum(axis=0) / np.float32(len(x))"


def test_a_small_excess_that_the_order_explains_is_imprecise(run_case, plant_in_cpu):
    plant_in_cpu(adding_in(1))
    run = run_case(mean_of(50000, 0.7)).run()
    assert (run["status"], run["imprecise"]) == ("ok", 1)
    assert [finding["kind"] for finding in run_case(mean_of(50000, 0.7), "--strict").findings()] == ["value"]


@pytest.mark.parametrize(
    ("fault", "case", "cause"),
    [
        (adding_in(1), mean_of(2073600, 200), "left-to-right-sum"),
        (adding_in(4), mean_of(2**20, 0.7), "left-to-right-sum"),
        ("y[:] = 0.75", mean_of(2**18, 0.7), None),
    ],
    ids=["in order", "in four lanes", "otherwise wrong"],
)
def test_a_large_one_is_a_finding_with_that_cause(run_case, plant_in_cpu, fault, case, cause):
    plant_in_cpu(fault)
    (finding,) = run_case(case).findings()
    assert (finding["kind"], finding["cause"]) == ("value", cause)


MEAN_IN_A_GRAPH = """
opset: 17
graph: 'g (float[{0}, {1}] data) => (float[1, {1}] y) {{ a = ReduceMean <axes = [0]> (data) y = Neg(a) }}'
inputs: {{data: {2}}}
"""


def test_a_graph_allows_the_drift_of_a_sum_that_is_smaller_than_its_neighbours(run_case):
    x = np.random.default_rng(0).uniform(0, 4, (50176, 12)).astype(np.float32)
    x[:, 0] = 0.7
    np.save("x.npy", x)
    assert run_case(MEAN_IN_A_GRAPH.format(*x.shape, "{file: x.npy}"), "--provider", "cpu").code == 0


def test_a_sum_inside_a_graph_has_that_cause_too(run_case, plant_in):
    plant_in("cpu", "y = -np.cumsum(x, axis=0)[-1:] / np.float32(len(x)) if x.ndim == 2 else y")
    case = MEAN_IN_A_GRAPH.format(300_000, 2, "{value: 0.7, shape: [300000, 2]}")
    assert [item["cause"] for item in run_case(case, "--provider", "cpu").findings()] == ["left-to-right-sum"]


def test_float16_attention_that_is_far_off_is_no_pass(run_case, plant_in_cpu):
    plant_in_cpu("y = y * np.float16(1.05)")
    shapes = {"Q": 16, "K": 2048, "V": 2048}
    inputs = ", ".join(
        f"{name}: {{random: {{mean: 0, std: 1}}, shape: [1, 1, {n}, 64]}}" for name, n in shapes.items()
    )
    assert run_case(f"op: Attention\ndtype: float16\ninputs: {{{inputs}}}").run()["status"] != "ok"
