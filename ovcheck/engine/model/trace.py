"""Works out the reference's value of every tensor in a model, and finds stand-ins where it has none."""

import contextlib
import copy
import math
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import onnx
from onnx import helper

from ovcheck import dtypes, limits
from ovcheck.case.model_inputs import ModelInputs, known_shape, seeded_floats
from ovcheck.case.probing import INVALID_MODEL
from ovcheck.dtypes import Array
from ovcheck.engine.check import Progress
from ovcheck.engine.execute import Executor
from ovcheck.engine.model.parts import Parts
from ovcheck.errors import InputError
from ovcheck.judge.truth import Truth
from ovcheck.operators.node import Graph, Node, Subject, numpy_type
from ovcheck.operators.record import NoReference
from ovcheck.operators.walk import Value, Walk, bodies
from ovcheck.providers.client import Failure, Runner

_REFUSED = "the runtime cannot load it"


@dataclass
class Trace:
    """Fills `parts` with values."""

    parts: Parts
    inputs: ModelInputs
    unjudged: dict[Node, str] = field(default_factory=dict)  # and why
    stranded: set[Node] = field(default_factory=set)  # unjudged, and with no inputs to run on
    reached: set[Node] = field(default_factory=set)  # all, unless Ctrl-C came first
    _containers: dict[str, Value] = field(default_factory=dict)
    _invented: set[str] = field(default_factory=set)  # and all that follows from them

    def run(self, runners: Sequence[Runner], progress: Progress) -> None:
        """Raises InputError when the model cannot run on these inputs at all."""
        parts = self.parts
        for name, tensor in {**parts.graph.weights, **parts.inputs}.items():
            parts.values.hold(name, tensor)
        parts.constants |= parts.graph.weights.keys() - parts.inputs.keys()
        for position, node in enumerate(parts.graph.nodes):
            progress(position / len(parts.graph.nodes))
            operands = parts.operands[node]
            try:
                self._evaluate(node)
            except NoReference as reason:
                self._stand_in(node, str(reason), runners)
            if node not in self.unjudged and parts.constants.issuperset(operands):
                parts.constants.update(node.outputs)
            if not self._invented.isdisjoint(operands):
                self._invented.update(node.outputs)
            for name in operands:
                if parts.readers[name][-1] is node:
                    self._containers.pop(name, None)
            self.reached.add(node)

    def _evaluate(self, node: Node) -> None:
        values, scope = self.parts.values, {}
        for name in self.parts.operands[node]:
            if name not in values and name not in self._containers:
                self.stranded.add(node)
                raise NoReference("there is no value for one of its inputs")
            scope[name] = Value(values[name][None]) if name in values else self._containers[name]
        results = Walk().step(node, scope)
        left_open = {name for name, (value, truth) in results.items() if _is_open(value, truth)}
        if left_open and (left_open == results.keys() or not left_open.isdisjoint(self.parts.readers)):
            raise NoReference("the spec leaves its result undefined on these inputs")
        for name, (value, _) in results.items():
            if value.is_tensor:
                values.put(name, value.data[0, ...])
            else:
                self._containers[name] = value

    def _stand_in(self, node: Node, reason: str, runners: Sequence[Runner]) -> None:
        """A provider's own results if one runs the node, or else seeded values."""
        self.unjudged[node] = reason
        self.parts.irregular.add(node)
        ports = [port for port in self._ports(node) if _may_be_numeric(port)]
        if node in self.stranded or not self._borrow(node, [port.name for port in ports], runners):
            self._invent(node, ports)

    def _ports(self, node: Node) -> list[onnx.ValueInfoProto]:
        """The node's outputs, as the model declares them or as ONNX infers them."""
        names = list(filter(None, node.outputs))
        inferred = (
            self._all_ports if node in self.stranded else _inferred(self.parts.cut([node], names).subject)
        )
        known = ChainMap(self.parts.declared, inferred)
        return [known.get(name) or helper.make_empty_tensor_value_info(name) for name in names]

    @cached_property
    def _all_ports(self) -> dict[str, onnx.ValueInfoProto]:
        return _inferred(self.parts.graph)

    def _borrow(self, node: Node, names: list[str], runners: Sequence[Runner]) -> bool:
        block = self.parts.cut([node], names).first_block()
        for runner in sorted(runners, key=lambda runner: runner.target.provider != "cpu") if names else ():
            execution = Executor(runner).execute(block)
            if (outputs := execution.outputs_at(0)) is not None:
                for name, tensor in zip(block.subject.outputs, outputs, strict=True):
                    self.parts.values.put(name, tensor)
                self.unjudged[node] += f"; later nodes are fed what {runner.target.label} gives"
                return True
            refusals = [execution.declined] if execution.declined.startswith(_REFUSED) else []
            for piece in execution.pieces:
                if isinstance(piece.result, Failure) and piece.result.kind == "error":
                    refusals.append(piece.result.message)
            if refusals and runner.target.provider == "cpu":
                self._refuse(node, refusals[0])
        return False

    def _refuse(self, node: Node, message: str) -> None:
        """Neither the reference nor the runtime takes a plain operator's real inputs, so they are wrong."""
        names = list(filter(None, node.inputs))
        plain = names and node.schema and not bodies(node) and all(map(self.parts.can_feed, names))
        if plain and self._invented.isdisjoint(names):
            layouts = (self.parts.values.layouts[name] for name in names)
            operands = ", ".join(f"{dtype.name}{list(shape)}" for dtype, shape in layouts)
            fix = (
                "Give real inputs with --input"
                if self.inputs.seeded
                else "Check the inputs' sizes and values"
            )
            raise InputError(
                f"the model cannot run on these inputs: its node '{node.proto.name}' ({node.op}) refuses "
                f"{operands} ({message}). {fix}. {self.inputs.needs()}"
            )

    def _invent(self, node: Node, ports: Sequence[onnx.ValueInfoProto]) -> None:
        """In the declared type and shape, and failing that in those of the node's first input."""
        values = self.parts.values
        first = next((values.layouts[name] for name in node.inputs if self.parts.can_feed(name)), None)
        for port in ports:
            dtype, shape = first or (None, None)
            dtype = numpy_type(code) if (code := port.type.tensor_type.elem_type) else dtype
            shape = declared if (declared := known_shape(port, self.inputs.sizes)) is not None else shape
            if dtype is None or shape is None or math.prod(shape) > limits.TENSOR_ELEMENTS:
                continue
            seeded = dtypes.is_float(dtype)
            position = self.parts.position[node]
            values.put(
                port.name, seeded_floats(shape, dtype, 0, position) if seeded else np.zeros(shape, dtype)
            )
        self._invented.update(node.outputs)
        if any(name in values and name in self.parts.readers for name in node.outputs):
            why = "" if node in self.stranded else "no provider runs it, so "
            self.unjudged[node] += f"; {why}later nodes are fed seeded values"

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


def _inferred(subject: Subject) -> dict[str, onnx.ValueInfoProto]:
    assert isinstance(subject, Graph)
    with contextlib.suppress(*INVALID_MODEL):
        graph = onnx.shape_inference.infer_shapes(subject.model).graph
        return {port.name: copy.copy(port) for port in (*graph.value_info, *graph.output)}
    return {}


def _is_open(value: Value, truth: Truth | None) -> bool:
    if truth is None:  # from a subgraph, where even the shape and the dtype may be made up
        return bool(np.any(value.undefined))
    return bool(truth.value.size and np.all(truth.undefined))


def _is_finite(tensor: Array) -> bool:
    return not dtypes.is_float(tensor.dtype) or bool(np.isfinite(tensor).all())


def _may_be_numeric(port: onnx.ValueInfoProto) -> bool:
    code = port.type.tensor_type.elem_type
    if code:
        return numpy_type(code) in dtypes.BY_NAME.values()
    return port.type.WhichOneof("value") in (None, "tensor_type")
