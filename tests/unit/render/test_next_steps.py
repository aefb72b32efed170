"""What every format tells a reader to do about a fault, and the call that it shows."""

import shlex
from pathlib import Path

import onnx.parser
import pytest
from msgspec.structs import replace

from ovcheck.cli.main import invoke
from ovcheck.render import render
from ovcheck.render.next_command import Invocation, next_command
from ovcheck.render.next_steps import notes, with_next_steps
from ovcheck.results.stored import read_report
from tests.support import spoiling
from tests.unit.triage.test_faults import found, report_of

WRONG = "op: Neg\nopset: 13\ninputs: [[1, 2]]\nexpect: {Y: [-1, 5]}"
KNOWN = "https://github.com/openvinotoolkit/openvino/issues/32839"


@pytest.fixture
def printed(ovcheck, capfd):
    """Runs a command with no JSON report, and gives what it prints."""

    def call(*arguments):
        assert invoke(list(arguments)) == 1
        return capfd.readouterr().out

    return call


def first_command(text):
    line = next(line for line in text.splitlines() if line.startswith("  Next: "))
    return shlex.split(line.removeprefix("  Next: "))


def test_every_format_has_the_link_and_the_command(ovcheck, planted_overflow):
    formats = ["--json", "a run.json", "--markdown", "r.md", "--html", "r.html", "--junit", "r.xml"]
    result = ovcheck("run", "reducelogsumexp", "--provider", "openvino", "--quiet", *formats)
    stored = read_report(Path("a run.json"))
    (fault,) = [fault for fault in stored.faults if fault.links]
    assert (fault.links, fault.next_command) == ([KNOWN], f"ovcheck report RUN.json --fault {fault.id}")
    for text in (result.out, *(Path(name).read_text() for name in ("r.md", "r.html", "r.xml"))):
        assert KNOWN in text.partition("Upstream:")[2]
        assert f"ovcheck report 'a run.json' --fault {fault.id}" in text.replace("&#39;", "'")
    assert f"Upstream: <{KNOWN}>" in render("markdown", replace(stored, faults=None), {})


def test_with_no_report_the_command_runs_only_the_faults_case(printed):
    Path("right.yaml").write_text("op: Abs\ninputs: [[1]]")
    Path("it's wrong.yaml").write_text(WRONG)
    _, *arguments = first_command(printed("run", ".", "--strict", "--provider", "cpu", "--json", "/dev/null"))
    assert arguments[:-1] == ["run", "it's wrong.yaml", "--provider", "cpu", "--strict", "--fault"]
    assert f"as fault {arguments[-1]}" in printed(*arguments)


def test_with_no_report_a_scans_command_finds_the_fault_again(printed, plant_in_cpu):
    plant_in_cpu("y[x < 0] = 7")
    _, *arguments = first_command(printed("scan", "Abs", "Neg", "--dtype", "float32", "--provider", "cpu"))
    assert len({"Abs", "Neg"}.intersection(arguments)) == 1
    assert f"as fault {arguments[-1]}" in printed(*arguments)


def test_a_providers_options_keep_all_providers_in_the_command():
    report = replace(report_of(found("ordinary")), command="scan")
    (fault,) = report.faults
    invocation = Invocation(options={"--provider-option": ["openvino:a=b c"], "--shard": ["1/2"]})
    expected = f"ovcheck scan Pad --provider-option 'openvino:a=b c' --fault {fault.id}"
    assert next_command(report, fault, invocation) == expected


def test_the_command_of_a_joined_fault_runs_the_finding_that_has_its_id():
    runs = [found("ordinary", op) for op in ("Max", "Min")]
    runs = [replace(run, findings=[replace(run.findings[0], fault=run.op)]) for run in runs]
    report = replace(report_of(*runs), command="scan")
    joined = replace(report.faults[0], id="Min", findings=[run.findings[0].id for run in runs])
    expected = "ovcheck scan Min --dtype float32 --opset 23 --provider cpu --fault Min"
    assert next_command(report, joined, Invocation()) == expected


@pytest.mark.parametrize(("has_it", "words"), [(True, "still in"), (False, "not in")])
def test_a_fault_says_whether_the_newest_release_has_it(has_it, words):
    old = found("ordinary")
    new = replace(old, env="latest", findings=[replace(old.findings[0], id="new")] if has_it else [])
    report = replace(
        report_of(old, new),
        environments={"default": {}, "latest": {}},
        requirements={"cpu@latest": ["onnxruntime==9.9"]},
    )
    (fault,) = [fault for fault in with_next_steps(report).faults if fault.env == "default"]
    assert notes(fault) == f"It is {words} onnxruntime 9.9."


def test_a_fault_of_two_providers_names_both():
    runs = [found("ordinary", provider=provider) for provider in ("cpu", "openvino")]
    runs = [replace(run, findings=[replace(run.findings[0], fault="one", blamed="cpu")]) for run in runs]
    (fault,) = with_next_steps(report_of(*runs)).faults
    assert notes(fault) == "It shows on cpu, openvino."


@pytest.mark.parametrize(("optimizer_cures", "words"), [(True, "1 Identity node"), (False, "1 other node")])
def test_a_call_that_needs_identity_nodes_says_whether_a_larger_graph_has_its_fault(
    ovcheck, plant_in_graphs, optimizer_cures, words
):
    def edit(graph, request):
        if optimizer_cures and request.calls.settings.optimizer != "off":
            return
        if len(graph.node) == 1:  # OpenVINO leaves a lone node to the CPU provider, which has no such fault
            return
        for node in graph.node:
            if node.op_type == "Celu":
                del node.attribute[:]
                node.attribute.append(onnx.helper.make_attribute("alpha", 7.0))

    plant_in_graphs("openvino", edit)
    result = ovcheck("scan", "Celu", "--dtype", "float32", "--opset", "12", "--provider", "openvino")
    assert {(item["identities_before"], item["only_in"]) for item in result.findings()} == {(1, "isolated")}
    assert {item["in_larger_graph"] for item in result.findings()} == {not optimizer_cures}
    for fault in result.report["faults"]:
        assert fault.get("only_isolated", False) == optimizer_cures
        assert f", behind {words}" in fault["title"]
    assert "(behind 1 Identity node on each input)" in " ".join(result.out.split())


def test_a_fuzzed_graph_is_printed_with_its_identity_nodes(ovcheck, plant_in):
    plant_in("openvino", opening=spoiling("pad:x"))
    result = ovcheck("fuzz", "Celu", "--graphs", "4", "--provider", "openvino", "--jobs", "1")
    (finding,) = [item for item in result.findings() if item["ops"] == ["Celu"]]
    nodes = onnx.parser.parse_model(finding["graph"]).graph.node
    assert ([node.op_type for node in nodes], finding["only_in"]) == (["Identity", "Celu"], "isolated")
    assert "= Identity (x)" in result.out
