"""Runs a graph on one target, and says how it fails."""

import contextlib
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from ovcheck.engine.counts import keyed_mismatches
from ovcheck.engine.default_session import SIZES_TRIED
from ovcheck.engine.execute import Execution
from ovcheck.engine.expected import ExpectedBlock, expected_on_demand
from ovcheck.engine.findings.severity import grade
from ovcheck.engine.judge_block import Effort, judge_outputs
from ovcheck.engine.trial import Trial
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.nodes import REJECTIONS
from ovcheck.fuzzing.quick_look import is_far_off, is_plainly_right
from ovcheck.ir.schemas import standard_operators
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.sources import fixed
from ovcheck.operators.operator import NoReference
from ovcheck.plan.other_size import other_sizes
from ovcheck.plan.points import Points
from ovcheck.plan.variant import Experiment
from ovcheck.reference.node import NotBatchable
from ovcheck.results.errors import first_sentence
from ovcheck.results.kinds import FindingKind, Severity
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Failure, Runner
from ovcheck.runtimes.target import Target

_KEPT_REFERENCES = 8  # one graph is judged several times in a row, and seldom again after that
# The words of an error that come from the graph, and so change while it shrinks.
_GRAPH_WORDS = {*standard_operators(), *(dtype.name for dtype in dtypes.TYPES), "float", "double"}


class Symptom(NamedTuple):
    """What must stay the same while a graph shrinks."""

    kind: FindingKind  # VALUE stands for any wrong output
    severity: Severity = Severity.UNKNOWN  # of a wrong output
    error: str = ""  # the words of the runtime's message that do not depend on the graph


class Outcome(NamedTuple):
    """What came of one graph on one target. It passed if it was judged and has no symptom."""

    judged: bool
    symptom: Symptom | None = None


PASSED = Outcome(judged=True)
UNJUDGED = Outcome(judged=False)
WRONG = Symptom(FindingKind.VALUE, Severity.SERIOUS)
CRASH = Symptom(FindingKind.CRASH)


def failure_symptom(failure: Failure) -> Symptom:
    """The symptom of a call that failed.

    An error is known by its first sentence, without numbers, nodes, tensors and standard operators.
    """
    if failure.kind is not FindingKind.ERROR:
        return Symptom(failure.kind)
    return Symptom(failure.kind, error=first_sentence(failure.message, _GRAPH_WORDS))


def one_thread_calls(target: Target) -> Calls:
    """A default session on one thread, because these graphs are too small for a second."""
    return Calls(target.default_session._replace(threads=1), default=True)


def execute(runner: Runner, draft: Draft, calls: Calls) -> Execution:
    """Runs the graph. The `calls` may be those of another graph, so their earlier call does not count."""
    earlier = _inputs_at_other_size(draft) if draft.form.second_call else None
    # A session that a runner has kept may have had a call at another size.
    return Trial.on(runner, calls._replace(fresh=bool(draft.dynamic), earlier=earlier)).run(draft.block)


def _inputs_at_other_size(draft: Draft) -> dict[str, Array] | None:
    """Inputs of another size for which the graph is valid, or None if there are none."""
    for block in islice(other_sizes(draft.block), SIZES_TRIED):
        with contextlib.suppress(*REJECTIONS):
            return draft.changed(tensors=block.tensors).fed
    return None


def was_run(execution: Execution) -> bool:
    """Whether the provider itself ran some of the graph."""
    return not execution.declined and not execution.left_all_to_cpu


def experiment_of(draft: Draft) -> Experiment:
    return Experiment(Points(draft.graph, {name: fixed(tensor) for name, tensor in draft.fed.items()}))


@lru_cache(maxsize=_KEPT_REFERENCES)
def _expected(draft: Draft) -> ExpectedBlock:
    """Its truths, which keep each noise trial that is run. A draft is judged in one batch only."""
    experiment = experiment_of(draft)
    try:
        return expected_on_demand(experiment.points)
    except (NoReference, NotBatchable):
        return ExpectedBlock(experiment, draft.block, truths={})


def fails_first_trials(draft: Draft, outputs: Sequence[Array] | None) -> bool:
    """Whether the judge finds a mismatch without looking for excuses. Looking takes five times as long."""
    if outputs is None:
        return False
    named = dict(zip(draft.outputs, outputs, strict=True))
    return bool(judge_outputs(_expected(draft), named, strict=False, effort=Effort.FIRST_TRIALS).mismatches)


def suspected_outcome(runner: Runner, draft: Draft, execution: Execution, *, strict: bool) -> Outcome:
    """Like `outcome_of`, but a result that is far off counts as wrong until its confirmation judges it."""
    outputs = execution.outputs_at(0)
    if is_far_off(draft, outputs) and not draft.is_quantized and fails_first_trials(draft, outputs):
        return _failed_outcome(draft, WRONG)
    return outcome_of(runner, draft, execution, strict=strict)


def outcome_of(runner: Runner, draft: Draft, execution: Execution, *, strict: bool) -> Outcome:
    """Judges a run of the graph: in full, unless it is plainly right."""
    if not was_run(execution):
        return UNJUDGED
    if is_plainly_right(draft, execution.outputs_at(0)):
        return PASSED
    if execution.failure:
        return _failed_outcome(draft, failure_symptom(execution.failure))
    judged = Trial.on(runner, strict=strict).judge(_expected(draft), execution)
    severities = [grade(judged, key).severity for key, *_ in keyed_mismatches(judged)]
    if not severities:
        return PASSED if judged.judged.all() else UNJUDGED
    worst = min(severities, key=lambda severity: severity.rank)
    return _failed_outcome(draft, Symptom(FindingKind.VALUE, worst))


def _failed_outcome(draft: Draft, symptom: Symptom) -> Outcome:
    """The outcome with that symptom, unless ONNX's own checker refuses the graph."""
    return Outcome(judged=True, symptom=symptom) if draft.passes_onnx_checks else UNJUDGED
