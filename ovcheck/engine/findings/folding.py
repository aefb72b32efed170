"""Tells whether a rewriter has only passed on a fault of the runtime with which it folds constants."""

from collections.abc import Mapping

from msgspec import structs

from ovcheck.engine.counts import FindingKey
from ovcheck.engine.execute import Execution
from ovcheck.engine.expected import expected_blocks
from ovcheck.engine.findings.blame import fail_alike
from ovcheck.engine.judge_block import JudgedBlock
from ovcheck.engine.trial import Trial
from ovcheck.ir.graph import Graph
from ovcheck.numerics import Array
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.plan.variant import Experiment
from ovcheck.reference.interpreter import Interpreter
from ovcheck.reference.trace import StoppedAtNode
from ovcheck.results.remarks import Detail, Remark, joined
from ovcheck.results.report import Finding
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Runner
from ovcheck.runtimes.registry import runtime
from ovcheck.runtimes.target import Target
from ovcheck.runtimes.worker.adapter import Absent, Broken


class _Unsettled(Exception):
    """The runtime gives no result for what the tool may have folded."""


def with_folding_blame(finding: Finding, key: FindingKey, trial: Trial, seen: JudgedBlock) -> Finding:
    """The finding, blamed on that runtime if it has the same fault with no tool."""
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
            has_it = _has_the_fault(Trial.on(runner, Calls(), strict=trial.strict), key, seen)
        except (Absent, Broken):
            continue
        except (_Unsettled, StoppedAtNode):
            break
        finally:
            runner.stop()
        return structs.replace(finding, blamed=name) if has_it else finding
    return structs.replace(finding, message=joined(finding.message, Remark(Detail.BLAME_UNSETTLED)))


def _has_the_fault(folding: Trial, key: FindingKey, seen: JudgedBlock) -> bool:
    """Whether the whole model, or else its constant part, shows that. Raises _Unsettled or StoppedAtNode.

    The whole model comes first, as a tool also folds what it knows from shapes.
    """
    whole = folding.check(seen.expected)
    if fail_alike(seen, whole, key):
        return True
    if whole.passes:
        return False
    cutter = _traced(seen)
    outputs = [key.output] if key.output else cutter.graph.outputs
    nodes = [node for node in cutter.wiring.upstream(outputs) if cutter.constants.issuperset(node.outputs)]
    if all(node.op == "Constant" for node in nodes) or not cutter.results(nodes):
        if whole.execution.outputs_at(0) is None:
            raise _Unsettled
        return False
    points = cutter.cut(nodes)
    (expected,) = expected_blocks(Experiment(points), points.first_block())
    part = folding.check(expected)
    if not key.output and fail_alike(seen, part, key):
        return True
    results = part.execution.outputs_at(0)
    if results is None:
        raise _Unsettled
    folded = dict(zip(expected.block.output_names, results, strict=True))
    return fail_alike(seen, folding.judge(seen.expected, _carried_on(cutter, folded)), key)


def _traced(seen: JudgedBlock) -> SubgraphCutter:
    """Every tensor of the call, by the reference. Raises _Unsettled for a lone node, which has no parts."""
    block = seen.expected.block
    if not isinstance(block.subject, Graph):
        raise _Unsettled
    cutter = SubgraphCutter(block.subject, block.tensors, constants=set(block.constants))
    for node, results in cutter.evaluate(Interpreter()):
        cutter.keep(node, results)
    return cutter


def _carried_on(cutter: SubgraphCutter, folded: Mapping[str, Array]) -> Execution:
    """The model's outputs, if the reference goes on from the runtime's values of the constants."""
    stacks = {name: cutter.values[name][None] for name in cutter.graph.outputs}
    stacks |= {name: tensor[None] for name, tensor in folded.items()}
    for _, results in cutter.results_after(Interpreter(), folded):
        stacks |= {name: value.data for name, value in results.items()}
    return Execution.of([stacks[name] for name in cutter.graph.outputs])
