"""Works out the reference's value of every tensor in a model, and finds stand-ins where it has none."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ovcheck import dtypes, limits
from ovcheck.case.model_inputs import ModelInputs, known_shape, seeded_floats
from ovcheck.dtypes import Array
from ovcheck.engine.execute import Executor
from ovcheck.engine.model.parts import Parts
from ovcheck.errors import InputError
from ovcheck.operators.node import Node, numpy_type
from ovcheck.operators.record import NoReference
from ovcheck.operators.walk import Value, Walk
from ovcheck.providers.client import Failure, Runner

_REFUSED = "the runtime cannot load it"


@dataclass
class Trace:
    """Fills `parts` with values."""

    parts: Parts
    inputs: ModelInputs
    runners: Sequence[Runner]
    unjudged: dict[Node, str] = field(default_factory=dict)  # and why
    stranded: set[Node] = field(default_factory=set)  # unjudged, and with no inputs to run on
    _containers: dict[str, Value] = field(default_factory=dict)
    _invented: set[str] = field(default_factory=set)  # and all that follows from them

    def run(self) -> None:
        """Raises InputError when the model cannot run on these inputs at all."""
        parts = self.parts
        for name, tensor in {**parts.graph.weights, **parts.inputs}.items():
            parts.values.hold(name, tensor)
        parts.constants |= parts.graph.weights.keys() - parts.inputs.keys()
        for node in parts.graph.nodes:
            operands = parts.operands[node]
            try:
                self._evaluate(node)
            except NoReference as reason:
                self._stand_in(node, str(reason))
            if node not in self.unjudged and parts.constants.issuperset(operands):
                parts.constants.update(node.outputs)
            if not self._invented.isdisjoint(operands):
                self._invented.update(node.outputs)
            for name in operands:
                if parts.readers[name][-1] is node:
                    self._containers.pop(name, None)

    def _evaluate(self, node: Node) -> None:
        values, scope = self.parts.values, {}
        for name in self.parts.operands[node]:
            if name not in values and name not in self._containers:
                self.stranded.add(node)
                raise NoReference("there is no value for one of its inputs")
            scope[name] = Value(values[name][None]) if name in values else self._containers[name]
        results = Walk().step(node, scope)
        if any(truth and np.ndim(truth.undefined) == 0 and truth.undefined for _, truth in results.values()):
            raise NoReference("the spec leaves its result undefined on these inputs")
        for name, (value, _) in results.items():
            if value.is_tensor:
                values.put(name, value.data[0, ...])
            else:
                self._containers[name] = value

    def _stand_in(self, node: Node, reason: str) -> None:
        """A provider's own results if one runs the node, or else seeded values."""
        self.unjudged[node] = reason
        if node in self.stranded or not self._borrow(node):
            self._invent(node)

    def _borrow(self, node: Node) -> bool:
        points, names = self.parts.alone(node)
        for runner in sorted(self.runners, key=lambda runner: runner.target.provider != "cpu"):
            execution = Executor(runner).execute(points.first_block())
            if (outputs := execution.outputs_at(0)) is not None:
                for name, tensor in zip(names, outputs, strict=True):
                    self.parts.values.put(name, tensor)
                self.unjudged[node] += f"; later nodes are fed what {runner.target.label} gives"
                return True
            refusals = [execution.declined] if execution.declined.startswith(_REFUSED) else []
            for piece in execution.pieces:
                if isinstance(piece.result, Failure) and piece.result.kind == "error":
                    refusals.append(piece.result.message)
            if refusals and runner.target.provider == "cpu" and isinstance(points.subject, Node):
                self._refuse(node, refusals[0])
        return False

    def _refuse(self, node: Node, message: str) -> None:
        """Neither the reference nor the runtime takes the node's inputs, so they are wrong."""
        if self._invented.isdisjoint(node.inputs):
            layouts = (self.parts.values.layouts[name] for name in node.inputs if name)
            operands = ", ".join(f"{dtype.name}{list(shape)}" for dtype, shape in layouts)
            source = (
                "Give real inputs with --input"
                if self.inputs.seeded
                else "Check the inputs' sizes and values"
            )
            raise InputError(
                f"the model cannot run on these inputs: its node '{node.proto.name}' ({node.op}) refuses "
                f"{operands} ({message}). {source}. {self.inputs.needs()}"
            )

    def _invent(self, node: Node) -> None:
        """In the declared type and shape, and failing that in those of the node's first input."""
        values, graph = self.parts.values, self.parts.graph.model.graph
        first = next((values.layouts[name] for name in node.inputs if self.parts.can_feed(name)), None)
        ports = {port.name: port for port in (*graph.value_info, *graph.output) if port.name in node.outputs}
        for name in filter(None, node.outputs):
            dtype, shape = first or (None, None)
            if port := ports.get(name):
                code = port.type.tensor_type.elem_type
                dtype = numpy_type(code) if code else None if port.type.WhichOneof("value") else dtype
                shape = declared if (declared := known_shape(port, self.inputs.sizes)) is not None else shape
            if dtype is None or shape is None or np.prod(shape, dtype=float) > limits.TENSOR_ELEMENTS:
                continue
            if dtypes.is_float(dtype):
                values.put(name, seeded_floats(shape, dtype, 0, self.parts.position[node]))
            elif dtype in dtypes.BY_NAME.values():
                values.put(name, np.zeros(shape, dtype))
        self._invented.update(node.outputs)
        if any(name in values and name in self.parts.readers for name in node.outputs):
            self.unjudged[node] += "; no provider runs it, so later nodes are fed seeded values"

    def blame_on_the_model(self) -> str:
        """Where a NaN or an infinity in the reference's own outputs comes from."""
        parts = self.parts

        def unfinite(names: Sequence[str]) -> str:
            real = (name for name in names if parts.can_feed(name) and name not in self._invented)
            return next((name for name in real if not _is_finite(parts.values[name])), "")

        if not (output := unfinite(parts.graph.outputs)):
            return ""
        name = output
        while name in parts.maker and (earlier := unfinite(parts.operands[parts.maker[name]])):
            name = earlier
        node = parts.maker.get(name)
        source = f"the node {node.proto.name} ({node.op})" if node else f"the tensor {name}"
        return (
            f"The reference itself has NaN or infinity in {output}, starting at {source}: "
            "that comes from the model and its inputs, not from a provider."
        )


def _is_finite(tensor: Array) -> bool:
    return not dtypes.is_float(tensor.dtype) or bool(np.isfinite(tensor).all())
