"""Works out the reference's value of every tensor in a model, and finds stand-ins where it has none."""

import contextlib
import copy
import math
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import onnx
from onnx import helper

from ovcheck import limits
from ovcheck.engine.scheduler import Progress
from ovcheck.engine.trial import Trial
from ovcheck.errors import InputError
from ovcheck.ir.build import INVALID_MODEL
from ovcheck.ir.graph import Graph, Subject, bodies, known_shape
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import numpy_type
from ovcheck.judge.truth import Truth, largest_finite, undefined_reasons
from ovcheck.numerics import Array, dtypes
from ovcheck.operators.operator import NoReference
from ovcheck.operators.validity import Invalid
from ovcheck.plan.model_inputs import ModelInputs, seeded_floats
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.reference.interpreter import Value, values_of
from ovcheck.reference.trace import NO_VALUE
from ovcheck.reference.validator import Validator
from ovcheck.reference.walk import Walk
from ovcheck.reference.widths import is_plain, overflows
from ovcheck.results.kinds import FindingKind
from ovcheck.results.remarks import Reason, Remark, quoted
from ovcheck.runtimes.client import Failure, Runner
from ovcheck.runtimes.worker.adapter import Refusal

Truths = dict[str, Truth]  # stacked, by the model's names


@dataclass
class ReferenceValues:
    """Fills `cutter` with values."""

    cutter: SubgraphCutter
    inputs: ModelInputs
    unjudged: dict[Node, Remark] = field(default_factory=dict)  # and why
    without_inputs: set[Node] = field(default_factory=set)  # unjudged, and with no inputs to run on
    reached: set[Node] = field(default_factory=set)  # all, unless Ctrl-C came first
    overflows: list[tuple[str, str, str, float]] = field(default_factory=list)  # node, op, dtype, magnitude
    _invented: set[str] = field(default_factory=set)  # and all that follows from them

    def walk(self, runners: Sequence[Runner], progress: Progress) -> Iterator[tuple[Node, Truths]]:
        """Yields each node that has a budget, with its truths, which are too large to keep.

        Raises InputError when the model cannot run on these inputs at all.
        """
        mistakes: list[InputError] = []
        walk = self.cutter.walk()
        for position, (node, operands) in enumerate(walk):
            progress(position / len(self.cutter.graph.nodes))
            has_real_inputs = self._invented.isdisjoint(self.cutter.wiring.operands[node])
            truths = {}
            try:
                truths = self._evaluate(node, operands, walk)
            except NoReference as reason:
                if isinstance(reason, Invalid):
                    if has_real_inputs and not self._runs_anyway(node, reason, runners):
                        mistakes += self._blamed(reason)
                    elif reason.too_large:
                        self.without_inputs.add(node)
                if not mistakes:
                    self._stand_in(node, str(reason), runners)
            if not has_real_inputs:
                self._invented.update(node.outputs)
            self.reached.add(node)
            operands.clear()  # they may be large, and the caller runs a provider next
            if truths and not mistakes:
                yield node, truths
        if mistakes:
            raise InputError.of(mistakes)

    def _runs_anyway(self, node: Node, invalid: Invalid, runners: Sequence[Runner]) -> bool:
        """ONNX Runtime's documentation lags behind it, so the runtime has the last word on its own nodes."""
        if invalid.too_large or not invalid.node.is_onnxruntimes:
            return False
        keys = {item.key for item in invalid.violations}
        at_fault = {name for position, name in enumerate(invalid.node.inputs) if position in keys}
        if self.inputs.seeded and not at_fault <= self.cutter.constants:
            return False  # what we made up may well hang a kernel
        block = self.cutter.cut([node], list(filter(None, node.outputs))).first_block()
        own = (runner for runner in runners if runner.target.runtime.is_fallback)
        return not any(Trial.on(runner).run(block).failure for runner in own)

    def _blamed(self, invalid: Invalid) -> list[InputError]:
        node = f"the model cannot run on these inputs: in the node '{invalid.node.proto.name}'"
        return [
            InputError(
                f"{node}, {item.message} "
                + (
                    f"If the inputs are right, export the model again. {self.inputs.needs()}"
                    if isinstance(item.key, str)
                    else self._advice
                )
            )
            for item in invalid.violations
        ]

    @property
    def _advice(self) -> str:
        seeded = self.inputs.seeded
        fix = "Give real inputs with --input" if seeded else "Check the inputs' sizes and values"
        return f"{fix}. {self.inputs.needs()}"

    def _evaluate(self, node: Node, operands: Mapping[str, Value], walk: Walk[Value]) -> Truths:
        """Stores the node's results, and returns their truths. Raises NoReference."""
        if walk.missing(node, operands):
            self.without_inputs.add(node)
            raise NoReference(NO_VALUE)
        results = Validator().step(node, operands)
        left_open = {name for name, (value, truth) in results.items() if _is_open(value, truth)}
        is_read = not left_open.isdisjoint(self.cutter.wiring.readers)
        if left_open and (left_open == results.keys() or is_read):
            reasons = undefined_reasons(truth for _, truth in results.values() if truth)
            raise NoReference(": ".join(["its result is undefined on these inputs", *reasons[:1]]))
        values = values_of(results)
        self.cutter.keep(node, values)
        # A tensor is read back from the store, so that each node starts afresh, as it does when run alone.
        walk.hand_on({name: value for name, value in values.items() if not value.is_tensor})
        truths = {name: truth for name, (_, truth) in results.items() if truth}
        for name, truth in truths.items():
            if truth.dtype in (dtypes.FLOAT16, dtypes.BFLOAT16) and overflows(truth, results[name][0]):
                self.overflows.append(
                    (node.proto.name, node.op, truth.dtype.name, largest_finite(truth.value))
                )
        if len(truths) == len(results) and all(is_plain(truths[name], results[name][0]) for name in truths):
            self.cutter.plain.update(truths)
        return truths

    def _stand_in(self, node: Node, reason: str, runners: Sequence[Runner]) -> None:
        """A provider's own results if one runs the node, or else seeded values."""
        self.unjudged[node] = quoted(reason)
        self.cutter.irregular.add(node)
        ports = [port for port in self._ports(node) if _may_be_numeric(port)]
        if node in self.without_inputs or not self._borrow(node, [port.name for port in ports], runners):
            self._invent(node, ports)

    def _ports(self, node: Node) -> list[onnx.ValueInfoProto]:
        """The node's outputs, as the model declares them or as ONNX infers them."""
        names = list(filter(None, node.outputs))
        unfed = node in self.without_inputs
        inferred = self._all_ports if unfed else _inferred(self.cutter.cut([node], names).subject)
        known = ChainMap(self.cutter.declared, inferred)
        return [known.get(name) or helper.make_empty_tensor_value_info(name) for name in names]

    @cached_property
    def _all_ports(self) -> dict[str, onnx.ValueInfoProto]:
        return _inferred(self.cutter.graph)

    def _borrow(self, node: Node, names: list[str], runners: Sequence[Runner]) -> bool:
        block = self.cutter.cut([node], names).first_block()
        fallback_first = sorted(runners, key=lambda runner: not runner.target.runtime.is_fallback)
        for runner in fallback_first if names else ():
            execution = Trial.on(runner).run(block)
            if (outputs := execution.outputs_at(0)) is not None:
                for name, tensor in zip(block.subject.outputs, outputs, strict=True):
                    self.cutter.values.put(name, tensor)
                self.unjudged[node] = Remark(Reason.FED_BY_PROVIDER, self.unjudged[node], runner.target.label)
                return True
            declined = execution.declined
            refusals = list(declined.details) if declined and declined.code is Refusal.CANNOT_LOAD else []
            for part in execution.slices:
                if isinstance(part.result, Failure) and part.result.kind == FindingKind.ERROR:
                    refusals.append(part.result.message)
            if refusals and runner.target.runtime.is_fallback:
                self._refuse(node, refusals[0])
        return False

    def _refuse(self, node: Node, message: str) -> None:
        """Neither the reference nor the runtime takes a plain operator's real inputs, so they are wrong."""
        names = list(filter(None, node.inputs))
        plain = names and node.schema and not bodies(node) and all(map(self.cutter.can_feed, names))
        if plain and self._invented.isdisjoint(names):
            layouts = (self.cutter.values.layouts[name] for name in names)
            operands = ", ".join(f"{dtype.name}{list(shape)}" for dtype, shape in layouts)
            raise InputError(
                f"the model cannot run on these inputs: its node '{node.proto.name}' ({node.op}) refuses "
                f"{operands} ({message}). {self._advice}"
            )

    def _invent(self, node: Node, ports: Sequence[onnx.ValueInfoProto]) -> None:
        """In the declared type and shape, and failing that in those of the node's first input."""
        values = self.cutter.values
        first = next((values.layouts[name] for name in node.inputs if self.cutter.can_feed(name)), None)
        for port in ports:
            dtype, shape = first or (None, None)
            dtype = numpy_type(code) if (code := port.type.tensor_type.elem_type) else dtype
            shape = declared if (declared := known_shape(port, self.inputs.sizes)) is not None else shape
            if dtype is None or shape is None or math.prod(shape) > limits.TENSOR_ELEMENTS:
                continue
            seeded = dtypes.is_float(dtype)
            position = self.cutter.wiring.position[node]
            tensor = seeded_floats(shape, dtype, 0, position) if seeded else np.zeros(shape, dtype)
            values.put(port.name, tensor)
        self._invented.update(node.outputs)
        if any(name in values and name in self.cutter.wiring.readers for name in node.outputs):
            why = Reason.FED_SEEDED if node in self.without_inputs else Reason.RUN_BY_NONE
            self.unjudged[node] = Remark(why, self.unjudged[node])

    def own_overflow(self) -> tuple[str, str, str] | None:
        """An output of the reference with NaN or infinity, and the node or input where that starts."""
        cutter = self.cutter

        def unfinite(names: Sequence[str]) -> str:
            real = (name for name in names if cutter.can_feed(name) and name not in self._invented)
            return next((name for name in real if not _is_finite(cutter.values[name])), "")

        if not (output := unfinite(cutter.graph.outputs)):
            return None
        name = output
        while name in cutter.wiring.maker and (
            earlier := unfinite(cutter.wiring.operands[cutter.wiring.maker[name]])
        ):
            name = earlier
        node = cutter.wiring.maker.get(name)
        return (output, node.proto.name, node.op) if node else (output, name, "")


def _inferred(subject: Subject) -> dict[str, onnx.ValueInfoProto]:
    assert isinstance(subject, Graph)
    with contextlib.suppress(*INVALID_MODEL):
        graph = onnx.shape_inference.infer_shapes(subject.model).graph
        return {port.name: copy.copy(port) for port in (*graph.value_info, *graph.output)}
    return {}


def _is_open(value: Value, truth: Truth | None) -> bool:
    if truth is None:  # from a subgraph, where even the shape and the dtype may be made up
        return bool(np.any(value.undefined))
    return truth.wholly_undefined


def _is_finite(tensor: Array) -> bool:
    return not dtypes.is_float(tensor.dtype) or bool(np.isfinite(tensor).all())


def _may_be_numeric(port: onnx.ValueInfoProto) -> bool:
    code = port.type.tensor_type.elem_type
    if code:
        return numpy_type(code) in dtypes.TYPES
    return port.type.WhichOneof("value") in (None, "tensor_type")
