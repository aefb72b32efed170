"""Whether enough of a model was judged to call it right."""

from collections.abc import Callable, Collection

from ovcheck.ir.graph import reads
from ovcheck.ir.node import Node
from ovcheck.operators.operator import EXACT
from ovcheck.operators.registry import operator
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.results.remarks import Reason, Remark

# A pass must rest on the main part of a model. More would deny a verdict to many with custom nodes.
_MAIN_SHARE = 0.5
_FEWEST_BYTES = 4096  # a model that stores less has only attributes and settings, and no real weights


def _moves_data(node: Node) -> bool:
    """Whether the node only passes values on or rearranges them, and computes nothing."""
    record = operator(node.op)
    return record.in_graphs.keeps_values or (record.evaluation.borrowed and record.budget == EXACT)


def shortfall(
    cutter: SubgraphCutter, nodes: Collection[Node], judged: Collection[Node], least: float | None
) -> Remark | None:
    """Why too few of the nodes were judged, or None if enough were.

    `least` is the user's share of all nodes. Without it, the main share must be judged by each of three
    counts: all nodes, those that compute, and the bytes of their weights.
    """

    def share(weigh: Callable[[Node], int], fewest: int = 1) -> float:
        """The judged share of the nodes' weight, or 1 if that is under `fewest` in all."""
        total = sum(map(weigh, nodes))
        return sum(map(weigh, judged)) / total if total >= fewest else 1.0

    def stored_bytes(node: Node) -> int:
        weights = (cutter.graph.weights.get(name) for name in reads(node))
        return int(node.proto.ByteSize()) + sum(item.nbytes for item in weights if item is not None)

    share_of_all = share(lambda node: 1)
    if least is not None:
        return Remark(Reason.LOW_COVERAGE, share_of_all, least) if share_of_all < least else None
    computing = share(lambda node: not _moves_data(node))
    enough = min(share_of_all, computing, share(stored_bytes, _FEWEST_BYTES)) >= _MAIN_SHARE
    return None if enough else Remark(Reason.MAIN_NODES_UNJUDGED, share_of_all)
