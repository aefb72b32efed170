"""The commands as a user meets them: exit codes, output, and what they leave behind."""

import json
import os
import re
import signal
import subprocess
import sys
import sysconfig
import time
import zipfile
from pathlib import Path
from unittest import mock

import onnx.parser
import psutil
import pytest

import ovcheck as api
from ovcheck import __version__
from ovcheck.casefile.discover import load_suite
from ovcheck.cli.main import invoke
from ovcheck.ir import schemas
from ovcheck.limits import FUZZ_JOBS
from ovcheck.operators import registry
from ovcheck.render import public
from ovcheck.runtimes.registry import parse_provider
from tests.support import ROOT, verdict

PROBED = sorted(name for name, record in registry.recorded_operators().items() if record.probes)


def start(*arguments, path=ROOT, **environment):
    return subprocess.Popen(
        [sys.executable, "-m", "ovcheck", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": str(path), **environment},
        cwd=Path(sys.executable).parent,
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def finish(process):
    out, err = process.communicate(timeout=120)
    return process.returncode, out.decode(), err.decode()


def test_version():
    assert finish(start("--version")) == (0, f"ovcheck {__version__}\n", "")


def test_the_help_says_what_an_option_does_in_that_command(ovcheck):
    helps = {command: ovcheck(command, "--help").prose for command in ("run", "scan", "fuzz", "model")}
    assert len({re.search(r"--all (.*?) -q,", text)[1] for text in helps.values()}) == len(helps)
    providers = re.search(r"--provider NAME (.*?), backend:MODULE", helps["run"])[1].split(", ")
    providers = [name.replace("- ", "-") for name in providers]  # a line may break at a hyphen
    assert "WebGpuExecutionProvider" in map(parse_provider, providers)
    assert f"at most {FUZZ_JOBS} jobs" in helps["fuzz"]


def test_a_run_loads_nothing_that_only_other_commands_need():
    script = "import sys, ovcheck.cli.main as m; m.invoke(['run', 'reducelogsumexp']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True).stdout
    ours = set(re.findall(r"ovcheck\.((?:api|baseline)\.\w+)", loaded))
    assert ours == {"api.arguments", "api.checker", "api.requests"}


def test_a_models_report_is_made_public_once_for_all_formats(ovcheck, plant_in_cpu):
    plant_in_cpu("y[...] += 1")
    text = '<ir_version: 8, opset_import: ["": 18]> g (float[2] a) => (float[2] y) { y = Exp(a) }'
    onnx.save(onnx.parser.parse_model(text), "net.onnx")
    with mock.patch.object(public, "published", wraps=public.published) as published:
        result = ovcheck("model", "net.onnx", "--markdown", "-", "--html", "r.html", "--repro", "repro")
    assert (result.code, published.call_count) == (1, 1)


def test_a_clean_run_exits_0_and_a_row_with_no_finding_does_not_change_that(run_case):
    result = run_case("op: Softplus\nsweep: [1, 100]")
    (row,) = result.report["tables"][0]["rows"]
    assert (result.code, row["naive"], row["finding"]) == (0, {"float32": "inf"}, False)
    assert run_case("op: Softplus\nsweep: [1, 100]", "--quiet").out == ""


def test_json_on_standard_output_is_alone_and_strict(run_case, plant_in):
    plant_in("openvino", "y[x >= 2] = np.inf; y[x <= -2] = np.nan")
    result = run_case("op: Exp\nopset: [6, 7, 12, 13, 14]\nsweep: [-2, 0, 2]", "--json", "-")
    report = json.loads(result.out, parse_constant=pytest.fail)
    assert (report["format"], report["ovcheck"], report["complete"]) == (1, __version__, True)
    assert report["environments"]["default"].keys() >= {"python", "onnxruntime", "openvino"}
    assert len({item["id"] for run in report["runs"] for item in run["findings"]}) == 10


def test_an_ascii_locale_gets_plain_marks_and_users_text_stays_text(tmp_path):
    text = 'description: "caf\u00e9 [bold]x[/bold] \\e[31m"\nop: Relu\ninputs: [[1]]\nexpect: {Y: [2]}'
    (tmp_path / "case.yaml").write_text(text, encoding="utf-8")
    code, out, err = finish(start("run", tmp_path, PYTHONIOENCODING="ascii", NO_COLOR="1"))
    assert (code, err) == (1, "")
    assert out.isascii()
    assert "caf\\xe9 [bold]x[/bold] \\x1b[31m" in out
    assert "X openvino gives" in out


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupt_leaves_no_worker_behind(tmp_path, sent):
    (tmp_path / "case.yaml").write_text("op: Exp\nsweep: all")
    process = start("run", tmp_path)
    workers = set()
    # The first two runners, and then a worker of the sweep itself.
    while len(workers) < 3 and process.poll() is None:
        workers.update(psutil.Process(process.pid).children(recursive=True))
        time.sleep(0.05)
    process.send_signal(sent)
    code, _, err = finish(process)
    assert (code, "Traceback" in err) == (-sent if sent == signal.SIGKILL else 130, False)
    _, alive = psutil.wait_procs(workers, timeout=20)
    assert [worker for worker in alive if worker.status() != psutil.STATUS_ZOMBIE] == []


def test_a_command_or_a_call_leaves_no_process_behind():
    """Without the `ovcheck` fixture, whose runners are no children of this process."""
    before = set(psutil.Process().children())  # what the fixtures of other tests keep
    invoke(["run", "reducelogsumexp"])
    api.run("reducelogsumexp")
    assert set(psutil.Process().children()) <= before


def test_doctor_proves_both_providers(ovcheck):
    result = ovcheck("doctor")
    assert result.code == 0
    assert ("cpu: ok" in result.out, "openvino: ok" in result.out) == (True, True)


@pytest.mark.parametrize("arguments", [["doctor"], ["run", "reducelogsumexp"]])
def test_the_clash_of_the_two_packages_exits_3_with_the_fix(ovcheck, tmp_path, monkeypatch, arguments):
    (tmp_path / "onnxruntime-1.24.1.dist-info").mkdir()
    (tmp_path / "onnxruntime-1.24.1.dist-info" / "METADATA").write_text(
        "Name: onnxruntime\nVersion: 1.24.1\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    result = ovcheck(*arguments)
    assert result.code == 3
    assert "pip uninstall -y onnxruntime onnxruntime-openvino" in result.err


def test_a_broken_openvino_exits_3_and_the_cpu_results_still_print(ovcheck, tmp_path, monkeypatch):
    installed = Path(sysconfig.get_path("purelib"), "onnxruntime")
    copy = tmp_path / "site" / "onnxruntime"
    for source in installed.rglob("*"):
        if source.is_file() and "providers_openvino" not in source.name:
            destination = copy / source.relative_to(installed)
            destination.parent.mkdir(parents=True, exist_ok=True)
            destination.symlink_to(source)
    monkeypatch.setenv("PYTHONPATH", str(copy.parent), prepend=os.pathsep)
    result = ovcheck("run", "reducelogsumexp")
    assert result.code == 3
    assert "libonnxruntime_providers_openvino" in result.err
    assert "pip install" in result.err
    assert {run["status"] for run in result.runs(provider="openvino")} == {"skipped"}
    assert "cpu is ok" in result.prose


def test_a_bad_provider_option_is_not_mistaken_for_a_declined_op(ovcheck):
    result = ovcheck("run", "reducelogsumexp", "--provider-option", "openvino:device_type=NOWHERE")
    assert (result.code, "openvino is broken" in result.err) == (3, True)


def test_every_starter_case_loads(ovcheck, tmp_path, no_triggers, no_large_probes):
    for op in PROBED:
        assert ovcheck("new", op, "--output", f"{op}.yaml").code == 0
    suite = load_suite([str(tmp_path)])
    assert (suite.errors, len(suite.cases)) == ([], len(PROBED))
    assert ovcheck("new", "Relu", "--output", "Relu.yaml").code == 2
    result = ovcheck("run", "Softplus.yaml", "Conv.yaml", "Add.yaml")
    assert {run["status"] for run in result.runs(provider="cpu")} == {"ok"}


def test_starters_with_structured_inputs_judge_every_point(ovcheck):
    ops = ("RoiAlign", "QLinearConv", "QLinearMatMul", "ConvInteger", "MatMulInteger")
    for op in ops:
        ovcheck("new", op, "--output", f"{op}.yaml")
    judged = [run for run in ovcheck("run", ".").runs() if run["status"] in ("ok", "diverged")]
    assert {run["op"] for run in judged if not run.keys() & {"undefined", "unchecked"}} == set(ops)


def test_ops_lists_every_operator(ovcheck):
    result = ovcheck("ops")
    assert set(schemas.standard_operators()) <= set(result.out.split())
    assert len(PROBED) >= 150
    assert "32 ULP (after OpenCL" in ovcheck("ops", "exp").out


def test_a_scan_is_the_same_whatever_the_jobs_and_its_saved_cases_reproduce(
    ovcheck, plant_in, no_large_probes
):
    narrowed = "np.abs(x.astype(np.int32)).astype(y.dtype)"
    plant_in("openvino", f"y = np.where(y == 1, y + 1, y) if y.dtype.kind == 'f' else {narrowed}")
    arguments = ["scan", "Abs", "Softmax", "Sum", "--dtype", "float32,int64", "--opset", 11, "--opset", 13]
    serial = ovcheck(*arguments, "--jobs", 1, "--save-cases", "saved")
    assert ovcheck(*arguments, "--jobs", 3).report["runs"] == serial.report["runs"]
    assert serial.prose.count("narrowed to int32") == 1
    replayed = ovcheck("run", "saved")
    assert len(serial.findings()) > 8
    for run in serial.runs():
        for finding in run["findings"]:
            (again,) = (
                r for r in replayed.runs(provider=run["provider"]) if r["case"].endswith(finding["id"])
            )
            assert finding["kind"] in verdict(again)


def test_the_wheel_carries_the_cases(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    (tmp_path / "wrong.yaml").write_text("op: Relu\ninputs: [[1]]\nexpect: {Y: [2]}")
    cases = ("reducelogsumexp", "known/relu-nan", tmp_path / "wrong.yaml")
    code, out, _ = finish(start("run", *cases, "--all", path=tmp_path / "site"))
    assert (code, "89.693146" in out, "relu-nan" in out) == (1, True, True)


def test_the_other_files_of_a_folder_still_run(ovcheck, tmp_path, plant_in):
    plant_in("openvino", "y += 1")
    (tmp_path / "a.yaml").write_text("op: Nope")
    (tmp_path / "b.yml").write_text("op: Relu\nsweep: [2]")
    (tmp_path / "c.yaml").write_text("name: b\nop: Relu\nsweep: [1]")
    result = ovcheck("run", ".")
    assert result.code == 2
    assert [run["status"] for run in result.runs(case="b")] == ["ok", "diverged"]
    assert [line.split(": ")[1] for line in result.err.splitlines()] == ["a.yaml:1", "c.yaml:1"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "reducelogsumexpp"], "Did you mean reducelogsumexp"),
        (["run", "reducelogsumexp", "--provider", "openvno"], "Did you mean openvino"),
        (["run", "reducelogsumexp", "--provider-option", "nonsense"], "PROVIDER:KEY=VALUE"),
        (["run", "reducelogsumexp", "--jobs", "0"], "--jobs"),
        (["scan", "Sofplus"], "Did you mean Softplus"),
        (["scan", "Relu", "--dtype", "float33"], "Did you mean float32"),
        (["scan", "Exp", "--dtype", "int8"], "ovcheck ops Exp"),
        (["new", "Rellu"], "Did you mean Relu"),
    ],
)
def test_a_wrong_command_line_exits_2(ovcheck, arguments, words):
    result = ovcheck(*arguments)
    assert (result.code, result.out) == (2, "")
    assert words in result.err


def test_the_bundled_library_loads_and_is_judged(run_case, no_triggers):
    files = sorted((ROOT / "cases").glob("*.yaml"))
    # A wrong `expect`, so that the exit code does not rest on an upstream fault.
    result = run_case("op: Relu\ninputs: [[1]]\nexpect: {Y: [2]}", *files)
    assert (result.code, result.err) == (1, "")
    for case in result.report["cases"]:
        assert any(run["status"] in ("ok", "diverged") for run in result.runs(case=case)), case
