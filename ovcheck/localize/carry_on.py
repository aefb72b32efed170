"""Judges a model in which a few sensitive nodes make so much of rounding that its outputs lie far off.

The reference carries on from the provider's own results of those nodes, and must then reach its outputs.
"""

import contextlib
import copy
from collections.abc import Collection, Mapping, Sequence

from ovcheck.engine.trial import Trial
from ovcheck.ir.node import Node
from ovcheck.ir.wiring import outputs_of
from ovcheck.localize.jumps import results_by_name
from ovcheck.localize.nearness import distance_between, furthest
from ovcheck.localize.own_inputs import judge_on_own_inputs
from ovcheck.localize.subgraph_check import SubgraphCheck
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
    """Whether each sensitive node is right on its own inputs, and all else right and `within` that distance.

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
    judged_tensors = {name: tensor for name, tensor in {**got, **outputs}.items() if name not in given}
    rest = [node for node in nodes if node not in sensitive]
    carried = copy.copy(cutter)
    carried.constants = set(cutter.constants)
    with contextlib.closing(cutter.values.overlay()) as carried.values:
        for name, tensor in given.items():
            carried.values.hold(name, tensor)
        try:
            for node, results in cutter.results_after(Interpreter(), given, set(rest)):
                carried.keep(node, results)
        except StoppedAtNode:
            return False
        if furthest(carried, judged_tensors) > within:
            return False
        if not judged_tensors:
            return True
        # A distance does not show a wrong element that lies beside far larger ones.
        return not SubgraphCheck(carried.cut(rest, list(judged_tensors)), trial.strict).wrong(judged_tensors)
