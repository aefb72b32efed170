"""Describes one failing call: in full as a Counterexample, and briefly as an Example."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ovcheck.engine.counts import FindingKey
from ovcheck.engine.execute import Execution
from ovcheck.engine.judge_block import JudgedBlock
from ovcheck.engine.mismatches import ELEMENT_KINDS
from ovcheck.ir.graph import Graph, Subject
from ovcheck.ir.node import Node
from ovcheck.ir.weights import self_contained
from ovcheck.judge.truth import Truth, exactly, loosely
from ovcheck.judge.verdict import absolute_error, ulp_error
from ovcheck.numerics import Array, containers, dtypes
from ovcheck.numerics.slices import highest, is_large
from ovcheck.plan.points import Block
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.report import Example
from ovcheck.results.values import example_values, plain_attribute, plain_ulp
from ovcheck.runtimes.calls import Calls

_PRINTED_ELEMENTS = 4096  # of a tensor in a report; a larger one would swell the JSON, and nobody reads it


def wrong_elements(outcome: JudgedBlock, key: FindingKey) -> Array | None:
    """A mask of the finding's elements in an outcome of one point. None for a finding of a whole call."""
    if key.kind not in ELEMENT_KINDS:
        return None
    return np.asarray(outcome.verdicts[key.output][0, ...] == ELEMENT_KINDS[key.kind])


def worst_element(outcome: JudgedBlock, key: FindingKey) -> tuple[int, ...] | None:
    """The index of the finding's element with the largest error in ULP."""
    wrong = wrong_elements(outcome, key)
    if wrong is None:
        return None
    got = outcome.got[key.output]
    truth = outcome.expected.truths[key.output]
    mask = wrong[None]
    worst = highest(got.shape, lambda at: np.where(mask[at], ulp_error(got[at], truth.part(at)), -1))
    return tuple(map(int, np.unravel_index(worst[0, 0], wrong.shape)))


def _without_temporary_files(subject: Subject) -> Subject:
    """The subject with no weights in a temporary folder, which is gone before the reports are written."""
    if not (isinstance(subject, Graph) and subject.folder and subject.folder.temporary):
        return subject
    model = self_contained(copy.copy(subject.model), subject.folder)
    return replace(subject, model=model, folder=None, path=None)


def _as_judged(output: Array, truth: Truth | None) -> Array:
    """A container's flat elements if it has the truth's outline, and else the output as it is."""
    if truth and containers.outline_of(output) == truth.outline:
        return containers.elements(output)
    return output


def make_counterexample(
    outcome: JudgedBlock, key: FindingKey, calls: Calls, timeout: float
) -> Counterexample:
    expected = outcome.expected
    truths = {name: truth.take(0) for name, truth in expected.truths.items()}
    for mismatch in outcome.mismatches:
        truths |= {name: loosely(exactly(values)) for name, values in mismatch.others.items()}
    call = counterexample_of(expected.block, outcome.execution, calls, timeout)
    return call._replace(
        got={name: _as_judged(output, truths.get(name)) for name, output in call.got.items()},
        truths=truths,
        wrong=wrong_elements(outcome, key),
        tolerance=expected.experiment.tolerance,
        stated=bool(expected.experiment.expect),
    )


def counterexample_of(block: Block, execution: Execution, calls: Calls, timeout: float) -> Counterexample:
    """The call of the block's first point, with no word yet on what is right."""
    attempt = execution.attempt
    failure = execution.failure
    return Counterexample(
        subject=_without_temporary_files(block.subject),
        inputs={
            name: item if is_large(item.size) else np.array(item) for name, item in block.tensors.items()
        },
        constants=block.constants,
        model=self_contained(block.model(attempt.padding, attempt.as_written), block.folder),
        mixed=attempt.mixed,
        got=dict(zip(block.output_names, execution.outputs_at(0) or (), strict=False)),
        truths={},
        wrong=None,
        timeout=timeout,
        error=(failure.whole or failure.message) if failure else "",
        default_session=calls.default,
        optimizer=calls.settings.optimizer,
        threads=calls.settings.threads,
        session_options=calls.settings.options,
        earlier=calls.earlier,
        repeats=calls.repeats,
    )


def _printable(tensors: Mapping[str, Array]) -> dict[str, Any]:
    return {name: example_values(t) if t.size <= _PRINTED_ELEMENTS else None for name, t in tensors.items()}


def _flat(values: Mapping[str, Array]) -> dict[str, Array]:
    """The tensors, and the elements of the containers."""
    return {name: containers.elements(value) for name, value in values.items()}


def make_example(call: Counterexample, output: str, element: tuple[int, ...] | None) -> Example:
    expected = {name: truth.rounded() for name, truth in call.truths.items()}
    inputs = _flat(call.inputs)
    tensors = {**expected, **inputs}
    attributes = call.subject.attributes if isinstance(call.subject, Node) else {}
    details: dict[str, Any] = {}
    if element is not None:
        got = np.asarray(call.got[output][element])
        truth = call.truths[output].take(element).nearest(got)
        details = {"index": list(element)}
        if not dtypes.is_string(truth.dtype):
            details["ulp"] = plain_ulp(ulp_error(got, truth))
        if truth.step and np.isfinite(steps := absolute_error(got, truth) / truth.step):
            details["steps"] = plain_ulp(steps)
        details |= {"got_value": example_values(got), "expected_value": example_values(truth.rounded())}
    return Example(
        _printable(inputs),
        _printable(_flat(call.got)),
        _printable(expected),
        shapes={name: list(tensor.shape) for name, tensor in tensors.items()},
        dtypes={name: dtypes.name_of(tensor.dtype) for name, tensor in tensors.items()},
        attributes={name: plain_attribute(value) for name, value in attributes.items()},
        constants=sorted(call.constants),
        **details,
    )
