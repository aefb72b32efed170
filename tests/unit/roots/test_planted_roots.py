"""Bugs that are planted in the CPU provider: one bug is one fault, and two bugs are never one."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from ovcheck.results.kinds import FindingKind
from ovcheck.runtimes.client import Failure, Runner

CPU = ("--provider", "cpu")


def attribute(node, name, default=None):
    values = [helper.get_attribute_value(item) for item in node.attribute if item.name == name]
    return values[0] if values else default


def first_input(graph, node):
    ports = [port for port in graph.input if port.name == node.input[0]]
    return ports[0].type.tensor_type if ports else onnx.TypeProto.Tensor()


def has(name, value):
    return lambda graph, node: attribute(node, name) == value


def of_rank(rank):
    return lambda graph, node: len(first_input(graph, node).shape.dim) == rank


def of_type(code):
    return lambda graph, node: first_input(graph, node).elem_type == code


def always(graph, node):
    return True


@pytest.fixture
def plant(plant_in_graphs):
    """Plants bugs. Each is an operator, a test of its node, and a number that is added to its result."""

    def call(*bugs):
        def edit(graph, request):
            for index, node in reversed(list(enumerate(graph.node))):
                for op, applies, shift in bugs:
                    if node.op_type == op and applies(graph, node):
                        add_to_result(graph, index, shift)
                        break

        plant_in_graphs("cpu", edit)

    return call


def add_to_result(graph, index, shift):
    node = graph.node[index]
    result, inner, number, cast = node.output[0], *(f"planted_{part}{index}" for part in "ync")
    node.output[0] = inner
    graph.initializer.append(numpy_helper.from_array(np.float32(shift), number))
    graph.node.insert(index + 1, helper.make_node("Add", [inner, cast], [result], f"planted_add{index}"))
    graph.node.insert(index + 1, helper.make_node("CastLike", [number, inner], [cast], cast))


def serious(result):
    assert result.report, result.err
    return [fault for fault in result.report["faults"] if fault["severity"] == "serious"]


def case(op, attributes="{}", shape="[2, 3]", dtype="float32", more=""):
    x = f"{{random: {{low: -1, high: 1, count: 1}}, shape: {shape}}}"
    return f"op: {op}\nopset: 18\ndtype: {dtype}\nattributes: {attributes}\ninputs: [{x}{more}]\n"


PADS = ", {value: [0, 1, 0, 1], dtype: int64}"
# Each is a bug, and a case that shows it and no other.
BUGS = {
    "exclusive": (("CumSum", has("exclusive", 1), 1), case("CumSum", "{exclusive: 1}", more=", 0")),
    "reverse": (("CumSum", has("reverse", 1), 1), case("CumSum", "{reverse: 1}", more=", 0")),
    "edge": (("Pad", has("mode", b"edge"), 1), case("Pad", "{mode: edge}", more=PADS)),
    "reflect": (("Pad", has("mode", b"reflect"), 2), case("Pad", "{mode: reflect}", more=PADS)),
    "rank 2": (("Sin", of_rank(2), 1), case("Sin")),
    "rank 3": (("Sin", of_rank(3), 2), case("Sin", shape="[2, 3, 2]")),
    "float64": (("Abs", of_type(onnx.TensorProto.DOUBLE), 1), case("Abs", dtype="float64")),
    "float32": (("Abs", of_type(onnx.TensorProto.FLOAT), 2), case("Abs")),
    "ReduceMax": (("ReduceMax", has("keepdims", 0), 1), case("ReduceMax", "{keepdims: 0}")),
    "ReduceMin": (("ReduceMin", has("keepdims", 0), 1), case("ReduceMin", "{keepdims: 0}")),
    "Cos": (("Cos", always, 1), case("Cos")),
    "Tan": (("Tan", always, 1), case("Tan")),
}


def test_different_bugs_never_merge(ovcheck, plant, tmp_path):
    plant(*(bug for bug, _ in BUGS.values()))
    for number, (_, text) in enumerate(BUGS.values()):
        (tmp_path / f"case{number}.yaml").write_text(text)
    result = ovcheck("run", *sorted(tmp_path.glob("*.yaml")), *CPU)
    assert [len(fault["findings"]) for fault in serious(result)] == [1] * len(BUGS)
    assert all(finding["fault"] for finding in result.findings())


@pytest.mark.parametrize("names", [("exclusive", "reverse"), ("edge", "reflect")])
def test_a_scan_tells_two_bugs_of_one_operator_apart(ovcheck, plant, names):
    plant(*(BUGS[name][0] for name in names))
    op = BUGS[names[0]][0][0]
    titles = [fault["title"] for fault in serious(ovcheck("scan", op, "--dtype", "float32", *CPU))]
    for name, other in combinations([*names, names[0]], 2):
        if name != other:
            assert len([title for title in titles if name in title and other not in title]) == 1


def test_one_bug_has_one_id_in_every_command(ovcheck, run_case, plant, tmp_path):
    plant(("CumSum", has("reverse", 1), 1))
    (scanned,) = serious(ovcheck("scan", "CumSum", "--dtype", "float32,float64", *CPU))
    assert scanned["title"] == "CumSum gives a wrong value with reverse=1"
    text = case("CumSum", "{reverse: 1, exclusive: 1}", "[3, 1, 4]", "float64", ", -1")
    assert [fault["id"] for fault in serious(run_case(text, *CPU))] == [scanned["id"]]
    fuzzed = serious(ovcheck("fuzz", "CumSum", "--graphs", 60, "--jobs", 1, *CPU))
    assert [fault["id"] for fault in fuzzed if fault["ops"] == ["CumSum"]] == [scanned["id"]]


GRAPH = """
graph: |
  <ir_version: 9, opset_import: ["": 18]>
  g (float[2,3] x) => (float[2,3] y) <int64 axis = {{1}}> {{ {nodes} }}
inputs:
  x: {{random: {{low: -1, high: 1, count: 1}}}}
"""


def test_a_graph_has_the_id_of_its_faulty_node(run_case, plant):
    plant(("CumSum", has("reverse", 1), 1))
    (alone,) = serious(run_case(BUGS["reverse"][1], *CPU))
    nodes = "a = Relu(x)  b = CumSum<reverse=1>(a, axis)  y = Neg(b)"
    (in_graph,) = serious(run_case(GRAPH.format(nodes=nodes), *CPU))
    assert (in_graph["id"], in_graph["title"]) == (alone["id"], alone["title"])


def test_a_fault_of_two_nodes_is_named_by_its_formula(run_case, plant):
    def follows_a_product(graph, node):
        return any(other.op_type == "Mul" and other.output[0] in node.input for other in graph.node)

    plant(("Sqrt", follows_a_product, 1))
    nodes = "a = Sigmoid(x)  b = Mul(a, a)  c = Sqrt(b)  y = Tanh(c)"
    (first,) = serious(run_case(GRAPH.format(nodes=nodes), *CPU))
    (second,) = serious(run_case(GRAPH.format(nodes="b = Mul(x, x)  y = Sqrt(b)"), *CPU))
    assert first["id"] == second["id"]
    assert second["title"].startswith("Sqrt(x * x) gives a wrong value")


def test_bugs_of_large_and_of_negative_values_stay_apart(run_case, plant_in):
    plant_in("cpu", "y[x > 50] += 1; y[x < 0] += 2")
    faults = serious(run_case("op: Sin\ninputs: [{sweep: [-3, -2, 1, 60, 70]}]", *CPU))
    assert len(faults) == 2


def test_errors_with_other_words_stay_apart(ovcheck, plant_in, tmp_path):
    plant_in(
        "cpu", "raise RuntimeError('the rank is too high' if x.ndim > 2 else 'the buffer has been freed')"
    )
    (tmp_path / "a.yaml").write_text(case("Sin"))
    (tmp_path / "b.yaml").write_text(case("Sin", shape="[2, 3, 2]"))
    assert len(serious(ovcheck("run", "a.yaml", "b.yaml", *CPU))) == 2


def test_a_failure_of_the_experiments_keeps_the_findings(run_case, plant, monkeypatch):
    plant(("Cos", always, 1))
    monkeypatch.setattr("ovcheck.roots.experiments.draft_of", lambda *call: 1 / 0)
    result = run_case(case("Cos"), *CPU)
    assert len(serious(result)) == 1
    assert "ZeroDivisionError" in result.report["errors"][0]


@pytest.mark.parametrize(
    ("name", "id_"), [("reverse", "0a54a9476b63"), ("edge", "32c46097b60e"), ("Cos", "d144931a1033")]
)
def test_ids_stay_as_accepted_lists_hold_them(run_case, plant, name, id_):
    bug, text = BUGS[name]
    plant(bug)
    assert [fault["id"] for fault in serious(run_case(text, *CPU))] == [id_]


def run_all(ovcheck, tmp_path, texts, *arguments):
    """Runs the cases in one command, in which the experiments must not fail."""
    for number, text in enumerate(texts):
        (tmp_path / f"case{number}.yaml").write_text(text)
    result = ovcheck("run", *sorted(tmp_path.glob("*.yaml")), *CPU, "--jobs", 1, *arguments)
    assert result.code == 1, result.err
    return result


def sizes_of_faults(result):
    return sorted(len(fault["findings"]) for fault in serious(result))


def of_integers(op, dtypes):
    return f"op: {op}\nopset: 18\ndtype: [{dtypes}]\ninputs: [{{value: [1, 2, 3]}}]\n"


def test_bugs_of_two_dtypes_in_one_case_stay_apart(ovcheck, plant, tmp_path):
    codes = onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE, onnx.TensorProto.INT8, onnx.TensorProto.INT64
    plant(*(("Abs", of_type(code), shift) for shift, code in enumerate(codes, 1)))
    result = run_all(ovcheck, tmp_path, [of_integers("Abs", "float32, float64, int8, int64")])
    assert sizes_of_faults(result) == [1, 1, 1, 1]


def test_one_bug_of_all_integers_is_one_fault(ovcheck, plant, tmp_path):
    codes = onnx.TensorProto.INT8, onnx.TensorProto.UINT32, onnx.TensorProto.INT64
    plant(*(("Abs", of_type(code), 1) for code in codes))
    assert sizes_of_faults(run_all(ovcheck, tmp_path, [of_integers("Abs", "int8, uint32, int64")])) == [3]


def test_operators_that_agree_only_on_the_smallest_call_stay_apart(ovcheck, plant, tmp_path):
    plant(*((op, always, 1) for op in ("ReduceSum", "ReduceMax", "Mul", "Div")))
    texts = [case("ReduceSum"), case("ReduceMax"), case("Mul", more=", 1.0"), case("Div", more=", 1.0")]
    assert sizes_of_faults(run_all(ovcheck, tmp_path, texts)) == [1, 1, 1, 1]


def test_one_elementwise_bug_is_one_fault_at_any_shapes(ovcheck, plant, tmp_path):
    plant(("Add", always, 1))
    texts = [case("Add", more=more) for more in (", 2.0", ", {value: [1, 2, 3], constant: true}")]
    (fault,) = serious(run_all(ovcheck, tmp_path, texts))
    assert fault["title"] == "Add gives a wrong value"


ONLY_LAST_STATE = """
graph: |
  <ir_version: 9, opset_import: ["": 18]>
  g (float[STEPS,1,1] a) => (float[1,1,1] h) <float[1,4,1] w = {1, 2, 3, 4}> {
    "", h = LSTM<hidden_size=1>(a, w, w)
  }
inputs:
  a: {random: {low: -1, high: 1, count: 1}}
"""


def test_a_size_that_every_call_has_joins_no_bugs(ovcheck, plant_in, tmp_path):
    plant_in("cpu", "y += 1; assert len(x) < 3, 'the buffer has been freed'")
    texts = [ONLY_LAST_STATE.replace("STEPS", steps) for steps in "23"]
    result = run_all(ovcheck, tmp_path, texts)
    assert sizes_of_faults(result) == [1, 1]
    assert all(finding["trigger"] for finding in result.findings())


def test_a_related_operator_may_need_an_attribute(ovcheck, plant, tmp_path):
    plant(("Det", always, 1))  # Einsum comes before it
    assert sizes_of_faults(run_all(ovcheck, tmp_path, [case("Det", shape="[2, 2]")])) == [1]


def test_changed_calls_that_hang_end_the_experiments(ovcheck, plant, tmp_path, monkeypatch):
    ops = "Sin", "Cos", "Tan", "Exp", "Sinh"
    plant(*((op, always, 1) for op in ops))
    real, hangs = Runner.run, []

    def run(self, request):
        reply = real(self, request)
        if "x1" not in request.feeds:  # as only the experiments name an input
            return reply
        hangs.append(request)
        hang = Failure(FindingKind.TIMEOUT, "no answer")
        return replace(reply, slices=[part._replace(result=hang) for part in reply.slices])

    monkeypatch.setattr(Runner, "run", run)
    assert sizes_of_faults(run_all(ovcheck, tmp_path, map(case, ops))) == [1] * len(ops)
    assert len(hangs) == 3


def test_bugs_after_two_related_operators_stay_apart(run_case, plant):
    def follows(op):
        return lambda graph, node: any(
            other.op_type == op and other.output[0] in node.input for other in graph.node
        )

    plant(("Exp", follows("Add"), 1), ("Exp", follows("Sub"), 2))
    graphs = [GRAPH.format(nodes=f"a = Cos(x)  b = {op}(x, a)  y = Exp(b)") for op in ("Add", "Sub")]
    ids = {fault["id"] for text in graphs for fault in serious(run_case(text, *CPU))}
    assert len(ids) == 2


def test_a_title_says_that_a_node_must_read_one_tensor_twice(run_case, plant):
    plant(("Mul", lambda graph, node: len(set(node.input)) == 1, 1))
    (fault,) = serious(run_case(GRAPH.format(nodes="y = Mul(x, x)"), *CPU))
    assert fault["title"] == "Mul gives a wrong value with one tensor as two of its inputs"


@pytest.mark.parametrize(
    ("failing", "words"), [("(x == 0) & np.signbit(x)", "at -0"), ("(x == 0) | (x == 1)", "from 0 up to 1")]
)
def test_a_title_gives_a_zero_its_sign_only_if_the_fault_needs_it(run_case, plant_in_cpu, failing, words):
    plant_in_cpu(f"y[{failing}] = 7")
    (fault,) = serious(run_case("op: Sin\ninputs: [{sweep: [-1, -0.0, 1, 2]}]"))
    assert words in fault["title"]


@pytest.mark.parametrize(("large_values", "count"), [(1, 2), (2, 1)])
def test_quantized_products_are_one_fault_only_if_their_sums_are_wrong(
    ovcheck, plant_in_cpu, tmp_path, large_values, count
):
    plant_in_cpu(f"y += 1000 * ((x > 100).sum() >= {large_values})")
    factors = "[[127, 127]], [[3], [3]]"
    (tmp_path / "integer.yaml").write_text(f"op: MatMulInteger\ndtype: int8\ninputs: [{factors}]")
    (tmp_path / "float.yaml").write_text(f"op: MatMulIntegerToFloat\ndtype: int8\ninputs: [{factors}, 1, 1]")
    result = ovcheck("run", "integer.yaml", "float.yaml")
    assert (len(result.findings()), len(serious(result))) == (2, count)


def test_a_title_gives_the_large_value_that_a_fault_needs(run_case, plant_in_cpu):
    plant_in_cpu("y[x == 700] = 7")
    (fault,) = serious(run_case("op: Abs\ninputs: [[1, 900, 700, 800]]"))
    assert fault["title"].endswith(", on X=[700]")
