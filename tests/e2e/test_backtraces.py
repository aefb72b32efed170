"""Crashes in native code, planted in a real provider, under the real gdb."""

import shutil
import subprocess
import time
from pathlib import Path

import onnx
import pytest

from ovcheck.runtimes.debugger import find_gdb

needs_gdb = pytest.mark.skipif(not find_gdb(), reason="there is no gdb")
SOURCE = """#include <pthread.h>
void *store(void *address) { *(volatile int *)address = 1; return 0; }
void on_this_thread(int secret) { store(0); }
void on_another_thread(int secret) { pthread_t t; pthread_create(&t, 0, store, 0); pthread_join(t, 0); }
"""
CPU = ("--provider", "cpu")
CEIL = "op: Ceil\nopset: 13\nsweep: [1]\n"


@pytest.fixture(scope="module")
def crash_in(tmp_path_factory):
    """Gives the statement that calls a function of SOURCE, and holds Python's lock meanwhile."""
    compiler = shutil.which("cc") or pytest.skip("there is no C compiler")
    folder = tmp_path_factory.mktemp("it's $private")
    (folder / "planted.c").write_text(SOURCE)
    library = folder / "libplanted.so"
    options = ["-g", "-shared", "-fPIC", "-pthread"]
    subprocess.run([compiler, *options, "-o", library, folder / "planted.c"], check=True)
    return lambda function: f"__import__('ctypes').PyDLL({str(library)!r}).{function}(123456)"


def without_offsets(finding):
    return [frame.partition(" ")[2] for frame in finding["backtrace"] if frame.startswith("libplanted.so+0x")]


@needs_gdb
def test_each_fault_gets_one_backtrace_and_two_bugs_get_two_places(run_case, plant_in, crash_in):
    plant_in(
        "cpu",
        opening=f"b'Ceil' in model and {crash_in('on_this_thread')}; "
        f"b'Floor' in model and {crash_in('on_another_thread')}",
    )
    cases = "name: a\nop: Ceil\nopset: [12, 13]\nsweep: [1]\n---\nname: b\nop: Floor\nopset: 13\nsweep: [1]\n"
    result = run_case(cases, *CPU)
    assert len(result.findings(op="Ceil")) == 2
    (ceil,) = (finding for finding in result.findings(op="Ceil") if "backtrace" in finding)
    (floor,) = result.findings(op="Floor")
    assert without_offsets(ceil) == ["store at planted.c:2", "on_this_thread at planted.c:3"]
    assert len(ceil["backtrace"]) == 2
    assert without_offsets(floor) == ["store at planted.c:2"]
    assert ceil["crash_place"] != floor["crash_place"]


@needs_gdb
def test_a_models_crash_shows_its_backtrace_in_each_format(ovcheck, plant_in, crash_in):
    plant_in("cpu", opening=f"b'Ceil' in model and {crash_in('on_this_thread')}")
    text = '<ir_version: 9, opset_import: ["" : 18]> g (float[4] a) => (float[4] b) { b = Ceil(a) }'
    onnx.save(onnx.parser.parse_model(text), "net.txtpb")
    result = ovcheck("model", "net.txtpb", *CPU, "--html", "a.html", "--markdown", "a.md")
    (finding,) = result.findings()
    assert without_offsets(finding)[0] == "store at planted.c:2"
    bug_report = ovcheck("model", "net.txtpb", *CPU, "--fault", finding["id"]).out
    for text in (bug_report, Path("a.html").read_text("utf-8"), Path("a.md").read_text("utf-8")):
        assert f"#0  {finding['backtrace'][0]}" in text
        assert "$private" not in text and "123456" not in text


@pytest.mark.parametrize("script", [None, "echo 'ptrace: Operation not permitted.'; exit 1", "exec sleep 30"])
def test_an_absent_refused_or_stuck_debugger_changes_nothing(run_case, plant_in, monkeypatch, script):
    plant_in("cpu", opening="b'Ceil' in model and os.abort()")
    gdb = Path("gdb").absolute()
    monkeypatch.setattr("ovcheck.triage.crashes.find_gdb", lambda: script and str(gdb))
    monkeypatch.setattr("ovcheck.triage.crashes._MOST_SECONDS", 0.2)
    gdb.write_text(f"#!/bin/sh\n{script}\n")
    gdb.chmod(0o755)
    start = time.monotonic()
    result = run_case(CEIL, *CPU)
    assert time.monotonic() - start < 30
    (finding,) = result.findings()
    assert (result.code, result.err, finding["kind"]) == (1, "", "crash")
    assert "backtrace" not in finding and "crash_place" not in finding
