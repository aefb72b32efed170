"""Runs subgraphs as the branch of an If. Runtimes optimize and share out a body apart from the main graph."""

import copy
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import onnx
from onnx import helper

from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node
from ovcheck.ir.scopes import rename_tensors
from ovcheck.numerics.sources import fixed
from ovcheck.plan.points import Points
from ovcheck.plan.subgraphs import Part, SubgraphCutter

_CONDITION = "ovcheck.condition"


@dataclass
class BranchCutter(SubgraphCutter):
    """Puts each subgraph that it cuts into both branches of an If. Its inputs and weights stay outside."""

    @cached_property
    def whole(self) -> Points:
        sources = {name: fixed(tensor) for name, tensor in self.inputs.items()}
        return _in_branches(Part(self.graph, sources, cutter=self))

    def cut(
        self, nodes: Collection[Node], outputs: list[str] | None = None, *, must_load: bool = False
    ) -> Points:
        points = super().cut(nodes, outputs, must_load=must_load)
        return points if points is self.whole or not points.subject.outputs else _in_branches(points)


def _in_branches(points: Points) -> Points:
    assert isinstance(points.subject, Graph)
    model = copy.copy(points.subject.model)
    graph = model.graph
    names = points.subject.outputs
    branch = helper.make_graph(graph.node, "branch", [], graph.output)
    rename_tensors(branch, {name: f"{name}.inside" for name in names})
    del graph.node[:]
    del graph.value_info[:]
    graph.node.append(
        helper.make_node("If", [_CONDITION], names, "If", then_branch=branch, else_branch=branch)
    )
    graph.input.append(helper.make_tensor_value_info(_CONDITION, onnx.TensorProto.BOOL, []))
    subject = replace(points.subject, model=model, written=None, path=None)
    return replace(points, subject=subject, sources={**points.sources, _CONDITION: fixed(np.array(True))})
