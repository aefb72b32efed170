"""Describes one failing call: in full as a Witness, and briefly as an Example."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ovcheck.case.onnx_model import build_model, output_names
from ovcheck.dtypes import Array
from ovcheck.engine.assess import ELEMENT_KINDS, Outcome
from ovcheck.engine.census import Key
from ovcheck.judge.verdict import ulp_error
from ovcheck.operators.fallback import exactly, loosely
from ovcheck.operators.node import Node
from ovcheck.report.model import Example
from ovcheck.report.numbers import plain, plain_tensor, plain_ulp
from ovcheck.report.witness import Witness

_PRINTED_ELEMENTS = 4096


def wrong_elements(outcome: Outcome, key: Key) -> Array | None:
    """For an outcome of one point."""
    if key.kind not in ELEMENT_KINDS:
        return None
    return np.asarray(outcome.verdicts[key.output][0, ...] == ELEMENT_KINDS[key.kind])


def worst_element(outcome: Outcome, key: Key) -> tuple[int, ...] | None:
    wrong = wrong_elements(outcome, key)
    if wrong is None:
        return None
    errors = ulp_error(outcome.got[key.output], outcome.expectation.truths[key.output])[0, ...]
    return tuple(map(int, np.unravel_index(np.argmax(np.where(wrong, errors, -1)), wrong.shape)))


def make_witness(outcome: Outcome, key: Key) -> Witness:
    expectation, route = outcome.expectation, outcome.execution.route
    block = expectation.block
    truths = {name: truth.take(0) for name, truth in expectation.truths.items()}
    for fault in outcome.faults:
        truths |= {name: loosely(exactly(values)) for name, values in fault.others.items()}
    return Witness(
        block.subject,
        {name: np.array(tensor) for name, tensor in block.tensors.items()},
        block.constants,
        build_model(block, route.padding),
        route.mixed,
        dict(zip(output_names(block), outcome.execution.outputs_at(0) or (), strict=False)),
        truths,
        wrong_elements(outcome, key),
        expectation.experiment.tolerance,
        bool(expectation.experiment.expect),
    )


def _printable(tensors: Mapping[str, Array]) -> dict[str, Any]:
    return {
        name: plain_tensor(item) if item.size <= _PRINTED_ELEMENTS else None for name, item in tensors.items()
    }


def plain_attribute(value: Any) -> Any:
    if isinstance(value, float):
        return plain(np.float32(value))
    if isinstance(value, np.ndarray):
        return plain_tensor(value)
    if isinstance(value, list):
        return [plain_attribute(item) for item in value]
    return value if isinstance(value, int | str) else type(value).__name__


def make_example(witness: Witness, output: str, element: tuple[int, ...] | None) -> Example:
    expected = {name: truth.rounded() for name, truth in witness.truths.items()}
    tensors = {**expected, **witness.inputs}
    attributes = witness.subject.attributes if isinstance(witness.subject, Node) else {}
    details: dict[str, Any] = {}
    if element is not None:
        got, truth = np.asarray(witness.got[output][element]), witness.truths[output].take(element)
        details = {
            "index": list(element),
            "got_value": plain(got),
            "expected_value": plain(truth.rounded()),
            "ulp": plain_ulp(ulp_error(got, truth)),
        }
    return Example(
        _printable(witness.inputs),
        _printable(witness.got),
        _printable(expected),
        shapes={name: list(tensor.shape) for name, tensor in tensors.items()},
        dtypes={name: tensor.dtype.name for name, tensor in tensors.items()},
        attributes={name: plain_attribute(value) for name, value in attributes.items()},
        constants=sorted(witness.constants),
        **details,
    )
