"""Runs an export with onnx.backend.test's own loader and runner, on a provider in a child process."""

import unittest
from unittest import mock

from onnx.backend.base import Backend, BackendRep
from onnx.backend.test import BackendTest
from onnx.backend.test.loader import load_model_tests

from ovcheck.runtimes.client import Failure, Request
from ovcheck.runtimes.worker.adapter import Declined


class Prepared(BackendRep):
    def __init__(self, runner, model, change):
        self.runner, self.model, self.change = runner, model, change

    def run(self, inputs):
        feeds = {port.name: tensor[None] for port, tensor in zip(self.model.graph.input, inputs, strict=True)}
        try:
            ((_, result),) = self.runner.run(Request(self.model.SerializeToString(), feeds, 1)).slices
        except Declined as declined:
            raise unittest.SkipTest(str(declined)) from None
        assert not isinstance(result, Failure), result
        return [self.change(stack[0, ...], *inputs) for stack in result]


def run_export(folder, runner, change=lambda output, *inputs: output):
    """Each test's outcome and message, by its name. `change` plants a fault in the outputs."""

    class RunnerBackend(Backend):
        @classmethod
        def prepare(cls, model, device="CPU"):
            return Prepared(runner, model, change)

        @classmethod
        def supports_device(cls, device):
            return device == "CPU"

    with mock.patch("onnx.backend.test.runner.load_model_tests", return_value=[]):  # none of ONNX's own
        suite = BackendTest(RunnerBackend)
    loaded = load_model_tests(str(folder.parent), folder.name)
    for test in loaded:
        suite._add_model_test(test, "Exported")
    (case,) = suite.test_cases.values()
    outcomes = {}
    for test in loaded:
        result = case(f"{test.name}_cpu").run(unittest.TestResult())
        outcomes[test.name] = "passed", ""
        for outcome in ("skipped", "failures", "errors"):
            for _, message in getattr(result, outcome):
                outcomes[test.name] = outcome, message
    return outcomes
