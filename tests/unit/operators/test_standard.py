"""The references of the tensor operators, against sums written out in full."""

import math
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from ovcheck.ir.node import Node
from ovcheck.ir.schemas import onnx_type
from ovcheck.judge.verdict import FIRST_FAULT, Verdict, judge
from ovcheck.numerics.dtypes import BFLOAT16, FLOAT16, FLOAT32
from ovcheck.operators.operator import NoReference
from ovcheck.reference.node import node_truths


def truth_of(op, *inputs, opset=22, outputs=1, **attributes):
    names = ["" if tensor is None else f"input{position}" for position, tensor in enumerate(inputs)]
    stacks = {name: np.asarray(tensor)[None] for name, tensor in zip(names, inputs, strict=True) if name}
    results = ["y", *(f"output{position}" for position in range(1, outputs))]
    return node_truths(Node.make(op, opset, names, results, attributes), stacks)["y"].take(0)


def floats(values):
    return np.array(values, np.float32)


def normal(*shape):
    return floats(np.random.default_rng(shape).normal(size=shape))


def whole(*shape):
    return np.rint(9 * normal(*shape))


# The length, the kernel, the stride, the dilation and the two pads.
windows = st.tuples(*(st.integers(*ends) for ends in ((5, 9), (1, 3), (1, 3), (1, 2), (0, 2), (0, 2))))


@given(windows, st.integers(1, 2))
def test_conv_is_the_sum_that_the_spec_describes(window, groups):
    length, kernel, stride, dilation, before, after = window
    x, w = whole(1, 2 * groups, length), whole(3 * groups, 2, kernel)
    expected = np.zeros(
        (1, 3 * groups, (length + before + after - (kernel - 1) * dilation - 1) // stride + 1)
    )
    for m, place, c, tap in product(range(3 * groups), range(expected.shape[2]), range(2), range(kernel)):
        if 0 <= (at := place * stride + tap * dilation - before) < length:
            expected[0, m, place] += x[0, m // 3 * 2 + c, at] * w[m, c, tap]
    truth = truth_of("Conv", x, w, group=groups, strides=[stride], dilations=[dilation], pads=[before, after])
    assert np.array_equal(truth.value, expected)


@given(windows, st.integers(1, 2))
def test_conv_transpose_is_the_adjoint_of_conv(window, groups):
    length, kernel, stride, dilation, before, after = window
    settings = {"group": groups, "strides": [stride], "dilations": [dilation], "pads": [before, after]}
    x, w = whole(1, 2 * groups, length), whole(3 * groups, 2, kernel)
    forward = truth_of("Conv", x, w, **settings).value
    y = whole(*forward.shape)
    left_over = (length + before + after - (kernel - 1) * dilation - 1) % stride
    backward = truth_of("ConvTranspose", y, w, output_padding=[left_over], **settings).value
    assert np.sum(forward * y) == np.sum(backward * x)


@given(windows, st.booleans())
def test_pools_see_only_the_elements_inside(window, ceil_mode):
    length, kernel, stride, dilation, before, after = window
    x, rounding = whole(1, 1, length) - 99, math.ceil if ceil_mode else math.floor
    count = rounding(Fraction(length + before + after - (kernel - 1) * dilation - 1, stride)) + 1
    starts = [place * stride - before for place in range(count)]
    starts = starts[:-1] if ceil_mode and starts[-1] >= length else starts
    members = [
        [float(x[0, 0, at]) for at in range(s, s + kernel * dilation, dilation) if 0 <= at < length]
        for s in starts
    ]
    assume(all(members))
    settings = {
        "kernel_shape": [kernel],
        "strides": [stride],
        "dilations": [dilation],
        "pads": [before, after],
    }
    for op, combine in (("MaxPool", max), ("AveragePool", np.mean)):
        truth = truth_of(op, x, ceil_mode=int(ceil_mode), **settings)
        assert truth.value.ravel().tolist() == [combine(group) for group in members]


@given(st.integers(1, 99), st.integers(1, 99))
def test_nearest_resize_breaks_ties_as_integers_do(length, size):
    x = floats(np.arange(length))
    truth = truth_of("Resize", x, None, None, [size], opset=19, nearest_mode="round_prefer_ceil")
    assert truth.value.tolist() == [(2 * place + 1) * length // (2 * size) for place in range(size)]
    assert not np.any(truth.undefined)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("Gather", [floats([1, 2]), [2]], {}),
        ("GatherND", [floats([1, 2]), [[-3]]], {}),
        ("ScatterElements", [floats([1]), [0, 0], floats([5, 6])], {}),
        ("Pad", [floats([1, 2]), [2, 0]], {"mode": "reflect"}),
        ("Range", [floats(0), floats(1), floats(0)], {}),
        ("Resize", [normal(10), None, floats([0.7])], {}),
        ("MaxPool", [normal(1, 1, 4)], {"kernel_shape": [1], "strides": [2], "ceil_mode": 1, "opset": 12}),
        ("QuantizeLinear", [floats([np.nan]), floats(1)], {}),
        ("TopK", [normal(4), [2]], {"sorted": 0, "outputs": 2}),
        ("Split", [normal(5)], {"num_outputs": 4, "outputs": 4}),
    ],
)
def test_what_the_spec_leaves_open_is_undefined(op, inputs, attributes):
    assert np.all(truth_of(op, *inputs, **attributes).undefined)


def test_shapes_that_contradict_the_attributes_have_no_reference():
    with pytest.raises(NoReference, match="kernel_shape"):
        truth_of("ConvTranspose", normal(1, 1, 4), normal(1, 1, 2), kernel_shape=[3])
    with pytest.raises(NoReference, match="each block"):
        truth_of("DequantizeLinear", np.ones((2, 2), np.int8), normal(2, 2), block_size=2)
    cube = np.ones((2, 2, 2), np.uint8)
    with pytest.raises(NoReference, match="each column of B"):
        truth_of("MatMulInteger", cube, cube, None, cube[0, 0])
    with pytest.raises(NoReference, match="2 equal parts of 5"):
        truth_of("Split", normal(5), outputs=2, opset=13)
    with pytest.raises(NoReference, match="add up to 5"):
        truth_of("Split", normal(5), [2, 2], outputs=2)
    with pytest.raises(NoReference, match="one for each axis"):
        truth_of("Tile", normal(2, 2), [2])


@pytest.mark.parametrize(
    ("op", "shape", "attributes", "expected"),
    [
        ("Unsqueeze", (4, 2, 2), {"axes": [2, 0]}, (1, 4, 1, 2, 2)),
        ("Unsqueeze", (4, 3, 4), {"axes": [-4, -3]}, (4, 1, 1, 3, 4)),
        ("Squeeze", (1, 2, 1, 1), {"axes": [3, 2]}, (1, 2)),
        ("Squeeze", (1, 1, 3), {"axes": [-3, -2]}, (3,)),
        ("Flatten", (0, 3, 4), {}, (0, 12)),
    ],
)
def test_axes_may_come_in_any_order_and_be_empty(op, shape, attributes, expected):
    assert truth_of(op, np.ones(shape, np.float32), opset=11, **attributes).value.shape == expected


def test_early_opsets_broadcast_from_the_axis():
    truth = truth_of("Add", floats([[0, 0], [0, 0]]), floats([1, 2]), opset=6, broadcast=1, axis=0)
    assert truth.value.tolist() == [[1, 1], [2, 2]]


def test_early_opsets_drop_out_unless_told_to_test():
    assert truth_of("Dropout", floats([3]), opset=6, is_test=1).value == 3
    truth = truth_of("Dropout", floats([3, 3, 3]), opset=6)
    assert (judge(floats([6, 0, 3]), truth) >= FIRST_FAULT).tolist() == [False, False, True]


def test_an_overlap_at_the_threshold_counts_only_where_float32_finds_it_exactly():
    def kept(width, height):
        boxes = floats([[[0, 0, width, 2 * height], [0, 0, width, height]]])
        return truth_of("NonMaxSuppression", boxes, floats([[[0.9, 0.8]]]), [2], floats([0.5]))

    assert kept(3, 5).value[:, 2].tolist() == [0, 1]
    assert kept(1.1, 2.3).undefined


@pytest.mark.parametrize("op", ["LayerNormalization", "RMSNormalization", "GroupNormalization"])
@pytest.mark.parametrize(
    ("dtype", "stash"), [(FLOAT16, FLOAT32), (BFLOAT16, FLOAT32), (FLOAT32, BFLOAT16), (FLOAT16, FLOAT16)]
)
def test_a_normalization_may_round_where_the_spec_does(op, dtype, stash):
    centred, grouped = op != "RMSNormalization", op == "GroupNormalization"
    x, (scale, bias) = normal(200, 64).astype(dtype), normal(2, 64).astype(dtype)

    def mean(values):
        return values.astype(np.float32).mean(axis=1, keepdims=True).astype(stash)

    deviations = x.astype(stash) - mean(x.astype(stash)) if centred else x.astype(stash)
    spread = np.sqrt(mean(deviations * deviations) + stash.type(1e-5))
    y = (deviations / spread).astype(dtype) * scale + bias * dtype.type(centred)
    settings = {"stash_type": onnx_type(stash)} | ({"num_groups": 1} if grouped else {})
    truth = truth_of(op, *[x, scale, bias][: 2 + centred], opset=23, **settings)
    assert judge(y, truth).max() == Verdict.OK
    assert np.mean(judge(y * dtype.type(1.5), truth) >= FIRST_FAULT) > 0.5


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("SoftmaxCrossEntropyLoss", [floats([[1, -np.inf, 2]]), [0]], {}),
        ("DFT", [normal(1, 400, 1).astype(np.float16)], {}),
        ("InstanceNormalization", [np.array([[[1e40, 3e40]]]), np.ones(1), np.ones(1)], {}),
        (
            "BatchNormalization",
            [np.float16(100 + normal(999, 1)), *np.ones((4, 1), np.float16)],
            {"training_mode": 1, "outputs": 3},
        ),
    ],
)
def test_nan_is_not_excused_where_nothing_overflows(op, inputs, attributes):
    truth = truth_of(op, *inputs, **attributes)
    assert np.all(judge(np.full(truth.value.shape, np.nan, truth.dtype), truth) == Verdict.NAN)


def test_an_extreme_score_leaves_only_its_own_loss_open():
    scores = floats([[np.inf, 0], [3e38, -3e38], [1, 2]])
    truth = truth_of("SoftmaxCrossEntropyLoss", scores, [0, 1, 0], reduction="none")
    assert judge(floats([np.nan] * 3), truth).tolist() == [Verdict.UNDEFINED, Verdict.EXCUSED, Verdict.NAN]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("MatMul", [normal(8, 64), normal(64, 8)], {}),
        ("Conv", [normal(1, 8, 6, 6), normal(4, 8, 3, 3)], {}),
        ("Det", [normal(20, 3, 3)], {}),
        ("Resize", [normal(1, 1, 30, 30), None, None, [1, 1, 41, 17]], {"mode": "linear"}),
        ("GridSample", [normal(1, 1, 9, 9), normal(1, 4, 4, 2) / 4], {}),
        ("LSTM", [normal(40, 2, 8), normal(1, 64, 8) / 4, normal(1, 64, 16) / 4], {"hidden_size": 16}),
        ("Attention", [normal(1, 2, 8, 16), normal(1, 2, 9, 16), normal(1, 2, 9, 4)], {"opset": 23}),
        ("DFT", [normal(2, 64, 2)], {}),
    ],
)
def test_a_budget_catches_an_error_of_one_in_a_thousand(op, inputs, attributes):
    truth = truth_of(op, *inputs, **attributes)
    assert judge(truth.rounded(), truth).max() < FIRST_FAULT
    assert np.mean(judge(floats(truth.value * 1.001), truth) >= FIRST_FAULT) > 0.5


def test_a_float16_cross_entropy_may_round_its_logarithms_as_the_function_body_does():
    generator = np.random.default_rng(0)
    scores = generator.normal(0, 2, (5000, 3)).astype(FLOAT16)
    weights, labels = np.array([0.7, 1.9, 2.9], FLOAT16), generator.integers(0, 3, 5000)
    truth = truth_of("SoftmaxCrossEntropyLoss", scores, labels, weights, reduction="none")
    wide = scores.astype(np.float64)
    logarithms = (wide - np.log(np.exp(wide).sum(axis=1, keepdims=True))).astype(FLOAT16)
    losses = -logarithms[np.arange(5000), labels] * weights[labels]
    assert (judge(losses, truth) < FIRST_FAULT).all()
    assert (judge(losses * np.float16(1.01), truth) >= FIRST_FAULT)[losses > 1].all()


def test_an_integer_attention_mask_has_no_meaning():
    x = normal(1, 1, 2, 2)
    assert np.all(truth_of("Attention", x, x, x, np.eye(2, dtype=np.int32), opset=23).undefined)
    assert not np.any(truth_of("Attention", x, x, x, np.eye(2, dtype=bool), opset=23).undefined)
