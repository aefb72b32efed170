"""A comparison sees every part of an output, raises no alarm on noise, and agrees with the real converter."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnxruntime.transformers.float16 import convert_float_to_float16

from tests.e2e.test_compare import LAYERS, converted, given, quantized, save, worst

f32 = np.float32


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(f32)


def ports(x, output="float"):
    return f"(float{list(x.shape)} x) => ({output}[] y)"


def part(result):
    return result.report["comparison"]["outputs"][0].get("part")


DETECTOR = """a = MatMul(x, wb)  b = Sigmoid(a)  boxes = Mul(b, side)  c = MatMul(x, ws)  d = Add(c, bias)
              scores = Sigmoid(d)  y = Concat<axis=1>(boxes, scores)"""


def detector(rows, classes, bias):
    x = normal(rows, 32)
    weights = {"wb": normal(32, 4) / 8, "ws": normal(32, classes) / 4}
    return save("a.onnx", DETECTOR, ports(x), side=f32(640), bias=f32(bias), **weights), x


@pytest.mark.parametrize(("rows", "classes", "bias"), [(400, 80, 0), (400, 80, -12), (400, 1, 0), (1, 1, 0)])
def test_large_boxes_do_not_hide_that_the_scores_are_lost(ovcheck, rows, classes, bias):
    model, x = detector(rows, classes, bias)
    result = ovcheck("compare", model, quantized(model, x), *given(x))
    assert (result.code, worst(result)[0]) == (1, "Y"), result.out
    assert "y is nearer as a whole, but off by" in result.prose
    assert result.findings()[0]["example"]["index"][1] >= 4
    assert ovcheck("compare", model, "--as", "float16", *given(x)).code == 0


@pytest.mark.parametrize("seed", range(12))
def test_any_channel_is_judged_against_its_own_size(ovcheck, seed):
    """Channels of sizes from 1,000 to 0.01, in any layout, of which one is off by 5%."""
    random = np.random.default_rng(seed)
    shape = [(50, 12), (1, 12, 40), (2, 6, 5, 12), (20, 300)][seed % 4]
    x = normal(*shape[:-1], 16, seed=seed)
    count = shape[-1]
    sizes = f32(random.permutation(np.geomspace(1e3, 1e-2, count)))
    order = random.permutation(len(shape)).tolist()
    body = f"a = MatMul(x, w)  b = Mul(a, sizes)  y = Transpose<perm={order}>(b)"
    save("a.onnx", body, ports(x), w=normal(16, count), sizes=sizes)
    assert ovcheck("compare", "a.onnx", converted("a.onnx"), *given(x)).code == 0
    channel = int(random.choice(np.flatnonzero(sizes < 10)))
    sizes[channel] *= 1.05
    result = ovcheck(
        "compare", "a.onnx", save("b.onnx", body, ports(x), w=normal(16, count), sizes=sizes), *given(x)
    )
    assert result.code == 1, result.out
    assert result.findings()[0]["example"]["index"][order.index(len(shape) - 1)] == channel
    assert result.report["comparison"]["outputs"][0]["error"] == pytest.approx(0.05, rel=0.1)


NOISE = {
    "a column that cancels": "m = ReduceMean<axes=[1]>(a)  c = Sub(a, m)  z = ReduceMean<axes=[1]>(c)"
    "  y = Concat<axis=1>(a, z)",
    "logits": "y = Identity(a)",
    "probabilities": "b = Add(a, a)  y = Softmax(b)",
    "nearly dead channels": "b = Sub(a, two)  y = Relu(b)",
    "tails": "b = Sub(a, two)  s = Sigmoid(b)  y = Mul(b, s)",
    "the tails of a Gelu": "b = Sub(a, far)  e = Erf(b)  s = Add(e, one)  y = Mul(b, s)",
    "a pruned channel": "y = Mul(a, pruned)",
    "inputs near zero": "y = Tanh(x)",
}


@pytest.mark.parametrize("rows", [1, 40])
@pytest.mark.parametrize("kind", NOISE)
def test_values_that_are_only_noise_raise_no_alarm(ovcheck, kind, rows):
    x = normal(rows, 24)
    pruned = f32([1e-9] + [1] * 299)
    model = save(
        "a.onnx",
        f"a = MatMul(x, w) {NOISE[kind]}",
        ports(x),
        w=normal(24, 300) / 5,
        two=f32(2),
        pruned=pruned,
        one=f32(1),
        far=f32([3.5] + [0] * 299),
    )
    result = ovcheck("compare", model, "--as", "float16", *given(x))
    assert (result.code, part(result)) == (0, None), result.out
    if kind not in ("a pruned channel", "the tails of a Gelu"):
        result = ovcheck("compare", model, quantized(model, x), *given(x), "--tolerance", "10%")
        assert (result.code, part(result)) == (0, None), result.out


@pytest.mark.parametrize("size", [-1e3, -1e4, -1e6, -1e9, 1e4])
@pytest.mark.parametrize("masking", ["y = Add(a, mask)", "y = Where(shown, a, mask)"])
def test_no_mask_hides_an_error(ovcheck, masking, size):
    x = normal(16, 16)
    shown = np.random.default_rng(0).random((16, 16)) < 0.3
    weights = {"shown": shown, "mask": f32(np.where(shown, 0, size))}
    a, b = (save(f"{k}.onnx", f"a = Mul(x, k)  {masking}", ports(x), k=f32(k), **weights) for k in (1.5, 1.6))
    assert ovcheck("compare", a, b, *given(x)).code == 1
    assert ovcheck("compare", a, "--as", "float16", *given(x)).code == 0


@pytest.mark.parametrize(("name", "code"), [("uint8", 2), ("int8", 3), ("int16", 5), ("int64", 7)])
def test_a_wrong_label_counts_however_near_it_is(ovcheck, name, code):
    x = f32(np.random.default_rng(0).integers(110, 120, 100))
    body = f"a = Add(x, k)  y = Cast<to={code}>(a)"
    a, b = (save(f"{k}.onnx", body, ports(x, name), k=f32(k)) for k in (0, 1))
    result = ovcheck("compare", a, b, *given(x))
    assert (result.code, result.report["comparison"]["outputs"][0]["error"]) == (1, 1)


def test_a_background_does_not_hide_that_the_objects_are_lost(ovcheck):
    x = normal(2000, 2)
    body = "a = Add(x, k)  y = ArgMax<axis=1>(a)"
    a, b = (save(f"{k}.onnx", body, ports(x, "int64"), k=f32([k, 0])) for k in (3.7, 9))
    assert ovcheck("compare", a, b, *given(x)).code == 1


@pytest.mark.parametrize(
    ("end", "name"),
    [
        ("b = Mul(a, top)  y = Cast<to=2>(b)", "uint8"),
        ("b = Mul(a, top)  y = Cast<to=6>(b)", "int32"),
        ("b = Mul(a, top)  like = Cast<to=2>(top)  y = CastLike(b, like)", "uint8"),
        ("y = Greater(a, edge)", "bool"),
        ("b = Greater(a, edge)  y = Cast<to=1>(b)", "float"),
    ],
)
def test_pixels_may_round_the_other_way(ovcheck, end, name):
    x = normal(64, 64)
    model = save("a.onnx", f"a = Sigmoid(x)  {end}", ports(x, name), top=f32(255), edge=f32(0.7))
    result = ovcheck("compare", model, "--as", "float16", *given(x))
    assert (result.code, result.report["comparison"]["outputs"][0]["largest"]) == (0, 1), result.out


UNIFORM = f32(np.random.default_rng(0).random((400, 4)))
LOST = {  # by `k`, which is all ones in the original
    "a column of measures": ("a = Mul(x, k)  y = Cast<to=5>(a)", "int16", UNIFORM * [4e3, 4e3, 4e3, 20]),
    "a column of ids": ("a = Mul(x, k)  y = Cast<to=7>(a)", "int64", np.ceil(UNIFORM * 999).reshape(8, 200)),
    "the few holes of a mask": (
        "a = Mul(x, k)  y = LessOrEqual(a, edge)",
        "bool",
        UNIFORM * [0, 0, 0, 0.505],
    ),
    "a flattened column": ("a = Mul(x, k)  y = Flatten<axis=0>(a)", "float", UNIFORM**3 * [640, 640, 640, 1]),
    "widths from large corners": (
        "m = ReduceMean<axes=[1]>(x)  w = Sub(x, m)  c = Concat<axis=1>(x, w)  y = Mul(c, k)",
        "float",
        UNIFORM[:, :2] * 5 + UNIFORM[:, 3:] * 300 + 300,
    ),
}


@pytest.mark.parametrize("kind", LOST)
def test_a_lost_column_is_seen_in_any_kind_of_output(ovcheck, kind):
    body, name, x = LOST[kind]
    last = np.arange(max(x.shape[1], 4))[::-1] == 0
    a, b = (save(f"{n}.onnx", body, ports(x, name), k=f32(1 - n * last), edge=f32(0.5)) for n in (0, 1))
    result = ovcheck("compare", a, b, *given(x))
    assert (result.code, result.report["comparison"]["outputs"][0]["error"] > 0.9) == (1, True), result.out


def test_a_flat_output_may_hold_records(ovcheck):
    x = normal(600) * 3
    sizes = np.tile(f32([640] * 5 + [1]), 100)
    body = "s = Sigmoid(x)  y = Mul(s, k)"
    a, b = (save(f"{least}.onnx", body, ports(x), k=sizes * (sizes > least)) for least in (0, 1))
    result = ovcheck("compare", a, b, *given(x))
    assert (result.code, part(result)["shape"], part(result)["start"]) == (1, [100, 6], 5)


def test_a_rare_class_that_is_lost_is_seen(ovcheck):
    x = np.hstack([normal(4000, 3), normal(4000, 1) - 2.2])
    body = "a = Add(x, k)  y = ArgMax<axis=1>(a)"
    a, b = (save(f"{k}.onnx", body, ports(x, "int64"), k=f32([0, 0, 0, -k])) for k in (0, 9))
    result = ovcheck("compare", a, b, *given(x))
    assert (result.code, part(result)) == (1, {"label": 3}), result.out


GUARD = "s = ReduceL2<axes=[1]>(x)  t = Max(s, eps)  y = Div(x, t)"


def test_a_guard_that_the_converter_loses_is_found_and_cured(ovcheck):
    x = normal(2, 8) * f32([[1], [0]])
    model = save("a.onnx", GUARD, ports(x), eps=f32(1e-12))
    result = ovcheck("compare", model, "--as", "float16", *given(x))
    assert (result.code, worst(result)) == (1, ("T", "underflow", None))
    assert ovcheck("compare", model, converted(model, result.report["keep_float32"]), *given(x)).code == 0


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (GUARD, 1),
        ("e = Constant<value = float {1e-12}>()  " + GUARD.replace("eps", "e"), 0),
        ("a = Min(x, big)  y = Tanh(a)", 0),
        ("a = Max(x, big)  y = Div(x, a)", 1),
        ("a = Max(x, big)  y = Min(a, x)", 0),
        ("a = CumSum(x, one)  y = Abs(a)", 0),
        ("y = Celu(x)", 1),
        ("k = Constant<value_float = 2.0>()  y = Mul(x, k)", 1),
    ],
)
@pytest.mark.parametrize("external", [False, True])
def test_the_verdict_is_that_of_the_converted_file(ovcheck, body, code, external):
    x = normal(2, 8) * f32([[1], [0]])
    weights = {"eps": np.full((600, 2, 8), 1e-12, f32), "big": np.full((600, 2, 8), 1e6, f32), "one": 1}
    model = onnx.load(save("a.onnx", body, ports(x), **weights))
    onnx.save(convert_float_to_float16(model, keep_io_types=True), "b.onnx")
    onnx.save(model, "a.onnx", save_as_external_data=external)
    results = [ovcheck("compare", "a.onnx", *other, *given(x)) for other in (["--as", "float16"], ["b.onnx"])]
    assert [result.code for result in results] == [code, code], results[0].out
    assert results[0].report["comparison"]["outputs"] == results[1].report["comparison"]["outputs"]


def without_first_node(model):
    del model.graph.node[0]


def without_opsets(model):
    del model.opset_import[:]


def with_an_index_out_of_range(model):
    model.graph.node[0].op_type = "Gather"
    with_other_weight(np.array([0, 1, 2, 9]))(model)


def with_other_weight(tensor):
    return lambda model: model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(tensor, "w1"))


@pytest.mark.parametrize(
    ("rewrite", "said"),
    [
        (without_first_node, "Tanh reads 'a', which nothing before it gives"),
        (without_opsets, "opset"),
        (with_an_index_out_of_range, "in the node 'A'"),
        (with_other_weight(normal(15, 16)), "in the node 'A'"),
        (with_other_weight(normal(16, 16).astype(np.float16)), "float16"),
    ],
)
def test_a_second_model_that_a_rewrite_broke_is_a_finding(ovcheck, rewrite, said):
    model = onnx.load(save("a.onnx", LAYERS))
    rewrite(model)
    onnx.save(model, "b.onnx")
    formats = "--markdown", "r.md", "--html", "r.html", "--junit", "r.xml"
    result = ovcheck("compare", "a.onnx", "b.onnx", *given(), *formats)
    assert (result.code, result.findings()[0]["kind"]) == (1, "error"), result.err
    assert "The second model is broken" in result.prose
    assert said in result.prose
    assert all("second model is broken" in Path(name).read_text() for name in formats[1::2])
    assert ovcheck("compare", "b.onnx", "a.onnx", *given()).code != 0


@pytest.mark.parametrize("declared", ["N,M", "16,4"])
def test_another_output_shape_is_a_finding(ovcheck, declared):
    other = save("b.onnx", "y = Transpose(x)", f"(float[4,16] x) => (float[{declared}] y)")
    result = ovcheck("compare", save("a.onnx", LAYERS), other)
    assert (result.code, result.findings()[0]["kind"]) == (1, "shape")
    assert "y has the shape [4, 16] in the original, and [16, 4] in the other model" in result.prose


def test_a_second_file_that_is_no_model_is_bad_input(ovcheck):
    Path("b.onnx").write_text("no model")
    assert ovcheck("compare", save("a.onnx", LAYERS), "b.onnx").code == 2


@pytest.mark.parametrize("share", ["5", "1"])
def test_a_tolerance_that_could_be_a_percentage_is_refused(ovcheck, share):
    result = ovcheck("compare", save("a.onnx", LAYERS), "a.onnx", "--tolerance", share)
    assert (result.code, f"{share}%" in result.err) == (2, True)


def test_a_tie_between_boxes_does_not_stop_a_comparison(ovcheck):
    text = """<ir_version: 9, opset_import: ["": 18]>
        g (float[1,2,4] boxes, float[1,1,2] logits) => (int64[?,3] y)
        <int64[1] most = {10}, float[1] overlap = {0.5}> {
        scores = Sigmoid(logits) y = NonMaxSuppression(boxes, scores, most, overlap) }"""
    onnx.save(onnx.parser.parse_model(text), "m.onnx")
    np.savez("in.npz", boxes=np.float32([[[0, 0, 1, 1], [5, 5, 6, 6]]]), logits=np.float32([[[20, 25]]]))
    result = ovcheck("compare", "m.onnx", "--as", "float16", "--input", "in.npz")
    assert result.code == 0, result.out + result.err


def test_a_score_that_rounds_onto_its_threshold_is_no_pass(ovcheck):
    text = """<ir_version: 9, opset_import: ["": 18]>
        g (float[1,2,4] boxes, float[1,1,2] s) => (int64[?,3] y)
        <int64[1] most = {10}, float[1] half = {0.5}> {
        %s y = NonMaxSuppression(boxes, scores, most, half, half) }"""
    onnx.save(onnx.parser.parse_model(text % "scores = Identity(s)"), "a.onnx")
    onnx.save(onnx.parser.parse_model(text % "h = Cast <to = 10> (s) scores = Cast <to = 1> (h)"), "b.onnx")
    np.savez("in.npz", boxes=np.float32([[[0, 0, 1, 1], [5, 5, 6, 6]]]), s=np.float32([[[0.9, 0.5001]]]))
    assert ovcheck("compare", "a.onnx", "b.onnx", "--input", "in.npz").code == 1
