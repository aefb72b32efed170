"""Makes the finding of nodes that are wrong inside a model, and right once they are cut out of it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ovcheck import reference
from ovcheck.engine.counts import FindingKey
from ovcheck.engine.execute import Execution
from ovcheck.engine.expected import ExpectedBlock, adjusted
from ovcheck.engine.findings.blame import with_blame
from ovcheck.engine.findings.build import finding_id
from ovcheck.engine.findings.counterexample import make_counterexample, make_example, worst_element
from ovcheck.engine.findings.example_values import with_values
from ovcheck.engine.findings.session_cause import SessionSwitches
from ovcheck.engine.findings.severity import grade
from ovcheck.engine.mismatches import ELEMENT_KINDS
from ovcheck.engine.trial import Trial
from ovcheck.ir.node import Node
from ovcheck.judge.truth import Tolerance, exactly, largest_finite
from ovcheck.localize.jumps import Jump
from ovcheck.localize.own_inputs import Judged
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.plan.variant import Experiment, Variant
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.kinds import OPTIMIZER, Region, SessionKind
from ovcheck.results.remarks import Detail, Remark, joined
from ovcheck.results.report import Finding

# Of the largest error. A counterexample allows this much, as a mended provider may round earlier nodes anew.
_TOLERATED = 0.5


def finding_in_whole(
    cutter: SubgraphCutter, among: Sequence[Node], jump: Jump, judged: Judged, variant: Variant, trial: Trial
) -> tuple[Finding, Counterexample] | None:
    """The finding of the jump's nodes, which `judged` found wrong.

    None if a new session does not repeat it, or if the provider did not run the nodes itself.
    Its counterexample is all of `among`, with the right value of the nodes' result stated.
    """
    mismatch = judged.outcome.mismatches[-1]  # they come in rising order of concern
    lone_key = FindingKey("", mismatch.output, mismatch.kind, Region.NONE)
    key = lone_key._replace(output=judged.names[mismatch.output])
    right = judged.outcome.expected.truths[mismatch.output].take(0)
    if right.outline is not None:
        return None
    got = jump.got[key.output]
    error = largest_finite(got - right.value) if key.kind in ELEMENT_KINDS and got.dtype.kind == "f" else 0.0
    points = cutter.cut(among, jump.outputs)
    tolerance = Tolerance(atol=max(_TOLERATED * error, largest_finite(np.asarray(right.allowance()))))
    experiment = Experiment(points, tolerance=tolerance, expect={key.output: right.rounded()})
    truth = replace(exactly(right.value[None], right.dtype), undefined=right.undefined)
    expected = ExpectedBlock(experiment, points.first_block(), adjusted(experiment, {key.output: truth}, 1))
    calls = (trial.calls or trial.executor.isolated)._replace(fresh=True)
    outcome = trial.with_calls(calls).check(expected)
    if (key.output, key.kind) not in outcome.mismatch_keys or _left_to_cpu(jump.nodes, outcome.execution):
        return None
    of_optimizer = calls.settings.optimizer != "off" and trial.target.runtime.in_onnxruntime
    if of_optimizer:
        of_optimizer = SessionSwitches(trial, outcome, key).cured(calls.changed(optimizer="off"))
    call = make_counterexample(outcome, key, calls, trial.runner.timeout)
    graded = grade(judged.outcome, lone_key)
    finding = Finding(
        id=finding_id(variant, trial.target, key),
        kind=key.kind,
        cause=OPTIMIZER if of_optimizer else None,
        count=1,
        example=with_values(make_example(call, key.output, worst_element(outcome, key)), call),
        output=key.output,
        budget=str(reference.budget(judged.outcome.expected.block.subject)),
        message=joined(mismatch.message, Remark(Detail.ONLY_IN_WHOLE)),
        only_in=SessionKind.DEFAULT if calls.default else SessionKind.ANY,
        safe_optimizer="off" if of_optimizer else "",
        severity=graded.severity,
        convention=graded.convention.why if graded.convention else "",
        lowered_from=graded.lowered_from,
    )
    return with_blame(finding, call, trial, outcome, calls)


def _left_to_cpu(nodes: Sequence[Node], execution: Execution) -> bool:
    """Whether the CPU provider may have run one of the nodes, or what the optimizer made of them."""
    if all(is_taken for _, _, is_taken in execution.placement):
        return False
    taken = {name for name, _, is_taken in execution.placement if is_taken}
    return not taken.issuperset(node.proto.name for node in nodes)
