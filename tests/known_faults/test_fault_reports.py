"""`--fault`, on faults that the runtimes really have."""

import contextlib
import io
import re
import subprocess
import sys
from math import prod

import numpy as np
import pytest
from msgspec import to_builtins
from msgspec.structs import replace

from ovcheck.casefile.discover import find_files
from ovcheck.render.bug_report import render_bug_report
from ovcheck.runtimes.registry import ONNXRUNTIME, OPENVINO
from ovcheck.triage.known_cases import SIGNS, upstream_link
from ovcheck.triage.links import with_links
from tests.bug_reports import bug_reports, printed_by, script_in
from tests.known_faults.test_cases import VERDICTS, assert_known_verdicts
from tests.known_faults.test_sessions import OVERRIDDEN_DEFAULT, PAD_AND_POOL, RACE, TWO_CORES
from tests.support import KNOWN, SATURATES

# These have a known case's operator, and another fault.
OTHERS = """
{name: wrong-softmax, op: Softmax, opset: 11, inputs: [[[1, 1]]], expect: {output: [[1, 0]]}}
---
{name: wrong-sigmoid, op: Sigmoid, inputs: [[0]], expect: {Y: [0.25]}}
---
{name: nan-softmax, op: Softmax, opset: 13, inputs: [[1, nan]]}
---
{name: bfloat16, op: ReduceLogSumExp, opset: 18, dtype: bfloat16, inputs: [[1000, 0]]}
---
name: wrong-tie
op: Resize
opset: 13
attributes: {nearest_mode: round_prefer_ceil}
inputs: {X: {value: [[[[1, 2]]]]}, sizes: {value: [1, 1, 1, 1], dtype: int64, constant: true}}
expect: {Y: [[[[7]]]]}
"""


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    others = tmp_path_factory.mktemp("cases") / "others.yaml"
    others.write_text(OTHERS)
    return bug_reports(str(KNOWN), "reducelogsumexp", str(others))


def test_each_known_fault_gets_its_verdict(known):
    report, _, _ = known
    assert_known_verdicts(to_builtins([run for run in report.runs if run.case in VERDICTS], enc_hook=str))


def test_every_script_gives_what_ovcheck_saw(known):
    report, calls, texts = known
    assert {finding.kind for _, finding in report.findings()} >= {"value", "nan", "inf", "shape", "error"}
    for run, finding in report.findings():
        if run.case == "matmulnbits-block512":  # its result is whatever the memory held
            continue
        names, call = {}, calls[finding.id]
        if finding.kind == "error":
            ending = re.split(r"_\d+(?=\))", call.error[-20:])[-1]  # a script's nodes have no names
            with pytest.raises(Exception, match=re.escape(ending)):
                exec(script_in(texts[finding.id]), names)
            continue
        with contextlib.redirect_stdout(io.StringIO()) as out:
            exec(script_in(texts[finding.id]), names)
        np.testing.assert_array_equal(names["seen"].tolist(), call.got[finding.output].tolist())
        expected, seen = (line.split(maxsplit=1)[1] for line in out.getvalue().splitlines())
        assert expected != seen


def test_a_four_number_fault_fits_in_60_lines(known):
    _, calls, texts = known
    short = {id_: call for id_, call in calls.items() if len(call.subject.nodes) <= 3}  # each takes a line
    small = [id_ for id_, call in short.items() if sum(prod(x.shape) for x in call.inputs.values()) <= 4]
    assert len(small) > 20
    assert max(texts[id_].count("\n") for id_ in small) <= 60


def test_a_finding_gets_the_link_of_its_own_case_and_vendor_only(known):
    report, calls, _ = known
    linked = set()
    for run, finding in report.findings():
        vendor = OPENVINO if run.provider == "openvino" and finding.cause != "optimizer" else ONNXRUNTIME
        own = report.cases[run.case].link
        link = upstream_link(report, vendor, run, finding, calls[finding.id])
        if run.case == "bfloat16" and run.provider == "openvino":  # the same overflow, from another case
            own = report.cases["reducelogsumexp"].link
        assert link == (own if vendor.owns(own) else ""), (run.case, run.provider)
        linked |= {link}
    assert len(linked - {""}) == len(SIGNS) - (not SATURATES)
    reported = [path for path in find_files(str(KNOWN)) if "link: https://github.com" in path.read_text()]
    assert {f"known/{path.stem}" for path in reported} < set(SIGNS)


def test_another_provider_or_device_gets_no_link(known):
    report, calls, _ = known
    run, finding = next(pair for pair in report.findings() if pair[0].case == "erf-nan")
    cuda = replace(run, provider="CUDAExecutionProvider")
    assert not upstream_link(report, ONNXRUNTIME, cuda, finding, calls[finding.id])
    run, finding = next(pair for pair in report.findings() if pair[0].case == "relu-nan")
    on_gpu = replace(report, provider_options={"openvino": {"device_type": "GPU"}})
    assert "Already reported" in render_bug_report(report, calls, finding.id)
    assert "Already reported" not in render_bug_report(with_links(on_gpu, calls), calls, finding.id)


def test_a_convention_says_so_and_does_not_cite_the_spec(known):
    report, _, texts = known
    conventions = [finding for _, finding in report.findings() if finding.severity == "convention"]
    assert conventions
    for finding in conventions:
        assert "a question of convention" in texts[finding.id]
        assert finding.convention in re.sub(r"\\(.)", r"\1", texts[finding.id])
        assert "ONNX spec" not in texts[finding.id]


def only_bug_report(tmp_path, case, provider):
    (tmp_path / "case.yaml").write_text(case)
    (text,) = bug_reports(str(tmp_path / "case.yaml"), providers=[provider])[2].values()
    return text


def test_the_optimizer_under_openvino_is_reported_to_onnx_runtime(tmp_path):
    text = only_bug_report(tmp_path, PAD_AND_POOL, "openvino")
    assert ONNXRUNTIME.new_issue in text
    assert "Already reported" not in text  # the known fusion is with AveragePool
    assert printed_by(text) == ("[[[[-8.0, 0.0], [0.0, 0.0]]]]", "[[[[-8.0, -8.0], [-8.0, -8.0]]]]")


def test_the_script_of_a_crash_crashes(tmp_path):
    script = script_in(only_bug_report(tmp_path, OVERRIDDEN_DEFAULT, "cpu"))
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode < 0


@TWO_CORES
def test_the_script_of_a_race_holds_its_large_inputs_and_calls_many_times(tmp_path, capsys):
    script = script_in(only_bug_report(tmp_path, RACE, "cpu"))
    assert len(script) < 2000
    exec(script, {})
    assert "differs from the first" in capsys.readouterr().out
