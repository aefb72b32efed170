"""Bug reports, pages, repro folders and saved cases of a model hold nothing private."""

import io
import re
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.bug_reports import printed_by
from tests.networks import Network
from tests.support import run_script, spoiling

REPORTS = ("--provider", "cpu", "--repro", "out/repro", "--markdown", "out/bug.md", "--html", "out/page.html")
PUBLISH = (*REPORTS, "--save-cases", "out/cases")
RANDOM = np.random.default_rng(0)
X, W = RANDOM.standard_normal((2, 6, 6)).astype(np.float32)
HEAD = "secret_graph (float[secret_rows, 6] secret_x) => (float[secret_rows, 6] secret_y)"
DENSE = "secret_t = MatMul(secret_x, secret_w)"
BRANCH = "secret_{0} () => (float[?, 6] secret_{0}_y) {{ secret_{0}_y = {1} }}".format
FUNCTION = """<domain: "secret.domain", opset_import: ["": 18]>
    SecretLayer <secret_alpha> (secret_a) => (secret_b) {
    secret_c = LeakyRelu <alpha: float = @secret_alpha> (secret_a) secret_b = Tanh(secret_c) }"""
MODELS = {
    "node": f"{{ {DENSE} secret_y = Tanh(secret_t) }}",
    "function": f"""{{ {DENSE} secret_y = secret.domain.SecretLayer <secret_alpha = 0.5> (secret_t) }}
        {FUNCTION}""",
    "branch": f"""<bool secret_go = {{1}}> {{ secret_y = If(secret_go) <
        then_branch = secret_then () => (float[?, 6] secret_z) {{ {DENSE} secret_z = Tanh(secret_t) }},
        else_branch = {BRANCH("else", "Neg(secret_x)")}> }}""",
}


def save(body, *, external=False, head=HEAD):
    opsets = '"": 18, "secret.domain": 1, "ai.onnx.ml": 3'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]> {head} {body}")
    if "secret_w" in body:
        model.graph.initializer.append(numpy_helper.from_array(W, "secret_w"))
    model.producer_name = model.doc_string = model.graph.doc_string = "/home/secret/train.py"
    model.metadata_props.add(key="secret_author", value="secret")
    for at, node in enumerate(model.graph.node):
        node.name, node.doc_string = f"/secret/layer.{at}", 'File "secret/model.py", line 7'
        node.metadata_props.add(key="stack_trace", value="secret/model.py")
    onnx.save(model, "secret.onnx", save_as_external_data=external, location="secret.data", size_threshold=0)
    np.savez("secret.npz", secret_x=X)
    Path("out").mkdir(exist_ok=True)
    return "secret.onnx", "--input", "secret.npz"


def published():
    """The name and content of each file, and of each array in an archive."""
    for path in filter(Path.is_file, Path("out").rglob("*")):
        yield str(path).encode()
        yield (content := path.read_bytes())
        if path.suffix == ".npz":
            archive = zipfile.ZipFile(io.BytesIO(content))
            yield from map(archive.read, archive.namelist())


def real_values(everything):
    """Those that are there as bytes, or as text of six digits."""
    values = np.concatenate([X.ravel(), W.ravel(), (X @ W).ravel()])
    numbers = {f"{float(text):.5g}" for text in re.findall(rb"\d\.\d{5,}", everything)}
    return [value for value in values if value.tobytes() in everything or f"{abs(value):.5g}" in numbers]


def assert_private():
    everything = b"\n".join(published())
    assert re.findall(rb".{0,40}secret.{0,40}", everything, re.IGNORECASE) == []
    assert real_values(everything) == []


def softsign_for_tanh(graph, request):
    for node in graph.node:
        node.op_type = "Softsign" if node.op_type == "Tanh" else node.op_type
        for attribute in node.attribute:
            softsign_for_tanh(attribute.g, request)


@pytest.fixture
def wrong_tanh(plant_in_graphs):
    plant_in_graphs("cpu", softsign_for_tanh)


@pytest.mark.parametrize(
    ("kind", "external"), [("node", False), ("node", True), ("function", False), ("branch", False)]
)
def test_a_wrong_node_is_shown_with_made_up_values(ovcheck, wrong_tanh, kind, external):
    result = ovcheck("model", *save(MODELS[kind], external=external), *PUBLISH)
    assert (result.code, "secret" in result.out) == (1, True), result.err
    assert_private()
    (case,) = Path("out/cases").glob("*.yaml")
    assert ovcheck("run", case, "--provider", "cpu").code == 1


def test_a_fault_of_the_optimizer_is_shown_by_the_script_and_the_bug_report(ovcheck):
    head = "secret_graph (float[1, 6, 6] secret_x) => (float[?, ?] secret_y)"
    body = """<int64[1] secret_row = {0}> { secret_t = Transpose <perm = [0, 2, 1]> (secret_x)
        secret_y = MatMul(secret_t, secret_v) }"""
    model = onnx.load(save(body, head=head)[0])
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(W[0], "secret_v"))
    onnx.save(model, "secret.onnx")
    np.savez("secret.npz", secret_x=X[None])
    result = ovcheck("model", "secret.onnx", "--input", "secret.npz", *PUBLISH)
    if result.code == 0:
        pytest.skip("this release of ONNX Runtime has mended the fault")
    assert_private()
    (script,) = Path("out/repro").glob("*/repro.py")
    assert run_script(script.resolve()).returncode == 1
    expected, seen = printed_by(Path("out/bug.md").read_text())
    assert expected != seen


def test_an_error_that_quotes_the_models_names_loses_them(ovcheck, plant_in):
    names = "[item.name for item in self._session.get_inputs()]"
    plant_in(
        "cpu", before=f"assert len(feeds) != 1 or 'x' in feeds or len({names}[0]) < 2, 'bad ' + str({names})"
    )
    result = ovcheck("model", *save(MODELS["node"]), *PUBLISH)
    assert (result.code, "secret_x" in result.out) == (1, True), result.out
    assert_private()


def test_the_coefficients_and_labels_of_a_classic_model_are_private(ovcheck, plant_in_graphs):
    def edit(graph, request):
        for attribute in (item for node in graph.node for item in node.attribute):
            if attribute.name == "coefficients":
                attribute.floats[:] = [-value for value in attribute.floats]

    plant_in_graphs("cpu", edit)
    numbers = ", ".join(f"{value:.9f}" for value in W.ravel())
    body = f"{{ secret_y = ai.onnx.ml.LinearRegressor <coefficients = [{numbers}], targets = 6> (secret_x) }}"
    assert ovcheck("model", *save(body), *PUBLISH).code == 1
    assert_private()
    assert len(list(Path("out/cases").glob("*.yaml"))) == 1


def test_a_case_that_names_a_model_file_is_private_too(ovcheck, wrong_tanh):
    save(MODELS["node"])
    Path("case.yaml").write_text("model: secret.onnx\ninputs: {secret_x: {file: secret.npz}}")
    result = ovcheck("run", "case.yaml", *REPORTS)
    assert result.code == 1, result.err
    assert_private()


def test_real_data_writes_real_values_under_neutral_names(ovcheck, wrong_tanh):
    options = "--provider", "cpu", "--repro", "out/repro", "--markdown", "out/bug.md", "--real-data"
    assert ovcheck("model", *save("{ secret_y = Tanh(secret_x) }"), *options).code == 1
    everything = b"\n".join(published())
    assert (b"secret" in everything, bool(real_values(everything))) == (False, True)


def test_a_fault_that_needs_the_real_values_says_so(ovcheck, plant_in):
    plant_in("cpu", f"y = np.where(x == np.float32({X[2, 3]}), y + 1, y)")
    result = ovcheck("model", *save("{ secret_y = Tanh(secret_x) }"), *PUBLISH)
    assert (result.code, "--real-data" in result.err) == (1, True), result.err
    assert ("--real-data" in Path("out/bug.md").read_text(), list(Path("out/cases").iterdir())) == (True, [])
    assert_private()


def test_one_fault_and_the_changes_from_a_baseline_are_private_too(ovcheck, plant_in_graphs):
    model = save(MODELS["node"])
    assert ovcheck("model", *model, "--provider", "cpu", "--json", "base.json").code == 0
    plant_in_graphs("cpu", softsign_for_tanh)
    result = ovcheck("model", *model, *PUBLISH, "--baseline", "base.json")
    assert_private()
    fault = result.report["faults"][0]["id"]
    assert ovcheck("model", *model, *PUBLISH, "--fault", fault).code == 1
    assert_private()


def test_a_bug_report_names_no_output_that_it_does_not_show(ovcheck, plant_in_graphs):
    plant_in_graphs("cpu", softsign_for_tanh)
    command = ["model", *save(MODELS["node"]), "--provider", "cpu"]
    result = ovcheck(*command)
    assert "affects the output" in result.prose
    page = ovcheck(*command, "--fault", result.report["faults"][0]["id"]).out
    assert "Expected" in page and "affects the output" not in page


def test_the_markdown_of_a_diff_is_private_too(ovcheck, plant_in_graphs):
    model = save(MODELS["node"])
    ovcheck("model", *model, "--provider", "cpu", "--json", "old.json")
    plant_in_graphs("cpu", softsign_for_tanh)
    ovcheck("model", *model, "--provider", "cpu", "--json", "new.json")
    assert ovcheck("diff", "old.json", "new.json", "--markdown", "out/diff.md").code == 1
    assert "Tanh" in Path("out/diff.md").read_text()
    assert_private()


def test_the_markdown_of_a_diff_hides_a_cases_model(ovcheck, plant_in_graphs):
    network = Network([4])
    network.add("Tanh")
    model = network.model()
    model.graph.node[-1].output[0] = model.graph.output[0].name = "diagnosis"
    onnx.save(model, "net.onnx")
    Path("case.yaml").write_text("model: net.onnx\ninputs: {x: {value: [1.8125, 2, 3, 4]}}")
    ovcheck("run", "case.yaml", "--provider", "cpu", "--json", "old.json")
    plant_in_graphs("cpu", softsign_for_tanh)
    ovcheck("run", "case.yaml", "--provider", "cpu", "--json", "new.json")
    for reports in (("old.json", "new.json"), ("new.json", "old.json")):
        page = ovcheck("diff", *reports, "--markdown", "-").out
        assert "wrong value" in page and "1.8125" not in page and "diagnosis" not in page
    assert "1.8125" in ovcheck("diff", "old.json", "new.json").out


def test_the_markdown_of_a_diff_hides_a_name_that_only_a_reason_has(ovcheck):
    text = "g (float[40] x) => (float[40] y) { hidden_layer = Log(x) y = Neg(hidden_layer) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 18]> {text}'), "net.onnx")
    for name, value in (("old", 2), ("new", -1)):
        np.savez("x.npz", x=np.full(40, value, np.float32))
        ovcheck("model", "net.onnx", "--input", "x.npz", "--provider", "cpu", "--json", f"{name}.json")
    assert "hidden_layer" in ovcheck("diff", "old.json", "new.json").out
    page = ovcheck("diff", "old.json", "new.json", "--markdown", "-").out
    assert "is now unjudged" in page and "no pass" in page and "hidden" not in page


def test_a_model_that_is_only_an_alternative_of_a_timing_case_is_private_too(run_case, wrong_tanh):
    save(MODELS["node"])
    case = """
        graph: 'g (float[n, 6] a) => (float[n, 6] b) { b = Neg(a) }'
        inputs: {a: {shape: [n, 6], random: {}}}
        timing: {n: [2]}
        alternatives: {other: {model: secret.onnx}}
    """
    assert run_case(case, *REPORTS).code == 1
    assert_private()


def test_an_error_that_quotes_the_real_values_loses_them(ovcheck, plant_in):
    plant_in("cpu", before="assert 'x' in feeds, f'bad {[value.tolist() for value in feeds.values()]}'")
    assert ovcheck("model", *save("{ secret_y = Tanh(secret_x) }"), *PUBLISH).code == 1
    assert_private()


def test_what_a_size_is_computed_from_is_private(ovcheck, plant_in):
    """The planted fault needs every node."""
    plant_in("cpu", opening=spoiling("TopK").replace("if b'TopK'", "if b'Tanh' in model and b'TopK'"))
    body = """<int64[1] all = {-1}> { secret_a = Tanh(secret_x) secret_b = Reshape(secret_a, all)
        secret_c = ReduceL2(secret_b) secret_k = Cast <to = 7> (secret_c)
        secret_y, secret_i = TopK(secret_b, secret_k) }"""
    model = save(body, head="secret_graph (float[2, 6] secret_x) => (float[?] secret_y)")
    np.savez("secret.npz", secret_x=X[:2])
    assert ovcheck("model", *model, *PUBLISH).code == 1
    assert_private()


@pytest.mark.parametrize(
    "body",
    [
        "<int64[1] w = {9876541}> { secret_y = Add(secret_x, w) }",
        "{ secret_y = ai.onnx.ml.LabelEncoder <keys_int64s = [9876541], values_int64s = [3]> (secret_x) }",
    ],
)
def test_a_large_integer_is_private(ovcheck, plant_in, body):
    plant_in("cpu", "y = y + 1")
    model = save(body, head="secret_graph (int64[4] secret_x) => (int64[4] secret_y)")
    assert ovcheck("model", model[0], *PUBLISH).code == 1
    (saved,) = Path("out/repro").glob("*/model.onnx")
    assert b"9876541" not in b"".join(published()) + onnx.printer.to_text(onnx.load(saved)).encode()


def test_a_models_report_is_no_baseline_of_another_command(ovcheck, tmp_path):
    text = '<ir_version: 9, opset_import: ["": 18]> g (float[2] x) => (float[2] y) { y = Neg(x) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "secret.onnx")
    ovcheck("model", "secret.onnx", "--provider", "cpu", "--json", "model.json")
    ovcheck("scan", "Not", "--provider", "cpu", "--json", "scan.json")
    for command in (
        ("scan", "Not", "--baseline", "model.json"),
        ("report", "scan.json", "--baseline", "model.json"),
        ("diff", "model.json", "scan.json"),
    ):
        result = ovcheck(*command, "--markdown", "page.md")
        assert result.code == 2 and "its own baseline" in result.err
        assert not (tmp_path / "page.md").exists()
