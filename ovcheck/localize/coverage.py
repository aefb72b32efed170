"""Whether enough of a model was judged to call it right."""

from collections.abc import Callable, Collection

from ovcheck.ir.node import Node
from ovcheck.localize.reference_values import ReferenceValues
from ovcheck.operators.operator import EXACT
from ovcheck.operators.registry import operator
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.results.remarks import Reason, Remark

_MAIN_SHARE = 0.5
_FEWEST_BYTES = 4096  # less than this is settings, and no weights


def _moves_data(node: Node) -> bool:
    record = operator(node.op)
    return record.in_graphs.keeps_values or (record.evaluation.borrowed and record.budget == EXACT)


def counted_nodes(values: ReferenceValues) -> list[Node]:
    """Without those that only pass values on as text or maps, such as ZipMap: they have nothing to judge."""
    cutter = values.cutter
    passing = (node for node in cutter.nodes if node in values.reached and node not in values.without_inputs)
    idle = {node for node in passing if _moves_data(node) and _gives_no_numbers(node, values)}
    return [node for node in cutter.nodes if node not in idle]


def _gives_no_numbers(node: Node, values: ReferenceValues) -> bool:
    layouts = [values.cutter.values.layouts.get(name) for name in node.outputs]
    return node.op == "ai.onnx.ml.ZipMap" or all(item and item[0].kind in "OU" for item in layouts)


def shortfall(
    cutter: SubgraphCutter, nodes: Collection[Node], judged: Collection[Node], least: float | None
) -> Remark | None:
    """Without `least`, half the nodes must be judged: of all, of those that compute, and by weights."""

    def share(weigh: Callable[[Node], int], fewest: int = 1) -> float:
        total = sum(map(weigh, nodes))
        return sum(map(weigh, judged)) / total if total >= fewest else 1.0

    def stored_bytes(node: Node) -> int:
        weights = (cutter.graph.weights.get(name) for name in cutter.wiring.operands[node])
        return int(node.proto.ByteSize()) + sum(item.nbytes for item in weights if item is not None)

    every = share(lambda node: 1)
    if least is not None:
        return Remark(Reason.LOW_COVERAGE, every, least) if every < least else None
    computing = share(lambda node: not _moves_data(node))
    enough = min(every, computing, share(stored_bytes, _FEWEST_BYTES)) >= _MAIN_SHARE
    return None if enough else Remark(Reason.MAIN_NODES_UNJUDGED, every)
