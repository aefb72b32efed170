"""Calls that few or none of the built-in probes make."""

import numpy as np
import onnx
from onnx import numpy_helper

from ovcheck.exporting.folder import export_folder
from ovcheck.exporting.layout import Origin, TestNames
from ovcheck.exporting.node_tests import probe_tests
from ovcheck.ir.node import Node
from ovcheck.numerics.sources import fixed
from ovcheck.plan.points import Points
from ovcheck.plan.variant import Experiment
from tests.unit.exporting.backend import run_export


def exported(op, *inputs):
    names = [f"in{position}" for position in range(len(inputs))]
    points = Points(Node.make(op, 21, names, ["out"], {}), dict(zip(names, map(fixed, inputs), strict=True)))
    return probe_tests(Experiment(points), Origin(op, 21, "any", "plain"), TestNames(), strict=False)


def test_strings_are_compared(tmp_path, cpu_runner):
    (test,) = exported("StringConcat", np.array(["a", "ü"], object), np.array(["", "b"], object)).tests
    with export_folder(tmp_path) as folder:
        folder.add(test)
        folder.finish("{}")
    assert run_export(tmp_path, cpu_runner) == {test.name: ("passed", "")}
    assert run_export(tmp_path, cpu_runner, lambda out, first, second: first)[test.name][0] == "failures"


def test_an_open_element_does_not_cost_a_probe_its_only_point():
    (test,) = exported("Div", np.array([7, 8, 9], np.int32), np.array([0, 2, 3], np.int32)).tests
    files = [test.files[f"test_data_set_0/{name}.pb"] for name in ("input_0", "input_1", "output_0")]
    tensors = [numpy_helper.to_array(onnx.load_tensor_from_string(content)).tolist() for content in files]
    assert tensors == [[8, 8, 9], [2, 2, 3], [4, 4, 3]]


def test_names_differ_where_probes_differ_only_in_case_or_signs():
    names = TestNames()
    probes = ("axis=1", "axis=-1", "AXIS=1", "../axis 1")
    assert [names.unique(Origin("a.b.Op", 1, "int8", probe), []) for probe in probes] == [
        f"test_a_b_op_opset1_int8_axis_{ending}" for ending in ("1", "minus1", "1_part2", "1_part3")
    ]
