"""A saved case keeps its fault's id, and lends it to no other fault."""

import re
from pathlib import Path

import pytest

from ovcheck.api.arguments import Arguments
from ovcheck.api.bisecting import read_bisected_suite
from ovcheck.api.requests import bisect_request
from ovcheck.casefile.write import node_keys
from ovcheck.ir.node import Node

SCAN = ("scan", "Relu", "--dtype", "float32", "--opset", "14", "--provider", "cpu")
WRONG = "y[x == 2] = 7"
CHOSEN = "feedfacecafe"  # no experiment gives this id


@pytest.fixture
def saved(plant_in_cpu, run_case):
    """A saved case of a planted fault, whose id is CHOSEN."""
    plant_in_cpu(WRONG)
    (fault,) = run_case("op: Relu\nopset: 14\nsweep: [1, 2]\n", "--repro", "cases").report["faults"]
    (path,) = Path("cases").glob(f"{fault['id']}-*/*.yaml")
    path.write_text(path.read_text().replace(fault["id"], CHOSEN))
    return path


def ids(result):
    return {fault["provider"]: fault["id"] for fault in result.report["faults"]}


def test_the_cases_of_a_scan_give_its_faults_again(ovcheck, plant_in_cpu):
    plant_in_cpu("y[x > 2] = 0")
    scanned = {fault["id"] for fault in ovcheck(*SCAN, "--repro", "repro").report["faults"]}
    assert scanned == {fault["id"] for fault in ovcheck("run", "repro").report["faults"]}
    for script in Path("repro").glob("*/repro.py"):
        assert script.parent.name[:12] in scanned and script.parent.name[:12] in script.read_text()


def test_a_new_name_description_or_comment_keeps_the_id(ovcheck, saved):
    text = re.sub(r"description:.*?\n(?=op:)", "# mine\nname: other\n", saved.read_text(), flags=re.DOTALL)
    saved.write_text(text.replace("op: Relu", "op:   'Relu'"))
    assert ids(ovcheck("run", saved)) == {"cpu": CHOSEN}


def test_an_edited_case_loses_the_id(ovcheck, saved):
    saved.write_text(saved.read_text().replace("op: Relu", "op: Abs"))
    result = ovcheck("run", saved)
    assert ids(result)["cpu"] != CHOSEN and "was edited" in result.err


def test_another_symptom_does_not_take_the_id(ovcheck, saved, plant_in_cpu):
    plant_in_cpu("y[x == 2] = np.nan")
    assert ids(ovcheck("run", saved))["cpu"] != CHOSEN


@pytest.mark.parametrize(("got", "keeps_id"), [("inf", True), ("'7.0'", False)])
def test_another_cause_takes_the_id_only_with_the_same_value(ovcheck, run_case, plant_in_cpu, got, keeps_id):
    plant_in_cpu("y = np.log1p(np.exp(x))")
    (fault,) = run_case("op: Softplus\nsweep: [100]\n", "--repro", "cases").report["faults"]
    (path,) = Path("cases").glob("*/*.yaml")
    text = path.read_text().replace(fault["id"], CHOSEN)
    text, count = re.subn(r"cause: naive-float32(,?\s+)got: inf", rf"cause: another\1got: {got}", text)
    assert count == 1
    path.write_text(text)
    assert (ids(ovcheck("run", path))["cpu"] == CHOSEN) == keeps_id


def test_another_provider_does_not_take_the_id(ovcheck, saved, plant_in):
    plant_in("openvino", WRONG)
    found = ids(ovcheck("run", saved, "--provider", "cpu", "--provider", "openvino"))
    assert found["cpu"] == CHOSEN != found["openvino"]


def test_another_error_does_not_take_the_id(ovcheck, run_case, plant_in_cpu):
    plant_in_cpu("if 2 in x: raise RuntimeError('the buffer is too small')")
    first = ids(run_case("op: Relu\nopset: 14\nsweep: [2]\n", "--repro", "cases"))
    assert ids(ovcheck("run", "cases")) == first
    plant_in_cpu("if 2 in x: raise RuntimeError('no kernel was compiled for this shape')")
    assert ids(ovcheck("run", "cases"))["cpu"] != first["cpu"]


@pytest.mark.parametrize(
    "key", [CHOSEN, f"{{id: {CHOSEN}}}", "{id: ../x, provider: cpu, kind: value, digest: a}"]
)
def test_a_wrong_key_is_an_error(run_case, key):
    result = run_case(f"op: Relu\nsweep: [1]\nfault: {key}\n", "--provider", "cpu")
    assert result.code == 2 and "case.yaml:3" in result.err and "remove it" in result.err


def test_a_finding_whose_fault_gets_a_new_id_leaves_no_old_files(ovcheck, run_case, plant_in_cpu):
    plant_in_cpu(WRONG)
    outputs = ("--save-cases", "cases", "--repro", "repro")
    run_case("op: Relu\nopset: 14\nsweep: [1, 2]\n", "--json", "run.json")
    ovcheck("report", "run.json", *outputs)
    (old,) = Path("cases").iterdir()
    Path("run.json").write_text(Path("run.json").read_text().replace(old.name[:12], CHOSEN))
    ovcheck("report", "run.json", *outputs)
    assert [path.name[:12] for path in (*Path("cases").iterdir(), *Path("repro").iterdir())] == [CHOSEN] * 2


@pytest.mark.parametrize(
    ("package", "provider"), [("openvino", "openvino-native"), ("onnxruntime", "openvino")]
)
def test_only_the_same_kernels_stand_in_for_a_provider_in_bisect(saved, package, provider):
    saved.write_text(saved.read_text().replace("provider: cpu", "provider: openvino"))
    suite = read_bisected_suite(bisect_request(Arguments({"cases": saved, "package": package})))
    (case,) = suite.cases.values()
    assert (case.fault.id, case.fault.provider) == (CHOSEN, provider)


@pytest.mark.parametrize(("past", "outputs"), [(["", "", "", "pk", "pv"], ["output"]), ([], None)])
def test_a_case_names_a_lone_output_only_where_it_would_get_more(past, outputs):
    node = Node.make("com.microsoft.MultiHeadAttention", 1, ["q", "k", "v", *past], ["y"], {"num_heads": 1})
    assert node_keys(node, "float32").get("outputs") == outputs
