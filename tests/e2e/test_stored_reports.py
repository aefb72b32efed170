"""ovcheck report: from a stored report to all that its run could have written."""

import ast
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import ovcheck as api
from ovcheck.api import storing

CASE = "op: Relu\nopset: 14\nsweep: [1, 2, 3]\n"
WRONG = "y[x == 2] = 7"
EVERYTHING = ("--markdown", "r.md", "--html", "r.html", "--junit", "r.xml", "--json", "run.json")
OLD = Path(__file__).parents[1] / "data" / "report-format-1.json"
WEIGHT = 321.25


def files_in(folder):
    paths = [path for path in Path(folder).rglob("*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def edit(change):
    data = json.loads(Path("run.json").read_text())
    change(data)
    Path("run.json").write_text(json.dumps(data))


@pytest.fixture
def no_runner(monkeypatch):
    def call():
        monkeypatch.setattr("ovcheck.runtimes.target.Target.spawn", lambda *_, **__: pytest.fail("a runner"))

    return call


@pytest.fixture
def fault(plant_in_cpu, run_case):
    """The id of the one fault in run.json."""
    plant_in_cpu(WRONG)
    assert run_case(CASE, "--json", "run.json").code == 1
    (found,) = json.loads(Path("run.json").read_text())["faults"]
    return found["id"]


@pytest.fixture
def both_ways(ovcheck, tmp_path, monkeypatch, no_runner):
    """Writes everything in a run, and again from its report, and gives the files once they are equal."""

    def call(*command, outputs=(*EVERYTHING, "--repro", "repro")):
        results = {}
        for folder, words in {"live": command, "stored": ("report", "../live/run.json")}.items():
            (tmp_path / folder).mkdir()
            monkeypatch.chdir(tmp_path / folder)
            results[folder] = ovcheck(*words, *outputs)
            no_runner()
        assert results["stored"].code == results["live"].code
        assert results["stored"].out == results["live"].out
        assert files_in(tmp_path / "stored") == files_in(tmp_path / "live")
        return files_in(tmp_path / "stored")

    return call


@pytest.fixture
def private_model(tmp_path, plant_in_cpu):
    plant_in_cpu("y[...] += 1")
    weight = numpy_helper.from_array(np.full(5000, WEIGHT, np.float32), "secret_weight")
    ports = [helper.make_tensor_value_info(name, 1, [5000]) for name in ("secret_in", "secret_out")]
    node = helper.make_node("Mul", ["secret_in", "secret_weight"], ["secret_out"], "secret_node")
    graph = helper.make_graph([node], "secret_graph", ports[:1], ports[1:], [weight])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, tmp_path / "secret.onnx")
    return tmp_path / "secret.onnx"


@pytest.mark.parametrize(
    "planted",
    [WRONG, "if 2 in x: raise RuntimeError('not today')", "if 2 in x: y = y[None]"],
    ids=["value", "error", "shape"],
)
def test_a_stored_run_gives_the_same_output(both_ways, plant_in_cpu, tmp_path, planted):
    plant_in_cpu(planted)
    (tmp_path / "case.yaml").write_text(CASE)
    assert any(name.endswith("repro.py") for name in both_ways("run", "../case.yaml"))


def test_a_stored_scan_gives_the_same_output(both_ways, plant_in_cpu):
    plant_in_cpu("y[x > 2] = 0")
    outputs = (*EVERYTHING, "--save-cases", "cases")
    written = both_ways("scan", "Relu", "--dtype", "float32", "--opset", "14", outputs=outputs)
    ids = {fault["id"] for fault in json.loads(written["run.json"])["faults"]}
    assert {name.removeprefix("cases/")[:12] for name in written if name.startswith("cases/")} == ids


def test_a_stored_model_gives_the_same_disguise(both_ways, private_model):
    written = both_ways("model", private_model)
    assert any(name.endswith("repro.py") for name in written)
    for name, content in written.items():
        if name not in ("run.json", "r.xml"):
            assert b"secret" not in content and np.float32(WEIGHT).tobytes() not in content, name


def test_json_alone_is_enough_for_a_models_bug_report(ovcheck, private_model):
    (found,) = ovcheck("model", private_model).report["faults"]
    shutil.copy("last-report.json", "run.json")
    result = ovcheck("report", "run.json", "--fault", found["id"])
    assert "helper.make_node" in result.out and "secret" not in result.out and str(WEIGHT) not in result.out


def test_real_data_never_gets_into_the_json(ovcheck, private_model):
    ovcheck("model", private_model, "--real-data", "--repro", "real", "--json", "run.json")
    assert files_in("real") and '"call"' not in Path("run.json").read_text()
    result = ovcheck("report", "run.json", "--repro", "repro", "--markdown", "r.md", "--html", "r.html")
    assert result.code == 1 and "ovcheck model secret.onnx --provider cpu --repro repro" in result.err
    assert not files_in("repro") and "secret" not in Path("r.md").read_text() + Path("r.html").read_text()


def test_a_models_names_stay_out_of_new_changes(ovcheck, private_model, plant_in_cpu):
    ovcheck("model", private_model, "--json", "bad.json")
    plant_in_cpu("pass")
    ovcheck("model", private_model, "--json", "good.json")
    for old, new, code in (("good.json", "bad.json", 1), ("bad.json", "good.json", 0)):
        result = ovcheck("report", new, "--baseline", old, "--markdown", "-")
        assert result.code == code and "Changes" in result.out and "secret" not in result.out


def test_a_bug_report_takes_any_id_of_the_fault(ovcheck, run_case, fault, no_runner):
    live = run_case(CASE, "--fault", fault)
    no_runner()
    edit(lambda data: data["faults"][0].update(other_ids=["feedfacecafe"]))
    for wanted in (fault, fault[:6], "feedface"):
        result = ovcheck("report", "run.json", "--fault", wanted)
        assert (result.code, result.out) == (1, live.out)
    assert ovcheck("report", "run.json", "--fault", "nope").code == 2


def test_it_takes_an_accepted_list_a_baseline_and_a_severity(ovcheck, run_case, fault, plant_in_cpu):
    assert ovcheck("report", "run.json", "--accepted", "list.yaml", "--update-accepted").code == 0
    assert fault in Path("list.yaml").read_text()
    assert run_case(CASE, "--accepted", "list.yaml", "--json", "accepted.json").code == 0
    assert ovcheck("report", "accepted.json").code == 0
    Path("empty.yaml").write_text("")
    assert ovcheck("report", "accepted.json", "--accepted", "empty.yaml").code == 1

    assert ovcheck("report", "run.json", "--baseline", "base.json", "--update-baseline").code == 0
    assert '"call"' not in Path("base.json").read_text()
    assert ovcheck("report", "run.json", "--baseline", "base.json").code == 0

    plant_in_cpu("y[x == 2] = np.nextafter(np.float32(2), np.float32(3))")
    assert run_case(CASE, "--json", "slight.json").code == 1
    assert ovcheck("report", "slight.json", "--fail-on", "serious").code == 0


def test_stored_changes_read_as_they_did(both_ways, run_case, plant_in_cpu):
    plant_in_cpu("pass")
    run_case(CASE, "--json", "good.json")
    plant_in_cpu(WRONG)
    assert b"Changes" in both_ways("run", "../case.yaml", "--baseline", "../good.json")["r.md"]


def test_a_run_that_was_no_pass_stays_none(ovcheck, plant_in_cpu):
    plant_in_cpu("pass")
    Path("good.yaml").write_text(CASE)
    Path("bad.yaml").write_text("op: Nothing\n")
    assert ovcheck("run", "good.yaml", "bad.yaml", "--json", "run.json").code == 2
    assert ovcheck("report", "run.json").code == 2
    edit(lambda data: [data.pop("errors"), data.pop("bad_input")])
    result = ovcheck("report", "run.json", "--accepted", "list.yaml", "--update-accepted")
    assert result.code == 3 and "run.json is incomplete" in result.err and not Path("list.yaml").exists()


def test_a_baseline_accepts_a_stored_case_that_was_not_judged(ovcheck, run_case, plant_in, plant_in_cpu):
    plant_in_cpu("pass")
    plant_in("cpu", opening="if b'Ceil' in model: raise Declined(Refusal.NO_KERNEL, 'no kernel')")
    assert run_case(f"name: a\n{CASE}---\nname: b\nop: Ceil\nsweep: [1]\n", "--json", "run.json").code == 3
    assert ovcheck("report", "run.json").code == 3
    assert ovcheck("report", "run.json", "--fail-on", "serious").code == 3
    assert ovcheck("report", "run.json", "--baseline", "base.json", "--update-baseline").code == 0
    assert ovcheck("report", "run.json", "--baseline", "base.json").code == 0

    assert ovcheck("scan", "Abs", "--dtype", "float32", "--json", "scan.json").code == 0
    both = ("report", "run.json", "scan.json")
    assert "was not judged" in ovcheck(*both).err
    assert ovcheck(*both, "--baseline", "both.json", "--update-baseline").code == 0


def test_ctrl_c_at_the_backtraces_leaves_no_report_that_passes(ovcheck, run_case, fault, monkeypatch):
    def interrupted(result, *_):
        return replace(result, interrupted=True)

    monkeypatch.setattr("ovcheck.triage.crashes.with_backtraces", interrupted)
    assert run_case(CASE, "--json", "run.json").code == 130
    assert ovcheck("report", "run.json", "--baseline", "base.json", "--update-baseline").code == 130
    assert not Path("base.json").exists()


def test_a_report_merges_with_its_own_baseline_and_keeps_its_calls(ovcheck, fault):
    assert ovcheck("report", "run.json", "--baseline", "base.json", "--update-baseline").code == 0
    assert ovcheck("report", "base.json", "run.json", "--repro", "repro").code == 1
    assert list(Path("repro").glob("*/repro.py"))


def test_a_merged_report_keeps_each_providers_table(ovcheck, run_case):
    for provider in ("cpu", "openvino"):
        assert run_case(CASE, "--provider", provider, "--all", "--json", f"{provider}.json").code == 0
    ovcheck("report", "cpu.json", "openvino.json", "--json", "run.json")
    tables = json.loads(Path("run.json").read_text())["tables"]
    assert [list(table["rows"][0]["cells"]) for table in tables] == [["cpu"], ["openvino"]]
    run_case(CASE, "--all", "--json", "both.json")
    ovcheck("report", "cpu.json", "both.json", "--json", "run.json")
    (table,) = json.loads(Path("run.json").read_text())["tables"]
    assert list(table["rows"][0]["cells"]) == ["cpu", "openvino"]


def test_the_timed_nodes_of_a_model_keep_their_names_private(ovcheck, private_model, plant_in_cpu, tmp_path):
    plant_in_cpu("pass")
    model = onnx.load(private_model)
    model.graph.node[0].output[0] = "product"
    model.graph.node.append(helper.make_node("Sin", ["product"], ["secret_out"], "secret_sine"))
    onnx.save(model, private_model)
    stored = api.run({"model": str(private_model), "timing": {}}, providers=["cpu"]).to_json()
    assert "secret_sine" in stored
    data = json.loads(stored)
    for run in data["runs"]:  # so that only the timings name the nodes
        for key in ("published", "nodes_on_provider", "nodes_on_cpu"):
            run.pop(key, None)
    (tmp_path / "run.json").write_text(json.dumps(data))
    ovcheck("report", "run.json", "--markdown", "r.md", "--html", "r.html")
    pages = (tmp_path / "r.md").read_text() + (tmp_path / "r.html").read_text()
    assert "| n2 |" in pages and "secret" not in pages


def test_a_call_that_is_too_large_is_named_with_its_command(ovcheck, run_case, fault, monkeypatch):
    monkeypatch.setattr(storing, "_ROOM", 100)
    run_case(CASE, "--json", "run.json")
    result = ovcheck("report", "run.json", "--fault", fault)
    assert result.code == 1 and "**Seen:**" in result.out
    assert "too large" in result.err and f"ovcheck run case.yaml --provider cpu --fault {fault}" in result.err


def test_an_old_report_gives_all_but_its_calls(ovcheck):
    result = ovcheck("report", OLD, *EVERYTHING, "--repro", "repro")
    assert result.code == 1 and "stored no calls" in result.err and "error:" not in result.err
    assert {"r.md", "r.html", "r.xml"} < set(files_in(".")) and not files_in("repro")


def first_finding(data):
    return data["runs"][0]["findings"][0]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda data: first_finding(data).update(call=first_finding(data)["call"][8:]), "is damaged"),
        (lambda data: data["runs"][0].update(provider='cpu"]); print("'), "unknown provider"),
        (lambda data: data["requirements"].update(cpu=["--pre"]), "no package"),
        (lambda data: data["faults"][0].update(id="../../up"), "is no id"),
        (lambda data: data["faults"][0].update(findings=["other"]), "are missing"),
        (lambda data: data.update(faults=[]), "in no fault"),
        (lambda data: data.update(command="console"), "no command"),
        (lambda data: data["runs"][0].update(published=data["runs"][0] | {"findings": []}), "not its own"),
        (lambda data: data.update(command="model") or first_finding(data).update(nodes=["a"]), "each node"),
    ],
)
def test_an_edited_report_gives_a_clear_error(ovcheck, fault, change, words):
    edit(change)
    result = ovcheck("report", "run.json", "--repro", "repro")
    assert result.code == 2 and "run.json" in result.err and words in result.err
    assert not files_in("repro")


def test_a_reports_text_stays_text(ovcheck, fault):
    text = '../../x"""\nmarker()\n"""'
    edit(lambda data: [data["runs"][0].update(case=text, op=text), first_finding(data).update(message=text)])
    before = set(files_in("."))
    assert ovcheck("report", "run.json", "--repro", "repro").code == 1
    assert all(name.startswith(f"repro/{fault}-") for name in set(files_in(".")) - before)
    (script,) = Path("repro").glob("*/repro.py")
    assert "marker" not in {getattr(node, "id", "") for node in ast.walk(ast.parse(script.read_text()))}


def test_a_report_in_place_of_a_case_gives_one_error(ovcheck, fault):
    result = ovcheck("bisect", "run.json", "--package", "onnxruntime")
    assert result.code == 2 and "--fault ID" in result.err and "unknown key" not in result.err


def test_it_never_overwrites_the_report_that_it_reads(ovcheck, fault):
    result = ovcheck("report", "run.json", "--markdown", "run.json")
    assert result.code == 2 and "would overwrite" in result.err


def test_the_api_reads_and_writes_the_same(ovcheck, fault):
    bug = ovcheck("report", "run.json", "--fault", fault, "--repro", "repro", "--save-cases", "cases")
    for number, report in enumerate([api.report("run.json"), api.run("case.yaml")]):
        assert [item.id for item in report.faults] == [fault] and not report.ok
        assert report.to_markdown(fault) == bug.out
        assert fault in report.to_html() and "<failure" in report.to_junit()
        report.save_repros(f"repro{number}")
        report.save_cases(f"cases{number}")
        assert files_in(f"repro{number}") == files_in("repro")
        assert files_in(f"cases{number}") == files_in("cases")
    assert api.report("run.json", baseline="run.json").ok
    with pytest.raises(api.InputError, match="cannot read"):
        api.report("nowhere.json")
