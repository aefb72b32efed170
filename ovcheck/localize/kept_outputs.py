"""Adds to a model's report the outputs that change after the call that returned them."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from ovcheck.engine.findings.changed_outputs import changed_outputs
from ovcheck.engine.scheduler import CheckResult
from ovcheck.engine.trial import Trial
from ovcheck.plan.model_inputs import ModelInputs
from ovcheck.plan.points import single_block
from ovcheck.plan.variant import Variant
from ovcheck.results.kinds import Status
from ovcheck.runtimes.pool import Pool


def with_changed_outputs(result: CheckResult, inputs: ModelInputs, pool: Pool) -> CheckResult:
    """The result with those findings. Only a target whose outputs were seen to share memory runs again."""
    suspects = pool.sharing_memory()
    if not suspects or not result.report.complete:
        return result
    block = single_block(inputs.graph, inputs.tensors, constants=frozenset())
    runs = list(result.report.runs)
    calls = dict(result.counterexamples)
    with pool.runner_set() as runners, np.errstate(all="ignore"):
        for runner in runners:
            if runner.target not in suspects:
                continue
            position = [run.target for run in runs].index(runner.target.label)  # of the model's own run
            run = runs[position]
            findings = {finding.id: finding for finding in run.findings}
            variant = Variant(run.case, run.op, run.opset, run.dtype)
            for finding, call in changed_outputs(variant, Trial.on(runner), block):
                findings[finding.id] = structs.replace(finding, affects=[finding.output])
                calls[finding.id] = call
                runs[position] = structs.replace(run, status=Status.DIVERGED, findings=[*findings.values()])
    return replace(result, report=structs.replace(result.report, runs=runs), counterexamples=calls)
