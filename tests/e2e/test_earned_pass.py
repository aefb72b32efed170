"""No way of not being checked gives exit 0, in any command, with any options."""

import random
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

import ovcheck as api

CPU = ("--provider", "cpu")
f32 = np.float32


def save(text, opset=18, path="m.onnx", **weights):
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": {opset}, "my": 1, "com.microsoft": 1]> g {text}'
    )
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    for node in model.graph.node:
        node.name = node.output[0].upper()
    onnx.save(model, path)
    return path


def some_options(command, seed):
    """Those that make a run quiet or lenient."""
    choices = [["--quiet"], ["--junit", "r.xml"]]
    if command != "compare":
        Path("accepted.yaml").write_text("[]")
        choices += [["--fail-on", "serious"], ["--accepted", "accepted.yaml"], ["--optimizer", "off"]]
    if command == "model":
        choices.append(["--min-coverage", "0%"])
    chance = random.Random(f"{command} {seed}")
    return [word for choice in choices if chance.random() < 0.5 for word in choice]


def assert_no_pass(result):
    assert result.code in (1, 3), result.out
    assert result.findings() if result.code == 1 else "error: " in result.err


DECLINE = "raise Declined(Refusal.CANNOT_LOAD, 'it is not supported')"
BY_THE_PROVIDER = {
    "declines everything": {"opening": DECLINE},
    "fails to load": {"opening": "raise RuntimeError('internal compiler error')"},
    "refuses every call": {"before": "assert 'x' in feeds, 'this input is not supported'"},
}
COMMANDS = {
    "run": (("run", "case.yaml"), lambda: api.run("case.yaml", providers="cpu")),
    "scan": (
        ("scan", "Neg", "--dtype", "float32"),
        lambda: api.scan("Neg", dtypes="float32", providers="cpu"),
    ),
    "fuzz": (
        ("fuzz", "--graphs", 3, "--seed", 1, "Neg", "Exp"),
        lambda: api.fuzz(graphs=3, seed=1, ops=["Neg", "Exp"], providers="cpu"),
    ),
    "model": (("model", "m.onnx"), lambda: api.check_model("m.onnx", providers="cpu")),
}


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("way", BY_THE_PROVIDER)
def test_a_provider_that_gives_no_results_gets_no_pass(ovcheck, plant_in, change_runtime, way, command):
    from ovcheck.runtimes.canary import MODEL

    planted = BY_THE_PROVIDER[way]
    if "opening" in planted:
        planted = {"opening": f"if model != {MODEL!r}: {planted['opening']}"}
    plant_in("cpu", **planted)
    change_runtime("cpu", in_process=False)
    save("(float[4] a) => (float[4] y) { t = Exp(a)  y = Neg(t) }")
    Path("case.yaml").write_text("{op: Neg, inputs: [[1, 2]]}")
    arguments, call = COMMANDS[command]
    assert_no_pass(ovcheck(*arguments, *CPU, *some_options(command, way)))
    assert not call().ok


# A model's body, the options that go with it, and words of the reason.
BY_THE_MODEL = {
    "an unknown node": ("a = Relu(x)  b = Exp(a)  c = my.Op(b)  y = Neg(c)", [], "my.Op"),
    "a random node with no range": ("y = RandomUniformLike<low=2.0>(x)", [], "RandomUniformLike"),
    "no elements": ("y = Tanh(x)", ["--shape", "n=0"], "no elements"),
    "inputs of NaN": ("y = Tanh(x)", ["--input", "nan.npz"], "nearly all NaN"),
    "results of NaN": ("a = Exp(x)  b = Neg(a)  y = Sqrt(b)", [], "nearly all NaN"),
    "seeded zeros": ("a = Sub(x, k)  y = Relu(a)", [], "all zeros"),
    "zeros before a bias": ("a = Sub(x, k)  b = Relu(a)  y = Add(b, k)", [], "b is all zeros"),
    "NaN before a choice": (
        "a = Sub(x, k)  b = Sqrt(a)  c = IsNaN(b)  y = Cast<to=1>(c)",
        [],
        "b is nearly all",
    ),
    "an unjudged output": ("a = Tanh(x)  b = Exp(a)  c = Sin(b)  y = com.microsoft.Trilu(c)", [], "Trilu"),
}


@pytest.mark.parametrize("command", ["model", "compare", "compare --as"])
@pytest.mark.parametrize("way", BY_THE_MODEL)
def test_a_model_that_was_not_exercised_gets_no_pass(ovcheck, way, command):
    body, inputs, words = BY_THE_MODEL[way]
    save(f"(float[n,40] x) => (float[n,40] y) {{ {body} }}", **({"k": f32(128)} if "k" in body else {}))
    np.savez("nan.npz", x=np.where(np.arange(80).reshape(2, 40) == 7, 1, np.nan).astype(f32))
    name = command.split()[0]
    others = {"model": CPU, "compare": ["m.onnx"], "compare --as": ["--as", "float16"]}[command]
    result = ovcheck(name, "m.onnx", *others, *(inputs or ["--shape", "n=2"]), *some_options(name, way))
    assert result.code == 3, result.out
    assert words in result.err, result.err


@pytest.mark.parametrize(
    "case",
    [
        "{name: c, op: Div, dtype: int32, inputs: [[1], [0]]}",
        "{name: c, op: RandomUniformLike, attributes: {low: 2}, inputs: [[1]]}",
        "{name: c, op: Erf, dtype: bfloat16, inputs: [[1]]}",
    ],
)
def test_a_case_that_passes_does_not_cover_one_that_was_not_judged(run_case, case):
    result = run_case(f"{{name: good, op: Neg, inputs: [[1]]}}\n---\n{case}", *some_options("run", case))
    assert (result.code, "c was not judged" in result.err) == (3, True), result.err


@pytest.mark.parametrize("command", [("model", *CPU), ("compare", "--as", "float16")])
def test_an_empty_cache_is_harmless_beside_an_output_that_is_exercised(ovcheck, command):
    ports = "(float[n,8] x, float[m,8] past) => (int64[?,1] y, float[m,8] present, float[1] anchors)"
    save(f"{ports} {{ y = ArgMax<axis=1>(x)  present = Identity(past)  anchors = Neg(k) }}", k=f32([3]))
    for rows, code in ((4, 0), (0, 3)):
        assert (
            ovcheck(command[0], "m.onnx", *command[1:], "--shape", f"n={rows}", "--shape", "m=0").code == code
        )


def test_a_baseline_does_not_cover_a_case_that_now_gives_only_refusals(run_case, plant_in_cpu):
    case, options = "op: Neg\nsweep: [1, 3]", ("--baseline", "b.json", "--fail-on", "serious")
    plant_in_cpu("y[x == 3] = 7")
    assert run_case(case, *options, "--update-baseline").code == 0
    plant_in_cpu("raise RuntimeError('this input is not supported')")
    result = run_case(case, *options)
    assert (result.code, "fixed" in result.out) == (3, False), result.out


def test_a_graph_that_gives_an_error_is_no_evidence_for_a_fuzz_run(ovcheck, plant_in, change_runtime):
    session = "s = super().open(model, **options); s.run = refuse; return s"
    opening = f"""taken = globals().setdefault('taken', [])
        if b'Sinh' in model and model not in taken:
            def refuse(feeds): raise RuntimeError('this input is not supported')
            if len(taken) == 2: {session}
            taken.append(model)"""
    plant_in("cpu", opening=opening)
    change_runtime("cpu", in_process=False)
    options = "--graphs", 8, "--jobs", 1, "--fail-on", "serious", "--min-coverage", "90%"
    assert ovcheck("fuzz", "Sinh", "Atan", *options, *CPU).code == 3


def test_a_fuzz_run_must_judge_a_share_of_its_graphs(ovcheck, plant_in, change_runtime):
    """The provider takes three models, and no more."""
    taken = "globals().setdefault('taken', [])"
    opening = f"""if b'Sinh' in model and model not in {taken}:
            if len(taken) == 3: raise Declined(Refusal.NO_KERNEL, 'no kernel')
            taken.append(model)"""
    plant_in("cpu", opening=opening)
    change_runtime("cpu", in_process=False)
    fuzz = "fuzz", "Sinh", "Atan", "--graphs", 8, "--jobs", 1, *CPU
    result = ovcheck(*fuzz, "--quiet")
    assert (result.code, "of 8 graphs got a verdict" in result.err) == (3, True), result.out + result.err
    assert ovcheck(*fuzz, "--min-coverage", "10%").code == 0


@pytest.mark.parametrize("command", [("model", "m.onnx"), ("fuzz",)])
def test_a_coverage_that_could_be_a_percentage_is_refused(ovcheck, command):
    save("(float[4] x) => (float[4] y) { y = Neg(x) }")
    result = ovcheck(*command, "--min-coverage", 5)
    assert (result.code, "5%" in result.err) == (2, True)


def test_arithmetic_on_sizes_leaves_the_whole_model_judged(ovcheck, plant_in_graphs):
    """As DINOv2 has int(n ** 0.5). The planted fault needs both of the last two nodes."""

    def forget_transpose(graph, request):
        if {"Transpose", "MatMul"} <= {node.op_type for node in graph.node}:
            next(node for node in graph.node if node.op_type == "Transpose").attribute[0].ints[:] = [0, 1, 2]

    text = """(float[1,4] x) => (float[?,?,?] y) { r = Pow(n, half)  side = Cast<to=7>(r)
        shape = Concat<axis=0>(one, side, side)  grid = Reshape(x, shape)  t = Transpose<perm=[0,2,1]>(grid)
        y = MatMul(t, c) }"""
    model = save(text, n=f32([4]), half=f32([0.5]), one=[1], c=f32([[2], [3]]))
    assert ovcheck("model", model, *CPU, "--min-coverage", "100%").code == 0
    plant_in_graphs("cpu", forget_transpose)
    result = ovcheck("model", model, *CPU)
    assert (result.code, [item["nodes"] for item in result.findings()]) == (1, [["T", "Y"]]), result.out


SQUARES = "(float[N,N] a, float[N,N] b) => (float[N,N] y) { p = Exp(b)  y = Add(p, a) }"


@pytest.mark.parametrize("command", [("model", *CPU), ("compare", "--as", "float16")])
@pytest.mark.parametrize("inputs", [("--shape", "a=1x16"), ("--input", "unlike.npz")])
def test_inputs_that_contradict_a_dimension_are_refused(ovcheck, command, inputs):
    np.savez("unlike.npz", a=np.ones((1, 1), f32), b=np.ones((3, 3), f32))
    result = ovcheck(command[0], save(SQUARES, 13), *command[1:], *inputs)
    assert (result.code, "N" in result.err, result.report) == (2, True, None), result.err


def test_a_case_that_contradicts_a_dimension_of_its_model_is_refused(run_case):
    result = run_case(f"model: {save(SQUARES, 13)}\ninputs: {{a: [[1]], b: [[1, 2], [3, 4]]}}")
    assert (result.code, "case.yaml:2" in result.err) == (2, True), result.err


def test_a_softmax_row_that_is_flushed_whole_is_a_finding(run_case, plant_in_cpu):
    plant_in_cpu("y[y < np.finfo(y.dtype).tiny] = 0")
    case = "op: Softmax\ndtype: float16\ninputs: [{{shape: [1, 40000], random: {{mean: 0, std: {}}}}}]"
    assert [run_case(case.format(std)).code for std in (0.1, 4)] == [1, 0]


def test_a_baseline_does_not_cover_a_worse_severity(run_case, plant_in_cpu):
    case, baseline = "op: Neg\nsweep: [1, 3]", ("--baseline", "b.json")
    plant_in_cpu("y[x == 3] = np.nextafter(y[x == 3], 0)")
    assert run_case(case, *baseline, "--update-baseline").report["faults"][0]["severity"] == "accuracy"
    plant_in_cpu("y[x == 3] = 1000")
    result = run_case(case, *baseline, "--quiet")
    assert (result.code, "was accuracy, and is now serious" in result.prose) == (1, True), result.out


def test_a_dimension_that_comes_twice_is_given_one_size(ovcheck):
    result = ovcheck("model", save(SQUARES, 13), *CPU)
    assert (result.code, "[16, 16] (seeded)" in result.prose) == (0, True), result.out


def test_a_dimension_that_is_named_by_a_number_is_not_tried_at_another_size(ovcheck):
    text = '(float["1","1",N,N] x) => (float[1,1,3,3] y) { y = Resize<mode="cubic">(x, "", "", sizes) }'
    assert ovcheck("model", save(text, 14, sizes=[1, 1, 3, 3]), "--shape", "x=1x1x16x16").code == 0


def test_openvino_does_not_quantize_the_activations_of_a_4_bit_product(ovcheck):
    """It would by default on a CPU with VNNI."""
    numbers = np.random.default_rng(0)
    model = save(
        """(float[8,256] x) => (float[8,64] y) {
                y = com.microsoft.MatMulNBits<K=256, N=64, bits=4, block_size=32>(x, b, s) }""",
        b=numbers.integers(0, 256, (64, 8, 16), "u1"),
        s=f32(numbers.random(512) / 50 + 0.01),
    )
    assert ovcheck("model", model, "--provider", "openvino").code == 0
