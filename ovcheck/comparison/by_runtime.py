"""Takes the CPU provider's results for the nodes that break the spec, and that it runs all the same."""

import threading
from collections.abc import Collection
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np
from onnx import helper

from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node, model_of
from ovcheck.judge.truth import Truth, exactly
from ovcheck.numerics.stacks import Stacks
from ovcheck.operators.validity import Invalid
from ovcheck.reference.breaches import rests_on_seeded_values

if TYPE_CHECKING:
    from ovcheck.runtimes.client import Runner

_ADMITTED: "WeakKeyDictionary[Node, ByRuntime]" = WeakKeyDictionary()


class ByRuntime:
    """The CPU provider of one comparison. Its process starts only when the reference refuses a node."""

    def __init__(self, seeded: Collection[str]) -> None:
        """`seeded` names the inputs whose values are made up."""
        self.nodes: dict[Node, str] = {}  # those that it runs, with what is wrong in each
        self._seeded = seeded
        self._runner: Runner | None = None
        self._lock = threading.Lock()  # nodes are evaluated on several threads, and a runner serves one

    def admit(self, graph: Graph, invalid: Invalid, tensors: Stacks) -> bool:
        """Whether the provider runs the refused node. If so, `truths_by_runtime` gives its results."""
        if invalid.too_large or rests_on_seeded_values(invalid, graph, self._seeded):
            return False
        if self.results(invalid.node, tensors) is None:
            return False
        self.nodes[invalid.node] = str(invalid)
        _ADMITTED[invalid.node] = self
        return True

    def results(self, node: Node, tensors: Stacks) -> dict[str, Truth] | None:
        """The provider's results for the node, on one point. None if it refuses the node."""
        # Most comparisons need no runtime, and start sooner without these.
        from ovcheck.engine.settings import DEFAULT_TIMEOUT
        from ovcheck.engine.trial import Trial
        from ovcheck.plan.points import single_block
        from ovcheck.runtimes.client import Runner
        from ovcheck.runtimes.registry import runtime
        from ovcheck.runtimes.target import Target

        inputs = {name: tensors[name][0, ...] for name in node.inputs if name}
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.outputs if name]
        model = model_of(helper.make_graph([node.proto], "part", [], outputs), node.opsets)
        block = single_block(Graph(model), inputs, constants=frozenset())
        with self._lock:
            self._runner = self._runner or Runner(Target(runtime("cpu")), DEFAULT_TIMEOUT)
            results = Trial.on(self._runner).run(block).outputs_at(0)
        if results is None:
            return None
        return {
            port.name: exactly(np.asarray(result)[None])
            for port, result in zip(outputs, results, strict=True)
        }

    def close(self) -> None:
        """Ends the provider's process. A later call starts another."""
        if self._runner:
            self._runner.stop()
        self._runner = None


def truths_by_runtime(invalid: Invalid, tensors: Stacks) -> dict[str, Truth]:
    """The provider's results for a node that was admitted. Raises `invalid` for any other node."""
    provider = _ADMITTED.get(invalid.node)
    results = provider.results(invalid.node, tensors) if provider else None
    if results is None:
        raise invalid
    return results
