"""--baseline on the real providers, and the promise that no file is lost."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support import DATA, ROOT

STORED = (DATA / "report-format-1.json").read_text()
OVERFLOW = "op: ReduceLogSumExp\nopset: 12\nshape: [2]\nsweep: [1, 100]\n"
BASELINE = ("--baseline", "base.json")


@pytest.mark.usefixtures("planted_overflow")
def test_create_compare_alarm_and_accept(run_case, tmp_path):
    created = run_case(OVERFLOW, *BASELINE, "--update-baseline", "--quiet")
    assert (created.code, created.out, created.err) == (0, "", "")
    assert run_case(OVERFLOW, *BASELINE).out == "No change.\n"

    wider, before = OVERFLOW.replace("[1,", "[-100, 1,"), (tmp_path / "base.json").read_bytes()
    alarm = run_case(wider, *BASELINE, "--junit", "r.xml", "--markdown", "r.md")
    assert alarm.code == 1
    assert [change["kind"] for change in alarm.report["changes"]["items"]] == ["new"]
    assert "-inf from -87.3" in alarm.prose
    assert alarm.out.startswith("Changes: 1 worse fault (1 serious).\n")  # both tails have one cause
    assert ElementTree.parse(tmp_path / "r.xml").getroot().get("failures") == "1"
    assert (tmp_path / "r.md").read_text().startswith(f"# {alarm.out.splitlines()[0]}\n")
    assert (tmp_path / "base.json").read_bytes() == before

    assert run_case(wider, *BASELINE, "--update-baseline").code == 0
    assert "changes" not in json.loads((tmp_path / "base.json").read_text())
    assert run_case(wider, *BASELINE, "--junit", "r.xml").code == 0
    assert ElementTree.parse(tmp_path / "r.xml").getroot().get("failures") == "0"


def test_cron_gets_no_mail_from_other_jobs_or_instructions(ovcheck, tmp_path):
    cases = ["reducelogsumexp", str(ROOT / "cases" / "softmax.yaml")]
    assert ovcheck("run", *cases, *BASELINE, "--update-baseline", "--jobs", 2).code == 0
    bare = {"PATH": "/usr/bin:/bin", "PYTHONPATH": str(ROOT), "ONEDNN_MAX_CPU_ISA": "AVX2"}
    arguments = ["run", *cases, "--baseline", tmp_path / "base.json", "--quiet", "--jobs", "1"]
    result = subprocess.run(
        [sys.executable, "-m", "ovcheck", *arguments], env=bare, cwd="/", input=b"", capture_output=True
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--html", "nowhere/r.html"], "cannot write nowhere/r.html"),
        (["--junit", "."], "is a folder"),
        (["--repro", "case.yaml/r"], "cannot create the folder"),
        (["--markdown", "case.yaml"], "which is an input"),
        (["--markdown", "-", "--html", "-"], "both name standard output"),
        (["--json", "b.json", "--baseline", "./b.json", "--update-baseline"], "both name"),
        (["--update-baseline"], "needs --baseline"),
        (["--baseline", "none.json"], "Add --update-baseline"),
        (["--baseline", "case.yaml", "--update-baseline"], "is damaged"),
        (["--baseline", "nowhere/b.json", "--update-baseline"], "cannot write"),
    ],
)
def test_bad_destinations_are_refused_before_the_work(run_case, tmp_path, arguments, words):
    result = run_case(OVERFLOW, *arguments)
    assert (result.code, result.out, result.report) == (2, "", None)
    assert words in result.err
    assert (tmp_path / "case.yaml").read_text() == OVERFLOW


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["--provider-option", "openvino:device_type=NOPE"], 3),
        (["missing.yaml"], 2),
        pytest.param(
            ["--html", "/dev/full"], 3, marks=pytest.mark.skipif(sys.platform != "linux", reason="Linux")
        ),
    ],
)
def test_a_run_that_failed_never_replaces_a_baseline(run_case, tmp_path, arguments, code):
    (tmp_path / "base.json").write_text(STORED)
    result = run_case(OVERFLOW, *BASELINE, "--update-baseline", *arguments)
    assert result.code == code
    assert "left as it was" in result.err
    assert result.report["runs"]
    assert (tmp_path / "base.json").read_text() == STORED


@pytest.mark.usefixtures("planted_overflow")
def test_an_interrupted_run_writes_what_it_finished(run_case, tmp_path, monkeypatch):
    def interrupt(done):
        if done > 1:
            raise KeyboardInterrupt

    monkeypatch.setattr("ovcheck.cli.output.progress_bar", lambda *_, **__: contextlib.nullcontext(interrupt))
    (tmp_path / "base.json").write_text(STORED)
    cases = f"name: short\n{OVERFLOW}---\nname: long\nop: Exp\nsweep: all\n"
    formats = ["--markdown", "r.md", "--html", "r.html", "--junit", "r.xml"]
    result = run_case(cases, *BASELINE, "--update-baseline", "--jobs", 1, *formats)
    assert result.code == 130
    assert result.report["complete"] is False
    assert len(result.findings(case="short")) == 1
    assert "missing" not in result.out
    assert all("incomplete" in (tmp_path / name).read_text() for name in ("r.md", "r.html"))
    assert ElementTree.parse(tmp_path / "r.xml").getroot().get("errors") == "1"
    assert (tmp_path / "base.json").read_text() == STORED


def test_a_finding_whose_point_was_removed_is_not_called_fixed(run_case, plant_in):
    plant_in("openvino", "y[x == 80.5] = np.inf")
    assert run_case("op: Exp\nsweep: [1, 80.5, 100]", "--baseline", "b.json", "--update-baseline").code == 0
    result = run_case("op: Exp\nsweep: [1, 100]", "--baseline", "b.json")
    assert (result.code, "no longer gives" in result.prose) == (1, False)
    assert "has 2 points; before, 3" in result.prose


def in_a_child(*arguments, **streams):
    return subprocess.run([sys.executable, "-m", "ovcheck", *arguments], cwd=ROOT, **streams).returncode


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /dev/stdout")
def test_a_report_to_dev_stdout_does_not_replace_the_log(tmp_path):
    log = tmp_path / "log"
    log.write_text("last night\n")
    with log.open("a") as file:
        assert (
            in_a_child("run", "known/relu-nan", "--provider", "cpu", "--json", "/dev/stdout", stdout=file)
            == 0
        )
    assert log.read_text().startswith('last night\n{\n "format": 1')
    assert "No finding" in log.read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /dev/full")
def test_a_full_log_or_a_closed_pipe_leaves_the_exit_code_alone():
    with Path("/dev/full").open("w") as full:
        assert in_a_child("diff", "gone.json", "gone.json", stderr=full) == 2
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as closed:
        assert in_a_child("doctor", stdout=closed) == 0


def test_a_report_does_not_overwrite_a_case_through_a_link(run_case, tmp_path):
    (tmp_path / "latest").symlink_to("case.yaml")
    assert run_case(OVERFLOW, "--json", "latest").code == 2
    assert (tmp_path / "case.yaml").read_text() == OVERFLOW


@pytest.mark.parametrize("closed", [">&-", "2>&-", "<&- >&- 2>&-"])
def test_a_closed_standard_stream_leaves_the_exit_code_and_the_report_alone(closed, tmp_path):
    report = tmp_path / "report.json"
    command = [
        sys.executable,
        "-m",
        "ovcheck",
        "run",
        "known/relu-nan",
        "--provider",
        "cpu",
        "--json",
        report,
    ]
    assert subprocess.run(["sh", "-c", f'"$@" {closed}', "sh", *command], cwd=ROOT).returncode == 0
    assert '"status": "ok"' in report.read_text()


def test_a_bundled_case_does_not_stand_in_for_a_missing_file_unannounced(ovcheck):
    assert "no relu-nan.yaml in this folder" in ovcheck("run", "relu-nan.yaml", "--provider", "cpu").err
    assert not ovcheck("run", "relu-nan", "--provider", "cpu").err
