import itertools
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

import ovcheck as api

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(4, 16)).astype(np.float32)
W1, W2 = (RANDOM.normal(size=(16, 16)).astype(np.float32) / 4 for _ in range(2))
LAYERS = "a = MatMul(x, w1)  b = Tanh(a)  y = MatMul(b, w2)"
# Its squares overflow float16 from inputs of about 256, and its output is finite all the same.
NORM = """a = MatMul(x, w1)  square = Mul(a, a)  mean = ReduceMean<axes=[1]>(square)
          root = Sqrt(mean)  scaled = Div(a, root)  b = Tanh(scaled)  y = MatMul(b, w2)"""


def save(path, body, ports="(float[4,16] x) => (float[4,16] y)", **weights):
    """Each node is named as its result, in capitals."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {ports} {{ {body} }}')
    read = {name for node in model.graph.node for name in node.input}
    weights = {name: value for name, value in {"w1": W1, "w2": W2, **weights}.items() if name in read}
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(w), name) for name, w in weights.items()
    )
    for node in model.graph.node:
        node.name = node.output[0].upper()
    onnx.save(model, path)
    return path


def given(x=X, name="x.npz"):
    np.savez(name, x=np.asarray(x, np.float32))
    return "--input", name


def converted(path, kept=(), keep_io_types=True):
    """As docs/guide/compare.md says."""
    half = convert_float_to_float16(onnx.load(path), keep_io_types=keep_io_types, node_block_list=list(kept))
    model = OnnxModel(half)
    model.topological_sort()
    model.remove_cascaded_cast_nodes()
    model.remove_useless_cast_nodes()
    model.save_model_to_file("half.onnx")
    return "half.onnx"


def quantized(path, calibration=X, **options):
    class Reader(quantization.CalibrationDataReader):
        feeds = iter([{"x": np.asarray(calibration, np.float32)}])

        def get_next(self):
            return next(self.feeds, None)

    quantization.quantize_static(path, "int8.onnx", Reader(), **options)
    return "int8.onnx"


def error_of(original, other):
    return np.linalg.norm(other.astype(np.float64) - original) / np.linalg.norm(original)


def evaluated(path, x):
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(str(path)).run(None, {"x": x})[0]


def worst(result):
    item = result.report["comparison"]["worst_nodes"][0]
    return item["node"], item["cause"], item.get("source")


def test_a_model_has_no_error_against_itself(ovcheck):
    result = ovcheck("compare", save("a.onnx", LAYERS), "a.onnx", *given(), "--quiet")
    assert (result.code, result.out) == (0, "")
    assert result.report["comparison"]["outputs"] == [{"output": "y", "error": 0, "cosine": 1, "largest": 0}]


def test_the_figures_are_those_of_the_outputs_and_a_changed_weight_is_named(ovcheck):
    changed = W1.copy()
    changed[3, 5] += 1
    result = ovcheck("compare", save("a.onnx", LAYERS), save("b.onnx", LAYERS, w1=changed), *given())
    a, b = (evaluated(path, X).ravel() for path in ("a.onnx", "b.onnx"))
    (output,) = result.report["comparison"]["outputs"]
    assert result.code == 1
    assert output["error"] == pytest.approx(error_of(a, b), rel=0.01)
    assert output["cosine"] == pytest.approx(a @ b / np.linalg.norm(a) / np.linalg.norm(b), abs=1e-5)
    assert output["largest"] == pytest.approx(np.abs(a - b).max(), rel=0.01)
    assert worst(result) == ("A", "other-result", "w1")
    assert [item["node"] for item in result.report["comparison"]["worst_nodes"]] == ["A"]
    assert ovcheck("compare", "a.onnx", "b.onnx", *given(), "--tolerance", "50%").code == 0


def test_another_operator_is_named_and_not_the_nodes_that_inherit_its_error(ovcheck):
    other = save("b.onnx", LAYERS.replace("Tanh", "Sigmoid"))
    result = ovcheck("compare", save("a.onnx", LAYERS), other, *given())
    assert worst(result) == ("B", "other-result", None)
    assert result.findings()[0]["nodes"] == ["B"]


def test_a_fused_form_has_no_finding(ovcheck):
    body = "a = MatMul(x, w1)  b = Add(a, bias)  c = Relu(b)  y = MatMul(c, w2)"
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = "b.onnx"
    onnxruntime.InferenceSession(save("a.onnx", body, bias=W1[0]), options, ["CPUExecutionProvider"])
    assert "FusedGemm" in {node.op_type for node in onnx.load("b.onnx").graph.node}
    result = ovcheck("compare", "a.onnx", "b.onnx", *given())
    assert (result.code, result.report["comparison"]["worst_nodes"]) == (0, [])


@pytest.mark.parametrize("keep_io_types", [True, False])
def test_an_overflow_in_a_converted_model_is_named(ovcheck, keep_io_types):
    half = converted(save("a.onnx", NORM), keep_io_types=keep_io_types)
    assert ovcheck("compare", "a.onnx", half, *given()).code == 0
    result = ovcheck("compare", "a.onnx", half, *given(300 * X))
    assert (result.code, worst(result)) == (1, ("SQUARE", "overflow", None))


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_clipping_is_told_from_coarse_steps(ovcheck, form):
    model = save("a.onnx", "a = MatMul(x, w1)  y = MatMul(a, w2)")
    options = {"quant_format": quantization.QuantFormat[form]}
    clipped = ovcheck("compare", model, quantized(model, X / 4, **options), *given())
    assert (clipped.code, worst(clipped)[1]) == (1, "clipping")
    coarse = ovcheck("compare", model, quantized(model, X * 16, **options), *given())
    assert (coarse.code, worst(coarse)[1]) == (1, "coarse-steps")
    error = error_of(evaluated(model, X), onnxruntime_output("int8.onnx"))
    assert coarse.report["comparison"]["outputs"][0]["error"] == pytest.approx(error, rel=0.05)


def onnxruntime_output(path, x=X):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"]).run(
        None, {"x": np.float32(x)}
    )[0]


def test_the_nodes_to_keep_cure_the_real_conversion(ovcheck):
    result = ovcheck("compare", save("a.onnx", NORM), "--as", "float16", *given(300 * X))
    found = result.report["comparison"]
    kept = result.report["keep_float32"]
    first = found["out_of_range"][0]
    assert (result.code, first["tensor"], first["cause"]) == (1, "square", "overflow")
    assert first["magnitude"] == pytest.approx(np.square(300 * X @ W1).max(), rel=1e-5)
    assert kept == ["SQUARE", "MEAN", "ROOT"]
    assert f"node_block_list={json.dumps(kept)}" in result.out
    again = ovcheck("compare", "a.onnx", converted("a.onnx", kept, keep_io_types=True), *given(300 * X))
    assert again.code == 0
    assert again.report["comparison"]["outputs"][0]["error"] == pytest.approx(found["kept_error"], rel=0.2)
    assert error_of(evaluated("a.onnx", 300 * X), onnxruntime_output("half.onnx", 300 * X)) < 0.01


def test_the_nodes_to_keep_work_with_a_cast_among_them(ovcheck):
    model = save("a.onnx", "a = Mul(x, x)  b = Cast<to=1>(a)  y = Sqrt(b)")
    kept = ovcheck("compare", model, "--as", "float16", *given(300 * X)).report["keep_float32"]
    assert kept == ["A", "B", "Y"]
    assert error_of(np.abs(300 * X), onnxruntime_output(converted(model, kept), 300 * X)) < 0.01


def test_casts_between_kept_nodes_count_as_they_do_in_onnx_runtime(ovcheck):
    model = onnx.load(save("a.onnx", NORM))
    half = convert_float_to_float16(model, keep_io_types=True, node_block_list=["SQUARE", "MEAN", "ROOT"])
    onnx.save(half, "half.onnx")
    result = ovcheck("compare", "a.onnx", "half.onnx", *given(300 * X))
    real = error_of(evaluated("a.onnx", 300 * X), onnxruntime_output("half.onnx", 300 * X))
    assert (result.code, worst(result)[:2]) == (1, ("SQUARE", "overflow"))
    assert result.report["comparison"]["outputs"][0]["error"] == pytest.approx(real, rel=0.01)
    assert "casts square, mean to 16 bits and straight back" in result.prose


def test_an_input_that_must_be_float32_is_not_rounded(ovcheck):
    ports = "(float[4,15] x) => (float[4,5] y)"
    scales = np.float32([1, 1 / 3])
    model = save("a.onnx", 'y = Resize(x, "", scales)', ports, scales=scales)
    assert ovcheck("compare", model, "--as", "float16").code == 0


@pytest.mark.parametrize(
    ("end", "outputs"),
    [
        ("y = Where(shown, a, mask)", "float[4,16] y"),
        ("b = Cast<to=7>(a)  y = Add(b, offset)", "int64[4,16] y"),
        ("y = SequenceConstruct(a, a)  z = Identity(x)", "seq(float[4,16]) y, float[4,16] z"),
    ],
    ids=["masked", "indices", "sequence"],
)
def test_no_kind_of_output_hides_an_error(ovcheck, end, outputs):
    weights = {"shown": X > -1, "mask": np.float32(-1e9), "offset": np.int64(30000)}
    ports = f"(float[4,16] x) => ({outputs})"
    a, b = (save(f"{op}.onnx", f"a = {op}(x)  {end}", ports, **weights) for op in ("Exp", "Neg"))
    result = ovcheck("compare", a, b, *given())
    assert (result.code, worst(result)[0]) == (1, "A")


def test_a_mask_that_the_converter_clamps_is_no_error(ovcheck):
    model = save("a.onnx", "y = Where(shown, x, mask)", shown=X > -1, mask=np.float32(-1e9))
    assert ovcheck("compare", model, "--as", "float16", *given()).code == 0


def test_a_size_that_the_values_decide_is_a_finding(ovcheck):
    body = "a = Mul(x, tiny)  y = NonZero(a)"
    ports = "(float[4,16] x) => (int64[2,N] y)"
    a, b = (save(f"{tiny}.onnx", body, ports, tiny=np.float32(tiny)) for tiny in (1, 0))
    result = ovcheck("compare", a, b, *given())
    assert (result.code, result.findings()[0]["kind"], worst(result)[0]) == (1, "shape", "A")


def test_the_inputs_must_fit_both_models(ovcheck):
    dynamic = save("a.onnx", LAYERS, "(float[N,16] x) => (float[N,16] y)")
    result = ovcheck("compare", dynamic, save("b.onnx", LAYERS), "--shape", "N=2")
    assert result.code == 2
    assert "b.onnx: 'x' needs the shape [4, 16]" in result.err


def test_an_output_with_no_finite_number_is_no_pass(ovcheck):
    ports = "(float[4,16] x) => (float[4,16] y, float[4,16] z)"
    model = save("a.onnx", "y = Neg(x)  z = Sqrt(x)", ports)
    result = ovcheck("compare", model, model, *given(-np.abs(X)), "--quiet")
    assert (result.code, result.run()["status"]) == (3, "unjudged")
    assert "the tensor z is nearly all NaN" in result.err
    assert ovcheck("compare", model, model, *given(-np.abs(X)), *given(X, "other.npz")).code == 0


@pytest.mark.parametrize("seed", range(6))
def test_the_simulated_error_is_that_of_the_converted_model(ovcheck, seed):
    random = np.random.default_rng(seed)
    steps = ["Tanh({})", "Mul({0}, {0})", "Add({}, x)", "Sub(x, {})", "Mul({}, w)", "Abs({})", "Neg({})"]
    names = ["x", "a", "b", "c", "d", "y"]
    body = "  ".join(f"{b} = {random.choice(steps).format(a)}" for a, b in itertools.pairwise(names))
    model = save("a.onnx", body, w=W1[0])
    result = ovcheck("compare", model, "--as", "float16", *given())
    real = error_of(evaluated(model, X), evaluated(converted(model, keep_io_types=True), X))
    assert result.report["comparison"]["outputs"][0]["error"] == pytest.approx(real, rel=0.1)


def test_a_tensor_out_of_range_is_listed_though_the_output_is_right(ovcheck):
    model = save("a.onnx", "a = Mul(x, big)  b = Mul(a, big)  y = Tanh(b)", big=np.float32(1000))
    result = ovcheck("compare", model, "--as", "float16", *given())
    assert result.code == 0
    assert [item["tensor"] for item in result.report["comparison"]["out_of_range"]] == ["b"]
    assert (
        not ovcheck("compare", model, "--as", "bfloat16", *given()).report["comparison"].get("out_of_range")
    )


def test_a_weight_that_underflows_is_listed(ovcheck):
    model = save("a.onnx", "a = Mul(x, tiny)  y = Div(a, tiny)", tiny=np.float32(1e-9))
    result = ovcheck("compare", model, "--as", "float16", *given())
    first = result.report["comparison"]["out_of_range"][0]
    assert (result.code, first["tensor"], first["cause"], first["weight"]) == (1, "tiny", "underflow", True)
    assert result.report["keep_float32"] == ["A", "Y"]


def test_every_set_of_inputs_counts(ovcheck):
    model = save("a.onnx", NORM)
    small = given()
    large = given(300 * X, "large.npz")
    assert ovcheck("compare", model, "--as", "float16", *small).code == 0
    for sets in ((*small, *large), (*large, *small)):
        result = ovcheck("compare", model, "--as", "float16", *sets)
        assert (result.code, result.report["comparison"]["input_sets"]) == (1, 2)
        assert "SQUARE" in result.report["keep_float32"]


def test_only_seeded_inputs_get_a_warning(ovcheck):
    model = save("a.onnx", LAYERS)
    assert "Warning: the inputs x are seeded" in ovcheck("compare", model, "--as", "float16").prose
    assert "Warning" not in ovcheck("compare", model, "--as", "float16", *given()).prose


@pytest.mark.parametrize(
    ("body", "ports", "said"),
    [
        ("y = Neg(z)", "(float[4,16] z) => (float[4,16] y)", "only b.onnx has the input 'z'"),
        ("z = Neg(x)", "(float[4,16] x) => (float[4,16] z)", "only a.onnx has the output 'y'"),
        ("y = Neg(x)", "(int32[4,16] x) => (int32[4,16] y)", "is float32[4, 16] in a.onnx, and int32[4, 16]"),
    ],
)
def test_models_that_do_not_correspond_are_refused(ovcheck, body, ports, said):
    result = ovcheck("compare", save("a.onnx", LAYERS), save("b.onnx", body, ports))
    assert result.code == 2
    assert said in " ".join(result.err.split())


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["a.onnx", "--as", "float16"],
        ["--as", "int8"],
        ["--as", "float16", "--tolerance", "0"],
        ["--as", "float16", "--json", "a.onnx"],
    ],
)
def test_wrong_arguments_exit_2_and_leave_the_model(ovcheck, arguments):
    before = Path(save("a.onnx", LAYERS)).read_bytes()
    assert ovcheck("compare", "a.onnx", *arguments).code == 2
    assert Path("a.onnx").read_bytes() == before


@pytest.mark.parametrize("body", ["r = RandomNormalLike(x)  y = Add(x, r)", "z = Sub(x, x)  y = Div(z, z)"])
def test_what_cannot_be_compared_is_no_pass(ovcheck, body):
    assert ovcheck("compare", save("a.onnx", body), "a.onnx", *given()).code == 3


def test_every_format_names_the_node(ovcheck):
    formats = ["--markdown", "r.md", "--html", "r.html", "--junit", "r.xml"]
    result = ovcheck("compare", save("a.onnx", NORM), "--as", "float16", *given(300 * X), *formats)
    for text in (result.out, Path("r.md").read_text(), Path("r.html").read_text()):
        assert "SQUARE" in text
        assert "node_block_list" in text
    assert "Error along the graph" in Path("r.html").read_text()
    (failure,) = ElementTree.parse("r.xml").iter("failure")
    assert "SQUARE" in failure.get("message") + failure.text


def test_the_api_gives_the_same_verdict(ovcheck):
    model = save("a.onnx", NORM)
    assert api.compare(model, inputs={"x": X}, as_dtype="float16").keep_float32 == []
    report = api.compare(model, inputs=[{"x": X}, {"x": 300 * X}], as_dtype="float16")
    assert not report.ok
    assert (report.findings[0].nodes[0], report.findings[0].cause) == ("SQUARE", "overflow")
    half = converted(model, report.keep_float32, keep_io_types=True)
    assert api.compare(model, half, {"x": 300 * X}).ok
    with pytest.raises(api.InputError, match="either"):
        api.compare(model)


def test_a_model_check_notes_an_overflow_that_the_provider_hides(ovcheck):
    half = converted(save("a.onnx", NORM), keep_io_types=True)
    assert "overflows" not in ovcheck("model", half, *given(), "--provider", "cpu").prose
    result = ovcheck("model", half, *given(300 * X), "--provider", "cpu")
    assert "The result of SQUARE (Mul) reaches" in result.prose
    assert not result.findings()
