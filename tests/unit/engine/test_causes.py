"""A cause is named only if it holds on fresh points. The faults are planted in the real CPU provider."""

import numpy as np
import onnx.parser
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from ovcheck.engine.findings.fresh_points import fresh_points
from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node
from ovcheck.numerics import dtypes
from ovcheck.plan.points import single_block
from ovcheck.runtimes.worker.memory import UNWRITTEN_BYTE, with_margins

CLIP = """
    op: Clip
    dtype: int64
    inputs: [[3000000000, 3000000000, 7], {value: 0, constant: true}, {value: 100, constant: true}]
"""
FILLER = "np.frombuffer(b'\\x7f' * 4, np.float32)[0]"
PAST_THE_END = "np.lib.stride_tricks.as_strided(x, (x.size + 1,))[1:]"


def causes(result):
    return [finding["cause"] for finding in result.findings()]


@pytest.mark.parametrize("expect", ["", "    expect: {output: [100, 100, 7]}"], ids=["reference", "expect"])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("y = x.astype(np.int32).clip(0, 100).astype(np.int64)", "int32-narrowing"),
        ("y = np.where(x >> 31 == 1, 0, x.clip(0, 100))", "signed-low-half"),
        ("y = np.where(x > 2**31, 0, x.clip(0, 100))", None),
    ],
)
def test_flaws_that_agree_on_the_case_are_told_apart(run_case, plant_in_cpu, fault, cause, expect):
    plant_in_cpu(fault)
    result = run_case(CLIP + expect)
    assert result.findings()[0]["example"]["got"] == {"output": [0, 0, 7]}
    assert causes(result) == [cause]


@pytest.mark.parametrize(
    ("carrier", "cause"),
    [("int32", "int32-narrowing"), ("float32", "integer-in-float32"), ("float64", "integer-in-float64")],
)
def test_each_carrier_of_integers_is_named(run_case, plant_in_cpu, carrier, cause):
    plant_in_cpu(f"y = np.fmod(*(item.astype(np.{carrier}) for item in feeds.values())).astype(np.int64)")
    case = f"op: Mod\ndtype: int64\nattributes: {{fmod: 1}}\ninputs: [[{2**53}], [{2**53 + 1}]]"
    assert causes(run_case(case)) == [cause]


@pytest.mark.parametrize("precision", ["float16", "float32", "float64"])
def test_one_overflow_gets_the_precision_that_the_provider_has(run_case, plant_in_cpu, precision):
    plant_in_cpu(f"y[:] = np.log(np.exp(x.astype(np.{precision})).sum())")
    result = run_case("op: ReduceLogSumExp\ndtype: float16\ninputs: [[10000, 10000]]")
    assert causes(result) == [f"naive-{precision}"]


def test_an_overflow_at_one_value_is_not_the_naive_formula(run_case, plant_in_cpu):
    plant_in_cpu("y[x.max(keepdims=True) == 90] = np.inf")
    assert causes(run_case("op: ReduceLogSumExp\ninputs: [[90, 0]]")) == [None]


@pytest.mark.parametrize(
    ("op", "inputs", "cause"),
    [
        ("ReduceLogSumExp", "{sweep: [80, 90], pattern: [x, 0]}", "naive-float32"),
        ("ReduceLogSumExp", "[90, 0]", "naive-float32"),
        ("ReduceLogSumExp", "[88.5, 0]", "early-exp-overflow"),
        ("Exp", "{sweep: [80, 88.5, 90]}", "early-exp-overflow"),
    ],
)
def test_an_early_overflow_is_blamed_only_where_an_exact_exp_would_do(
    run_case, plant_in_cpu, op, inputs, cause
):
    total = "e" if op == "Exp" else "np.log(e.sum())"
    plant_in_cpu(f"e = np.where(x >= np.float32(88.37627), np.inf, np.exp(x)); y[:] = {total}")
    assert causes(run_case(f"op: {op}\ninputs: [{inputs}]")) == [cause]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (f"y[1:] = {FILLER}", "unwritten-output"),
        (f"y[:] = [5, 5, {FILLER}]", "stray-memory"),
        (f"y = -{PAST_THE_END} / 4", "stray-memory"),
        (f"y[2] = {PAST_THE_END}[2] * x[2]", "stray-memory"),
        ("y[2] = np.inf", None),
        ("y[2] = 3e38", None),
        ("y[2] = time.perf_counter_ns() % 10**6", None),
    ],
)
def test_filler_in_the_output_is_traced_to_memory(run_case, plant_in_cpu, fault, cause):
    plant_in_cpu(fault)
    assert set(causes(run_case("op: Neg\ninputs: [[1, 2, 3]]"))) == {cause}


def test_only_a_repeated_point_gets_another_filler():
    def margins(rows):
        slab = with_margins(np.array(rows, np.uint8))
        return np.lib.stride_tricks.as_strided(slab, (len(rows), 2))[:, 1].tolist()

    assert margins([[1], [1], [2]]) == [UNWRITTEN_BYTE] * 3
    assert [byte == UNWRITTEN_BYTE for byte in margins([[1]] * 4)] == [True, False, True, False]


def changed_inputs(subject, tensors, constants=()):
    fresh = fresh_points(single_block(subject, tensors, frozenset(constants)))
    return {name for name, rows in fresh.stacks.items() if len(rows) > 1} if fresh else set()


@pytest.mark.parametrize(
    ("op", "inputs", "constants", "changed"),
    [
        ("Add", "ab", "", "ab"),
        ("Add", "ab", "b", "a"),
        ("Gather", "ab", "", "a"),
        ("ScatterND", "abc", "", "ac"),
        ("Resize", "abc", "", "a"),
        ("GridSample", "ab", "", "a"),
        ("Range", "abc", "", ""),
        ("OneHot", "abc", "", ""),
        ("ConstantOfShape", "a", "", ""),
    ],
)
def test_indices_sizes_and_constants_are_kept(op, inputs, constants, changed):
    node = Node.make(op, 20, list(inputs), ["y"], {})
    assert changed_inputs(node, dict.fromkeys(inputs, np.ones(2, np.int64)), constants) == set(changed)


def test_an_input_that_becomes_an_index_in_a_graph_is_kept():
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 18]>
        g (float[4] a, float[1] b) => (float[1] y) { c = Abs(b)  i = Cast <to = 7> (c)  y = Gather(a, i) }
    """)
    assert changed_inputs(Graph(model), {"a": np.ones(4, np.float32), "b": np.ones(1, np.float32)}) == {"a"}


@given(
    arrays(
        st.sampled_from(["float16", "float32", "float64", "int8", "uint8", "int32", "int64", "uint64"]),
        array_shapes(min_dims=0, max_dims=2),
    )
)
def test_fresh_points_keep_the_layout_and_the_special_values(tensor):
    block = single_block(Node.make("Abs", 13, ["x"], ["y"], {}), {"x": tensor}, frozenset())
    with np.errstate(all="ignore"):
        rows = fresh_points(block).stacks["x"]
    assert (rows.dtype, rows.shape[1:]) == (tensor.dtype, tensor.shape)
    assert np.where(np.isfinite(tensor), np.isfinite(rows), dtypes.same_values(rows, tensor)).all()
    assert (rows != tensor).any() or not np.isfinite(tensor).any()
