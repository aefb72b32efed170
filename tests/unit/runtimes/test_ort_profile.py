"""The times of nodes, from ONNX Runtime's trace."""

import pytest

from ovcheck.runtimes.worker.timing.ort_profile import node_durations, own_times


def test_a_loop_is_not_charged_for_its_body():
    def event(name, op, start, length):
        arguments = {"op_name": op, "provider": "CPUExecutionProvider"}
        return {"cat": "Node", "name": f"{name}_kernel_time", "ts": start, "dur": length, "args": arguments}

    events = [event("a", "Neg", 0, 5), event("b", "Add", 11, 20), event("b", "Add", 35, 20)]
    events += [event("loop", "Loop", 10, 50), {"cat": "Session", "name": "model_run"}]
    (durations,), _ = node_durations(events)
    assert own_times(durations, 1, 1) == pytest.approx({"a": 5e-6, "b": 40e-6, "loop": 10e-6})


def test_a_lost_core_is_not_charged_to_the_node_that_it_hit():
    durations = {"light": [1e-6] * 99 + [0.020001], "heavy": [1e-4] * 100}
    assert own_times(durations, 0.0101, 0.0301) == pytest.approx({"light": 1e-4, "heavy": 1e-2})
    assert own_times(durations, 0.0301, 0.0301)["light"] == pytest.approx(0.0201)
