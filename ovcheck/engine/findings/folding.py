"""Tells whether a rewriter has only passed on a fault of the runtime with which it folds constants."""

from msgspec import structs

from ovcheck.engine.counts import FindingKey
from ovcheck.engine.findings.blame import fail_alike
from ovcheck.engine.judge_block import JudgedBlock
from ovcheck.engine.trial import Trial
from ovcheck.results.report import Finding
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Runner
from ovcheck.runtimes.registry import runtime
from ovcheck.runtimes.target import Target
from ovcheck.runtimes.worker.adapter import Absent, Broken


def with_folding_blame(finding: Finding, key: FindingKey, trial: Trial, seen: JudgedBlock) -> Finding:
    """The finding, blamed on that runtime if it gets the model wrong in the same way with no tool."""
    target = trial.target
    rewriter = target.runtime.rewriter
    if rewriter is None or rewriter.folding_pass not in finding.passes:
        return finding
    if (key.output, key.kind) not in seen.mismatch_keys:
        return finding
    for name in rewriter.folds_with:
        folding = Target(runtime(name), target.env, target.python, scratch=target.scratch)
        runner = Runner(folding, trial.runner.timeout)
        try:
            runner.start()
            alone = Trial.on(runner, Calls(), strict=trial.strict).check(seen.expected)
        except (Absent, Broken):
            continue
        finally:
            runner.stop()
        return structs.replace(finding, blamed=name) if fail_alike(seen, alone, key) else finding
    return finding
