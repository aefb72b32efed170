"""Tells whether a fault of a mixed session lies in the nodes that the CPU provider ran."""

from ovcheck.engine.execute import Execution
from ovcheck.engine.expected import expected_blocks
from ovcheck.engine.findings.session_cause import wrong_outputs
from ovcheck.engine.placement import Placement
from ovcheck.engine.trial import Trial
from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node
from ovcheck.plan.points import Block
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.plan.variant import Experiment
from ovcheck.reference.interpreter import Interpreter
from ovcheck.reference.trace import StoppedAtNode
from ovcheck.results.kinds import Severity


def has_cpu_nodes(execution: Execution) -> bool:
    return not all(taken for *_, taken in execution.placement)


def lies_in_cpu_nodes(trial: Trial, block: Block, execution: Execution, severity: Severity) -> bool:
    """Whether the CPU provider fails on its nodes alone, and the provider does not fail on its own.

    Each gets the reference's values as inputs. `severity` is that of the fault.
    """
    if not isinstance(block.subject, Graph) or not has_cpu_nodes(execution):
        return False
    fed = {name: tensor for name, tensor in block.tensors.items() if name not in block.constants}
    cutter = SubgraphCutter(Graph(block.model(), folder=block.folder), fed)
    try:
        for node, results in cutter.evaluate(Interpreter()):
            cutter.keep(node, results)
    except StoppedAtNode:
        return False
    calls = execution.calls._replace(fresh=True, earlier=None)

    def fails(on: Trial, nodes: list[Node]) -> bool:
        if not cutter.results(nodes):
            return False
        points = cutter.cut(nodes)
        (expected,) = expected_blocks(Experiment(points), points.first_block())
        return bool(wrong_outputs(on.with_calls(calls).check(expected), severity))

    left = [node for node in cutter.nodes if _ran_on_cpu(node, execution.placement)]
    taken = [node for node in cutter.nodes if node not in left]
    cpu = Trial.on(trial.runner.cpu_runner(), strict=trial.strict)
    return fails(cpu, left) and not fails(trial, taken)


def _ran_on_cpu(node: Node, placement: Placement) -> bool:
    """Whether it surely did. A model as written may leave its nodes unnamed, and then the operator tells."""
    by_name = [taken for name, _, taken in placement if name == node.proto.name]
    by_operator = [taken for _, op, taken in placement if op == node.proto.op_type]
    return set(by_name or by_operator) == {False}
