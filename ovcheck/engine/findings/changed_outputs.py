"""Findings of outputs that are right as a call returns them, and change afterwards.

An output is held to what it was, so no reference is needed.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from msgspec import structs

from ovcheck.engine.counts import FindingKey
from ovcheck.engine.default_session import default_calls
from ovcheck.engine.execute import Execution
from ovcheck.engine.findings.build import finding_id
from ovcheck.engine.findings.counterexample import counterexample_of, make_example
from ovcheck.engine.findings.example_values import with_values
from ovcheck.engine.trial import Trial
from ovcheck.judge.truth import exactly
from ovcheck.numerics import Array
from ovcheck.plan.points import Block
from ovcheck.plan.variant import Variant
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.kinds import OVERWRITTEN, SHARED_INPUT, FindingKind, Region, Severity
from ovcheck.results.report import Finding
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.worker.reuse import Reuse

_CAUSES = {Reuse.INPUTS: SHARED_INPUT, Reuse.SESSION: OVERWRITTEN}
_SILENT_ON_MEMORY = (
    "the output is right as the call returns it, and the spec is silent on who owns its memory"
)


def changed_outputs(variant: Variant, trial: Trial, block: Block) -> Iterator[tuple[Finding, Counterexample]]:
    """Yields a finding, and its call, for each output of the block's first point that changes."""
    block = block.point(0)
    for reuse, cause in _CAUSES.items():
        # On one thread, so that nothing else can differ. The outputs as they are later count as a repeat.
        calls = default_calls(trial.target).changed(threads=1)._replace(repeats=1, reuse=reuse)
        execution = trial.with_calls(calls).run(block)
        if not execution.later or execution.left_all_to_cpu:
            continue
        later = replace(execution, slices=execution.later)
        for output, before, after in _by_output(block, execution, later):
            if before.dtype.kind not in "biuf" or not (changed := _changed(before, after)).any():
                continue
            call = counterexample_of(block, later, calls, trial.runner.timeout)
            call = call._replace(truths={output: exactly(before)}, wrong=changed)
            element = tuple(map(int, np.unravel_index(changed.argmax(), changed.shape)))
            key = FindingKey(probe="", output=output, kind=FindingKind.VALUE, region=Region.NONE)
            finding = Finding(
                id=finding_id(variant, trial.target, (*key, cause)),
                kind=key.kind,
                cause=cause,
                count=1,
                example=with_values(make_example(call, output, element), call),
                output=output,
                severity=Severity.CONVENTION if reuse is Reuse.INPUTS else Severity.SERIOUS,
                convention=_SILENT_ON_MEMORY if reuse is Reuse.INPUTS else "",
            )
            if reuse is Reuse.INPUTS and _cpu_shares_it_too(trial, block, calls, output):
                finding = structs.replace(finding, blamed=trial.target.on_cpu().provider)
            yield finding, call


def _cpu_shares_it_too(trial: Trial, block: Block, calls: Calls, output: str) -> bool:
    """Whether the output is an input, which no provider touches, and it changes on the CPU provider too."""
    if not trial.target.runtime.falls_back or output not in block.stacks:
        return False
    execution = Trial.on(trial.runner.cpu_runner(), calls).run(block)
    outputs = _by_output(block, execution, replace(execution, slices=execution.later))
    return any(name == output and _changed(before, after).any() for name, before, after in outputs)


def _by_output(block: Block, first: Execution, later: Execution) -> Iterator[tuple[str, Array, Array]]:
    return zip(block.output_names, first.outputs_at(0) or (), later.outputs_at(0) or (), strict=False)


def _changed(before: Array, after: Array) -> Array:
    """A mask of the elements that differ. NaN equals NaN."""
    return np.asarray((before != after) & ~(np.isnan(before) & np.isnan(after)))
