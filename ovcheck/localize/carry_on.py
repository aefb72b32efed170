"""Judges a model in which a few sensitive nodes make so much of rounding that its outputs lie far off.

The reference carries on from the provider's own results of those nodes, and must then reach its outputs.
"""

from collections.abc import Collection, Mapping, Sequence

from ovcheck.engine.trial import Trial
from ovcheck.ir.node import Node
from ovcheck.ir.wiring import outputs_of
from ovcheck.localize.jumps import results_by_name
from ovcheck.localize.nearness import distance_between
from ovcheck.localize.own_inputs import judge_on_own_inputs
from ovcheck.numerics import Array
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.reference.interpreter import Interpreter
from ovcheck.reference.trace import StoppedAtNode


def is_right_when_carried_on(
    cutter: SubgraphCutter,
    nodes: Sequence[Node],
    sensitive: Collection[Node],
    trial: Trial,
    outputs: Mapping[str, Array],
    within: float,
) -> bool:
    """Whether each sensitive node is right on its own inputs, and all else is `within` that distance.

    `outputs` are those of the call that is judged. The run that gives the inner tensors must repeat them.
    """
    made = set(outputs_of(nodes))
    edges = [name for node in sensitive for name in (*cutter.wiring.operands[node], *node.outputs)]
    names = list(dict.fromkeys([*outputs, *(name for name in edges if name in made)]))
    if not all(map(cutter.can_feed, names)):
        return False
    got = results_by_name(trial.run(cutter.cut(nodes, names).first_block()), names)
    if got is None or any(distance_between(outputs[name], got[name]) > within for name in outputs):
        return False
    for node in sensitive:
        judged = judge_on_own_inputs(cutter, [node], got, strict=trial.strict)
        if judged is None or not judged.outcome.passes:
            return False
    given = {name: got[name] for name in outputs_of(list(sensitive))}
    right = {name: cutter.values[name] for name in names if name not in given}
    try:
        for _, results in cutter.results_after(Interpreter(), given, set(nodes).difference(sensitive)):
            right |= {name: value.data[0, ...] for name, value in results.items() if name in right}
    except StoppedAtNode:
        return False
    return all(distance_between(tensor, got[name]) <= within for name, tensor in right.items())
