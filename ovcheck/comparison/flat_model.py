"""A compared model with the taken branch in the place of each If, so that inner nodes are like any others."""

from collections.abc import Mapping
from dataclasses import replace

import onnx

from ovcheck.ir.graph import Graph, bodies, reads
from ovcheck.ir.scopes import Body, NamedModel
from ovcheck.numerics import Array
from ovcheck.plan.branches import MissedBody, bodies_missed
from ovcheck.plan.unfolding import unfolded


class FlatModel(NamedModel):
    """Gives a model's flat form for each set of inputs, and remembers which branches those took."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.taken: set[Body] = set()

    def on(self, inputs: Mapping[str, Array], excerpt: Graph | None = None) -> Graph:
        """The flat form of the model, or of an `excerpt` of its bodies. It is right only for these inputs."""
        if not self.has_bodies:
            return self.graph
        unfolding = unfolded(excerpt or self.graph, inputs, at_any_cost=True)
        if excerpt is None:
            self.taken.update(unfolding.taken)
        # Two models' nodes are matched only by the names that their files give them.
        written = onnx.ModelProto()
        written.graph.node.extend(
            onnx.NodeProto(name=name) for name in (*self.graph.given_names, *self.in_file)
        )
        return replace(unfolding.graph, written=written)

    def untaken(self) -> list[MissedBody]:
        """The branches that no set of inputs took, of the Ifs that some set reached."""
        known = {body.node for body in self.taken}
        return [missed for missed in bodies_missed(self.graph, self.taken) if missed.body.node in known]

    @property
    def read_inside(self) -> set[str]:
        """The model's tensors that some body reads, whether or not it runs."""
        holders = [node for node in self.graph.nodes if bodies(node)]
        return {name for node in holders for name in reads(node) if name not in node.inputs}
