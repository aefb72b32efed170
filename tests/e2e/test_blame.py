"""Planted faults are blamed on the right project, and two faults on one call stay two."""

import pytest

HEADER = '<ir_version: 8, opset_import: ["" : 17]>'
# OpenVINO takes the Tanh, and leaves the nodes in float64 to the CPU provider.
MIXED = f"""
    graph: |
      {HEADER}
      g (float[3] v) => (float[3] y) {{
        a = Neg (v)
        b = Cast <to = 11> (a)
        c = Sin (b)
        d = Cast <to = 1> (c)
        y = Tanh (d)
      }}
    inputs: {{v: {{value: [0.25, 0.5, 1]}}}}
"""
WHOLE = f"""
    graph: |
      {HEADER}
      g (float[3] v) => (float[3] y) {{ a = Neg (v)  y = Tanh (a) }}
    inputs: {{v: {{value: [0.25, 0.5, 1]}}}}
"""
OF_THE_CASE = 'b"Tanh" in model'  # and not of the canary
DYING_LOADER = f"""
import os
from . import ort

class Adapter(ort.OrtAdapter):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        real = self._ort.InferenceSession

        def load(model, *others, **named):
            return os._exit(7) if {OF_THE_CASE} else real(model, *others, **named)

        self._ort.InferenceSession = load
"""


def swap(op, other):
    def edit(graph, request):
        for node in graph.node:
            if node.op_type == op:
                node.op_type = other

    return edit


def providers_of_faults(result):
    return sorted(fault["provider"] for fault in result.report["faults"])


def blamed(result):
    (finding,) = result.findings(provider="openvino")
    return finding.get("blamed", "")


@pytest.mark.parametrize("providers", [[], ["--provider", "openvino"]])
def test_a_wrong_node_that_the_cpu_provider_ran_is_its_fault(run_case, plant_in_graphs, providers):
    for provider in ("cpu", "openvino"):
        plant_in_graphs(provider, swap("Sin", "Abs"))
    result = run_case(MIXED, *providers)
    assert blamed(result) == "cpu"
    assert providers_of_faults(result) == ["cpu"]


def test_the_same_wrong_values_from_a_node_that_each_ran_itself_are_two_faults(run_case, plant_in_graphs):
    for provider in ("cpu", "openvino"):
        plant_in_graphs(provider, swap("Tanh", "Sigmoid"))
    result = run_case(MIXED)
    assert result.run(provider="openvino")["nodes_on_cpu"]
    assert providers_of_faults(result) == ["cpu", "openvino"]


def test_a_fault_of_the_cpu_provider_does_not_hide_one_in_the_providers_own_nodes(run_case, plant_in_graphs):
    for provider in ("cpu", "openvino"):
        plant_in_graphs(provider, swap("Sin", "Abs"))
    plant_in_graphs("openvino", swap("Tanh", "Sigmoid"))
    assert blamed(run_case(MIXED)) == ""


@pytest.mark.parametrize(("words", "right"), [("no such weight", "cpu"), ("the kernel is too wide", "")])
def test_a_refusal_to_load_is_one_fault_only_in_the_same_words(run_case, plant_in, words, right):
    plant_in("cpu", opening=f"if {OF_THE_CASE}: raise RuntimeError('no such weight')")
    plant_in("openvino", opening=f"if {OF_THE_CASE}: raise RuntimeError({words!r})")
    assert blamed(run_case(WHOLE)) == right


@pytest.mark.parametrize(("on_cpu", "right"), [("Sigmoid", "cpu"), ("Abs", "")])
def test_a_session_option_is_onnx_runtimes_fault_if_it_harms_cpu_alike(
    run_case, plant_in_graphs, on_cpu, right
):
    def with_option(edit):
        return lambda graph, request: request.calls.settings.options and edit(graph, request)

    plant_in_graphs("cpu", with_option(swap("Tanh", on_cpu)))
    plant_in_graphs("openvino", with_option(swap("Tanh", "Sigmoid")))
    result = run_case(WHOLE, "--provider", "openvino", "--session-option", "session.disable_prepacking=1")
    assert [finding["cause"] for finding in result.findings()] == ["session-option"]
    assert blamed(result) == right


def test_two_providers_that_die_on_a_model_which_the_loader_takes_have_a_fault_each(run_case, plant_in):
    for provider in ("cpu", "openvino"):
        plant_in(provider, opening=f"if {OF_THE_CASE}: os._exit(7)")
    assert providers_of_faults(run_case(WHOLE)) == ["cpu", "openvino"]


def test_a_crash_of_the_loader_is_one_fault(run_case, change_runtime, tmp_path):
    (tmp_path / "dying.py").write_text(DYING_LOADER)
    for provider in ("cpu", "openvino"):
        change_runtime(provider, adapter=f"{tmp_path / 'dying.py'}:Adapter", packs=False)
    assert blamed(run_case(WHOLE, "--provider", "openvino")) == "cpu"


@pytest.mark.parametrize(
    ("cause", "condition"), [("threads", "threads > 1"), ("optimizer", "optimizer != 'off'")]
)
@pytest.mark.parametrize("otherwise_wrong", [False, True])
def test_a_session_cause_needs_a_call_that_is_right_without_it(
    run_case, plant_in, cause, condition, otherwise_wrong
):
    opening = f"if {OF_THE_CASE} and options['settings'].{condition}: raise RuntimeError('planted')"
    plant_in("openvino", "y += 1" if otherwise_wrong else "pass", opening=opening)
    (error,) = [
        item for item in run_case(WHOLE, "--provider", "openvino").findings() if item["kind"] == "error"
    ]
    assert (error["cause"], error.get("ruled_out", "")) == ((None, cause) if otherwise_wrong else (cause, ""))
