"""`ovcheck fuzz`, with faults planted in a real provider."""

import json
import os
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest

import ovcheck as api
from tests.support import run_script, spoiling

CPU = ("--provider", "cpu")
# The names are equally long, so the model stays whole.
WRONG_REWRITE = """if b"Sinh" in model and b"Atan" in model: model = model.replace(b"Sinh", b"Tanh")"""
WRONG_SQRT = """model = model.replace(b"Sqrt", b"Tanh")"""
BOTH = ("fuzz", "Sinh", "Atan", "--graphs", 8, *CPU)
RARE = ("Softplus", "Elu", "HardSigmoid", "LeakyRelu", "Tile", "Flatten", "Sigmoid", "Squeeze", "Tanh")


def faults_of(result, *ops):
    return [fault for fault in result.report["faults"] if set(ops) <= set(fault["ops"])]


def test_a_fault_of_two_nodes_is_one_small_entry_in_every_format(ovcheck, plant_in, tmp_path):
    plant_in("cpu", opening=WRONG_REWRITE)
    formats = ("--html", "a.html", "--markdown", "a.md", "--junit", "a.xml", "--save-cases", "cases")
    result = ovcheck(*BOTH, *formats)
    assert result.code == 1, result.err
    (fault,) = [item for item in faults_of(result, "Sinh") if item["severity"] == "serious"]
    (finding,) = [item for item in result.findings() if item["id"] in fault["findings"]]
    assert sorted(finding["ops"]) == ["Atan", "Sinh"]
    assert finding["count"] > 1 and len(finding["graph"].splitlines()) <= 6
    line = next(line for line in finding["graph"].splitlines() if "Sinh" in line)
    assert line in result.out
    assert all(line in (tmp_path / name).read_text(encoding="utf-8") for name in ("a.html", "a.md", "a.xml"))
    assert ElementTree.parse(tmp_path / "a.xml").find(".//failure") is not None

    (case,) = (tmp_path / "cases").glob(f"*{finding['id']}.yaml")
    assert "graph: |" in case.read_text(encoding="utf-8")
    assert ovcheck("run", case, *CPU).code == 1


def test_a_fault_of_one_node_is_shown_as_such(ovcheck, plant_in):
    plant_in("cpu", opening="""model = model.replace(b"Sinh", b"Tanh")""")
    result = ovcheck("fuzz", "Sinh", "--graphs", 64, *CPU)
    (fault,) = [item for item in faults_of(result, "Sinh") if item["severity"] == "serious"]
    assert fault["title"].startswith("Sinh gives a wrong value")
    assert result.run(op="Sinh")["findings"][0]["ops"] == ["Sinh"]
    assert result.report["fuzzing"]["targets"][0]["avoided"] > 10


@pytest.mark.parametrize(
    ("statement", "kind"), [("os.kill(os.getpid(), signal.SIGSEGV)", "crash"), ("time.sleep(600)", "timeout")]
)
def test_a_crash_or_hang_costs_one_graph(ovcheck, plant_in, statement, kind, no_triggers):
    def counts(result):
        (target,) = result.report["fuzzing"]["targets"]
        return target["judged"] - target["failed"], target["failed"]

    arguments = ("fuzz", "--graphs", 30, "--timeout", 1, *CPU)
    clean = ovcheck(*arguments)
    usual = {op for fault in clean.report["faults"] for op in fault["ops"]}
    op = next(op for op in RARE if op in clean.report["fuzzing"]["operators"] and op not in usual)
    plant_in("cpu", opening=f"if b'{op}' in model: {statement}")
    result = ovcheck(*arguments)
    (finding,) = [item for item in result.findings() if item["kind"] == kind]
    assert op in finding["ops"]
    (passed, failed), lost = counts(clean), finding["count"]
    assert counts(result) == (passed - lost, failed + lost)


def test_a_seed_and_a_count_give_the_same_report_for_any_jobs(ovcheck, monkeypatch, no_triggers):
    monkeypatch.setattr("ovcheck.limits.FUZZ_JOBS", 3)  # so that the fourth batch is steered already
    first, second = (ovcheck("fuzz", "--graphs", 260, "--seed", 3, *CPU, "--jobs", jobs) for jobs in (1, 3))
    assert (first.report, first.out) == (second.report, second.out)
    fuzzing = first.report["fuzzing"]
    assert fuzzing["graphs"] == 260 and fuzzing["judged"] > 220
    assert len(fuzzing["operators"]) > 80 and fuzzing["pairs"] > 300
    assert 0.1 < fuzzing["targets"][0]["rewritten"] < 0.7
    fired = [name for name, graphs in fuzzing["targets"][0]["passes"].items() if graphs]
    assert "ConstantFolding" in fired and f"{len(fired)} of the optimizer's" in first.prose


def run_script_with_wrong_cpu(script):
    """Runs a script on a CPU provider that has WRONG_SQRT planted in it."""
    code = f"""
import pathlib, runpy, onnxruntime

class Session(onnxruntime.InferenceSession):
    def __init__(self, model, settings, providers, **options):
        if providers and providers[0][0] == "CPUExecutionProvider":
            model = model if isinstance(model, bytes) else pathlib.Path(model).read_bytes()
            {WRONG_SQRT}
        super().__init__(model, settings, providers, **options)

onnxruntime.InferenceSession = Session
runpy.run_path({str(script)!r}, run_name="__main__")
"""
    return subprocess.run([sys.executable, "-E", "-c", code], capture_output=True, text=True, cwd="/")


def test_each_fault_of_both_providers_has_a_script_that_shows_it(ovcheck, plant_in, tmp_path, no_triggers):
    """One fault is planted, so there is a script to check however good the runtimes are."""
    plant_in("cpu", opening=WRONG_SQRT)
    result = ovcheck("fuzz", "--graphs", 48, "--seed", 3, "--repro", "out")
    assert [target["judged"] > 30 for target in result.report["fuzzing"]["targets"]] == [True, True]
    scripts = list((tmp_path / "out").glob("*/repro.py"))
    assert len(scripts) == len(result.findings())
    for script in scripts:
        done = run_script_with_wrong_cpu(script)
        assert done.returncode == 1 and "Traceback" not in done.stderr, done.stdout + done.stderr

    planted = [item for item in result.findings(provider="cpu") if item["ops"] == ["Sqrt"]]
    assert planted
    (script,) = (tmp_path / "out").glob(f"*{planted[0]['id']}/repro.py")
    assert run_script(script).returncode == 0


def test_the_cpu_providers_fault_is_not_blamed_on_one_that_leaves_it_the_node(ovcheck, plant_in, no_triggers):
    """OpenVINO does not take Hardmax in float32."""
    for provider in ("cpu", "openvino"):
        plant_in(provider, opening=spoiling("Hardmax"))
    for providers in ((), ("--provider", "openvino")):
        result = ovcheck("fuzz", "Hardmax", "--graphs", 24, *providers)
        assert result.report["fuzzing"]["targets"][-1]["ran"] > 0
        runs = [run for run in result.runs(status="diverged") if run["findings"][0]["kind"] == "value"]
        assert not any(run.get("nodes_on_cpu") for run in runs)
        assert [run["provider"] for run in runs if run["op"] == "Hardmax"] == ([] if providers else ["cpu"])
        assert result.report["fuzzing"]["targets"][-1]["left_to_cpu"] > 0


def test_an_accepted_list_and_a_baseline_hold_for_other_graphs(ovcheck, plant_in, tmp_path):
    assert ovcheck(*BOTH, "--baseline", "old.json", "--update-baseline").code == 0
    plant_in("cpu", opening=WRONG_REWRITE)
    news = ovcheck(*BOTH, "--baseline", "old.json")
    assert news.code == 1 and {item["kind"] for item in news.report["changes"]["items"]} == {"new"}
    (fault,) = [item for item in faults_of(news, "Sinh") if item["severity"] == "serious"]

    updates = (
        ("--baseline", "old.json", "--update-baseline"),
        ("--accepted", "list.yaml", "--update-accepted"),
    )
    for update in updates:
        assert ovcheck(*BOTH, *update).code == 0
        assert ovcheck(*BOTH, *update[:2]).code == 0
    other = ovcheck(*BOTH, "--seed", 1, "--baseline", "old.json", "--accepted", "list.yaml")
    assert [item["accepted"] for item in other.report["faults"] if item["id"] == fault["id"]] == [True]
    assert fault["id"] not in [item["id"] for item in other.report["changes"].get("faults", [])]

    plant_in("cpu")
    missed = ovcheck(*BOTH, "--baseline", "old.json", "--accepted", "list.yaml", "--update-accepted")
    assert (missed.code, missed.report["changes"]["items"]) == (0, [])
    assert fault["id"] in (tmp_path / "list.yaml").read_text(encoding="utf-8")


def test_a_timed_run_is_repeated_by_its_count():
    started = time.monotonic()
    timed = api.fuzz("Relu", time=0.2, providers="cpu", seed=2, jobs=1)
    assert time.monotonic() - started >= 0.2
    count = json.loads(timed.to_json())["fuzzing"]["graphs"]
    assert api.fuzz(["relu"], graphs=count, providers="cpu", seed=2).to_json() == timed.to_json()
    assert f"of {count:,} graphs from seed 2" in str(timed)


def test_a_failure_that_a_fresh_process_does_not_repeat_is_told_and_is_no_finding(
    ovcheck, plant_in, tmp_path
):
    log = f"open('{tmp_path}/pids', 'a+')"
    is_first = f"(f := {log}).write(f'{{os.getpid()}} ') and f.seek(0) == 0 and int(f.read().split()[0])"
    plant_in("cpu", before=f"assert ({is_first}) != os.getpid() or 'x' in feeds, 'the first process fails'")
    result = ovcheck("fuzz", "--graphs", 1, *CPU)
    assert result.report["fuzzing"]["targets"][0]["unconfirmed"] == 1
    assert "1 failed once, but not in a fresh process" in result.prose
    assert (result.code, result.findings()) == (3, [])


def test_a_provider_that_runs_nothing_is_no_pass(ovcheck, plant_in):
    plant_in("cpu", opening="if b'canary' not in model: raise Declined(Refusal.NO_KERNEL)")
    result = ovcheck("fuzz", "--graphs", 10, *CPU)
    assert result.code == 3 and "ran nothing" in result.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["Softplu"], "Did you mean Softplus"),
        (["RandomNormal"], "cannot be fuzzed"),
        (["Upsample", "Gelu"], "no opset has all of"),
        (["--time", 5, "--graphs", 5], "Give only one"),
        (["--time", "nan"], "above 0"),
        (["--graphs", 0], "--graphs"),
        (["--seed", -1], "--seed"),
    ],
)
def test_a_wrong_command_line(ovcheck, arguments, words):
    result = ovcheck("fuzz", *arguments, *CPU)
    assert result.code == 2 and words in result.err


@pytest.mark.parametrize("arguments", [{"time": 1, "graphs": 1}, {"time": 0}, {"graphs": 1.5}, {"ops": []}])
def test_wrong_arguments_raise(arguments):
    with pytest.raises(api.InputError):
        api.fuzz(**arguments)


def test_a_killed_run_has_saved_its_cases(ovcheck, tmp_path):
    (tmp_path / "wrong.py").write_text(
        "import onnxruntime.backend\n"
        "def prepare(model, device):\n"
        "    for node in model.graph.node:\n"
        "        node.op_type = node.op_type.replace('Sinh', 'Tanh')\n"
        "    return onnxruntime.backend.prepare(model, device, intra_op_num_threads=1)\n"
    )
    command = ["fuzz", "Sinh", "--provider", "backend:wrong", "--time", "120", "--save-cases", "cases"]
    command += ["--jobs", "1"]
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    environment["ORT_ONNX_BACKEND_EXCLUDE_PROVIDERS"] = "OpenVINOExecutionProvider"  # slow to open sessions
    with subprocess.Popen([sys.executable, "-m", "ovcheck", *command], env=environment) as process:
        while process.poll() is None and not list(tmp_path.glob("cases/*sinh-*.yaml")):
            time.sleep(0.05)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert ovcheck("run", *tmp_path.glob("cases/*sinh-*.yaml"), *CPU).code == 0
