"""Runs one failing point of a finding again, alone."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ovcheck.engine.batched_block import batch_of
from ovcheck.engine.default_session import default_calls
from ovcheck.engine.findings.rerun import Rerun
from ovcheck.engine.findings.samples import Sample
from ovcheck.engine.judge_block import JudgedBlock
from ovcheck.results.kinds import DEADLY, FindingKind
from ovcheck.results.remarks import Detail

# A race need not show at every try. Each try is a new session, with many calls.
_RACE_ATTEMPTS = 8
# A flaw in vector code needs a few neighbours to show, and a flaw in a blocked kernel needs many.
_BATCH_LENGTHS = (2, 4, 16, 64, 1024)
# A crash or a hang was already repeated when it was found, and a disagreement takes two providers.
NOT_RUN_AGAIN = (*DEADLY, FindingKind.DISAGREE)


class Confirmation(NamedTuple):
    example: JudgedBlock  # of one point
    rerun: Rerun  # in the kind of session that showed it
    samples: Sequence[Sample]
    doubts: Sequence[Detail] = ()


def confirm_sample(rerun: Rerun, samples: Sequence[Sample]) -> Confirmation:
    """Runs the plainest sample again, for a finding that showed with one call a point."""
    first = samples[0].example
    assert first is not None
    rerun = replace(rerun, experiment=first.expected.experiment)
    seen = first.execution.calls
    if seen.default:
        rerun = rerun.with_calls(seen._replace(fresh=True, repeats=default_calls(rerun.trial.target).repeats))
    if rerun.key.kind in NOT_RUN_AGAIN:
        return Confirmation(first, rerun, samples)
    attempts = _RACE_ATTEMPTS if seen.settings.threads > 1 else 1
    for _ in range(attempts):
        outcome = rerun.trial.check(first.expected)
        if rerun.shows(outcome):
            outcome.share_outputs(first)
            return Confirmation(outcome, rerun, samples)
    return Confirmation(first, rerun, samples, [Detail.NOT_REPEATABLE])


def confirm_in_batch(rerun: Rerun, suspect: int) -> Confirmation:
    """Finds the smallest batch around a failing point that still fails, where only batches did."""
    points = rerun.experiment.points
    chunk = next(chunk for chunk in points.chunks() if suspect in chunk)
    for length in (*_BATCH_LENGTHS, len(chunk)):
        start = max(chunk.start, min(suspect - length // 2, chunk.stop - length))
        block = next(points.blocks(np.arange(start, min(start + length, chunk.stop))))
        batch = batch_of(block)
        (outcome,) = rerun.check(batch.call if batch else block.point(0))
        if rerun.shows(outcome):
            return Confirmation(outcome, rerun, [rerun.sample(outcome)], [Detail.ONLY_IN_BATCH])
    return Confirmation(
        outcome, rerun, samples=[], doubts=[Detail.ONLY_IN_BATCH, Detail.BATCH_NOT_REPEATABLE]
    )
