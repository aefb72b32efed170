"""Our references against the expected outputs of ONNX's own node tests."""

import warnings
from fnmatch import fnmatch

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

from ovcheck.ir import onnxruntime_schemas
from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node
from ovcheck.numerics import dtypes
from ovcheck.operators.operator import NoReference
from ovcheck.operators.registry import recorded_operators
from ovcheck.reference.node import node_truths
from ovcheck.reference.validator import Validator

# ONNX has no tests of the operators that ONNX Runtime adds.
PROBED = {op for op, record in recorded_operators().items() if record.probes} - set(
    onnxruntime_schemas.OPERATORS
)
# Tests that we do not follow, by name, each with its reason.
EXCEPTIONS = {
    "test_maxunpool_export_with_output_shape": "it counts indices in another tensor than the text does",
    "test_roialign_mode_max": "it takes the largest weighted corner, where the text interpolates first",
    "test_nonmaxsuppression_identical_boxes": "the spec does not say which of equal scores wins",
    "test_nonmaxsuppression_iou_threshold_boundary": "its threshold is 1/7, so rounding decides the result",
    "test_training_dropout*": "its expected values come from numpy's random numbers",
}


def as_array(value):
    value = numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
    is_text = isinstance(value, np.ndarray) and dtypes.is_string(value.dtype)
    return value.astype(dtypes.STRING) if is_text else value


def is_supported(value):
    return isinstance(value, np.ndarray | np.generic) and value.dtype in (*dtypes.TYPES, dtypes.STRING)


def difference(node, inputs, outputs, case):
    """What keeps our reference from matching, or nothing."""
    try:
        truths = node_truths(node, {name: np.asarray(value)[None] for name, value in inputs.items()})
    except NoReference as error:
        return str(error)
    for name, expected in outputs.items():
        truth = truths[name].take(0)
        if truth.value.size and np.all(truth.undefined):
            return f"{name} is wholly undefined"
        if (truth.value.shape, truth.dtype) != (expected.shape, expected.dtype):
            return f"{name} is {truth.dtype}{truth.value.shape}, not {expected.dtype}{expected.shape}"
        ours = truth.rounded()
        if dtypes.is_float(truth.dtype):
            # ONNX computed its expected values in the dtype itself, so they carry its rounding.
            rtol = max(case.rtol, 2 * dtypes.float_info(truth.dtype).eps)
            ours, expected = ours.astype(np.float64), expected.astype(np.float64)
            same = np.isclose(ours, expected, rtol, case.atol, equal_nan=True)
            same |= np.abs(ours - expected) <= truth.allowance()
        elif dtypes.is_string(truth.dtype):
            same = ours == expected
        else:
            same = np.abs(ours.astype(object) - expected.astype(object)) <= truth.slack
        if not np.all(same | truth.undefined):
            return f"{name} differs"
    return ""


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return collect_testcases(None)


def test_every_node_test_is_valid(cases):
    """With those of the operators that have no probes, and each node of the expanded function bodies."""
    refused = []
    for case in cases:
        tensors = dict(
            zip(
                (port.name for port in case.model.graph.input),
                map(as_array, case.data_sets[0][0]),
                strict=True,
            )
        )
        if all(isinstance(value, np.ndarray | np.generic) for value in tensors.values()):
            validator = Validator()
            validator.walk(Graph(case.model), {name: np.asarray(value) for name, value in tensors.items()})
            refused += [(case.name, str(invalid)) for invalid in validator.invalid]
    assert refused == []


@pytest.fixture(scope="module")
def results(cases):
    """For each test of one recorded operator on dtypes that we support: its operator, and how we differ."""
    found = {}
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        for case in cases:
            graph = case.model.graph
            if len(graph.node) != 1 or "_expanded" in case.name:
                continue
            node = Node(graph.node[0], Graph(case.model).opsets)
            if node.op not in PROBED:
                continue
            inputs, outputs = (
                {port.name: as_array(value) for port, value in zip(ports, values, strict=True)}
                for ports, values in zip((graph.input, graph.output), case.data_sets[0], strict=True)
            )
            if all(map(is_supported, [*inputs.values(), *outputs.values()])):
                found[case.name] = node.op, difference(node, inputs, outputs, case)
    return found


def test_references_agree(results):
    unexplained = {
        name: problem
        for name, (_, problem) in results.items()
        if problem and not any(fnmatch(name, pattern) for pattern in EXCEPTIONS)
    }
    assert not unexplained, "\n".join(f"{name}: {problem}" for name, problem in unexplained.items())


def test_no_exception_is_stale(results):
    differing = [name for name, (_, problem) in results.items() if problem]
    assert [pattern for pattern in EXCEPTIONS if not any(fnmatch(name, pattern) for name in differing)] == []


def test_nearly_every_operator_has_a_test_that_agrees(results):
    agreeing = {op for op, problem in results.values() if not problem}
    # ONNX has tests of only a few operators of ai.onnx.ml. test_ml.py holds the others to onnx.reference.
    assert {op for op in PROBED - agreeing if not op.startswith("ai.onnx.ml.")} == set()
    assert "ai.onnx.ml.TreeEnsemble" in agreeing
