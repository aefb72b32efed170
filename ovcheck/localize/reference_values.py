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
from ovcheck.engine.execute import Execution
from ovcheck.engine.scheduler import Progress
from ovcheck.engine.trial import Trial
from ovcheck.errors import InputError
from ovcheck.ir.build import INVALID_MODEL
from ovcheck.ir.container_types import innermost_type, is_container_port
from ovcheck.ir.graph import Graph, Subject, bodies, known_shape
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import numpy_type
from ovcheck.ir.wiring import outputs_of
from ovcheck.judge.truth import Truth, largest_finite, undefined_reasons
from ovcheck.localize.beyond_spec import BeyondSpec
from ovcheck.numerics import Array, containers, dtypes
from ovcheck.operators.operator import NoReference
from ovcheck.operators.validity import Invalid
from ovcheck.plan.model_inputs import ModelInputs
from ovcheck.plan.seeded_values import seeded_floats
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


class _LeftOpen(NoReference):
    """The spec leaves some of a node's results open. `values` has the reference's placeholders there."""

    def __init__(self, reason: str, values: Mapping[str, Value]) -> None:
        super().__init__(reason)
        self.values = values


@dataclass
class ReferenceValues:
    """Fills `cutter` with every tensor's value, and notes which nodes have no reference."""

    cutter: SubgraphCutter
    inputs: ModelInputs
    unjudged: dict[Node, Remark] = field(default_factory=dict)  # the nodes with no reference, and why
    without_inputs: set[Node] = field(default_factory=set)  # unjudged, and with no inputs to run on
    # The nodes whose random results other nodes read. Those are fed the values that the reference drew.
    random_sources: set[Node] = field(default_factory=set)
    reached: set[Node] = field(default_factory=set)  # all, unless Ctrl-C came first
    overflows: list[tuple[str, str, str, float]] = field(default_factory=list)  # node, op, dtype, magnitude
    _invented: set[str] = field(default_factory=set)  # seeded stand-ins, and all that follows from them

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
                    if has_real_inputs and not self.beyond_spec.runs_anyway(node, reason, runners):
                        mistakes += self._input_errors(reason)
                    elif reason.too_large:
                        self.without_inputs.add(node)
                if not mistakes:
                    self._store_stand_ins(node, reason, runners)
            if not has_real_inputs:
                self._invented.update(node.outputs)
            self.reached.add(node)
            operands.clear()  # they may be large, and the caller runs a provider next
            if truths and not mistakes:
                yield node, truths
        if mistakes:
            raise InputError.of(mistakes)
        self.beyond_spec.require_harmless_declarations(self._invented, runners)

    @cached_property
    def beyond_spec(self) -> BeyondSpec:
        return BeyondSpec(self.cutter, self.inputs)

    def notes(self) -> list[Remark]:
        """What the reference has to say of the model on every target."""
        return self.beyond_spec.notes(made_up=self._invented)

    def _input_errors(self, invalid: Invalid) -> list[InputError]:
        """One error for the user for each constraint that the node breaks."""
        where = f"the model cannot run on these inputs: in the node '{invalid.node.proto.name}'"
        mistakes = []
        for violation in invalid.violations:
            if isinstance(violation.key, str):  # an attribute's name, where an input has its position
                advice = f"If the inputs are right, export the model again. {self.inputs.needs()}"
            else:
                advice = self._advice
            mistakes.append(InputError(f"{where}, {violation.message} {advice}"))
        return mistakes

    @property
    def _advice(self) -> str:
        fix = "Check the inputs' sizes and values"
        if self.inputs.seeded:
            fix = "Give real inputs with --input, or their sizes with --shape"
        return f"{fix}. {self.inputs.needs()}"

    def _evaluate(self, node: Node, operands: Mapping[str, Value], walk: Walk[Value]) -> Truths:
        """Stores the node's results, and returns their truths. Raises NoReference."""
        if walk.missing(node, operands):
            self.without_inputs.add(node)
            raise NoReference(NO_VALUE)
        results = Validator().step(node, operands)
        self._require_defined(results)
        values = values_of(results)
        self.cutter.keep(node, values)
        # A tensor is read back from the store, so that each node starts afresh, as it does when run alone.
        walk.hand_on({name: value for name, value in values.items() if not value.is_tensor})
        truths = {name: truth for name, (_, truth) in results.items() if truth}
        for name, truth in truths.items():
            if truth.is_one_of_several:
                self.cutter.constants.discard(name)
                self.cutter.one_of_several.add(name)
                if name in self.cutter.wiring.readers:
                    self.random_sources.add(node)
            if truth.dtype in (dtypes.FLOAT16, dtypes.BFLOAT16) and overflows(truth, results[name][0]):
                magnitude = largest_finite(truth.value)
                self.overflows.append((node.proto.name, node.op, truth.dtype.name, magnitude))
        are_tensors = len(truths) == len(results) and all(value.is_tensor for value in values.values())
        if are_tensors and all(is_plain(truths[name], results[name][0]) for name in truths):
            self.cutter.plain.update(truths)
        return truths

    def _require_defined(self, results: Mapping[str, tuple[Value, Truth | None]]) -> None:
        """Raises NoReference if all of a node's results are undefined, or any that a later node reads."""
        left_open = {name for name, (value, truth) in results.items() if _is_open(value, truth)}
        is_read = not left_open.isdisjoint(self.cutter.wiring.readers)
        if left_open and (left_open == results.keys() or is_read):
            reasons = undefined_reasons(truth for _, truth in results.values() if truth)
            why = ": ".join(["its result is undefined on these inputs", *reasons[:1]])
            raise _LeftOpen(why, {name: results[name][0] for name in left_open})

    def _store_stand_ins(self, node: Node, reason: NoReference, runners: Sequence[Runner]) -> None:
        """Marks the node as unjudged, and stores a provider's results for it, or else seeded values."""
        self.unjudged[node] = quoted(str(reason))
        self.cutter.irregular.add(node)
        ports = [port for port in self._ports(node) if _may_be_supported(port)]
        if node in self.without_inputs or not self._store_provider_results(
            node, [port.name for port in ports], runners
        ):
            self._store_made_up_results(node, ports)
        elif isinstance(reason, _LeftOpen):
            self._replace_open_integers(reason.values)

    def _replace_open_integers(self, placeholders: Mapping[str, Value]) -> None:
        """Puts the reference's placeholders in place of a provider's undefined integers.

        Hardware gives extreme values there, and another provider gives others. So that one's later nodes,
        which never meet these, must not be held to them.
        """
        stored = self.cutter.values
        for name, value in placeholders.items():
            layout = value.data.dtype, value.data.shape[1:]
            if dtypes.is_integer(value.data.dtype) and name in stored and stored.layouts[name] == layout:
                stored.put(name, np.where(value.undefined, value.data, stored[name])[0, ...])

    def _ports(self, node: Node) -> list[onnx.ValueInfoProto]:
        """The node's outputs, as the model declares them or as ONNX infers them."""
        names = outputs_of([node])
        if node in self.without_inputs:
            inferred = self._all_ports
        else:
            inferred = _inferred(self.cutter.cut([node], names).subject)
        known = ChainMap(self.cutter.declared, inferred)
        return [known.get(name) or helper.make_empty_tensor_value_info(name) for name in names]

    @cached_property
    def _all_ports(self) -> dict[str, onnx.ValueInfoProto]:
        return _inferred(self.cutter.graph)

    def _store_provider_results(self, node: Node, names: list[str], runners: Sequence[Runner]) -> bool:
        """Stores the results of the first provider that runs the node, and says whether one did."""
        if not names:
            return False
        block = self.cutter.cut([node], names).first_block()
        cpu_first = sorted(runners, key=lambda runner: not runner.target.runtime.is_fallback)
        for runner in cpu_first:
            execution = Trial.on(runner).run(block)
            outputs = execution.outputs_at(0)
            if outputs is not None:
                for name, tensor in zip(block.subject.outputs, outputs, strict=True):
                    self.cutter.values.put(name, tensor)
                self.unjudged[node] = Remark(Reason.FED_BY_PROVIDER, self.unjudged[node], runner.target.label)
                return True
            message = _error_message(execution)
            if message is not None and runner.target.runtime.is_fallback:
                self._raise_if_refused(node, message, runner)
        return False

    def _raise_if_refused(self, node: Node, message: str, cpu: Runner) -> None:
        """Raises InputError if a node that the CPU provider refuses is a plain operator on real inputs.

        The reference refused it too. So the inputs are at fault, unless the model does not even load.
        """
        names = [name for name in node.inputs if name]
        is_plain_operator = (
            names and node.schema and not bodies(node) and all(map(self.cutter.can_feed, names))
        )
        if is_plain_operator and self._invented.isdisjoint(names) and node not in self.beyond_spec.nodes:
            failure = Trial.on(cpu).run(self.cutter.whole.first_block()).failure
            if failure and failure.any_input:
                raise InputError(
                    f"the model does not load on any inputs: the runtime refuses its node "
                    f"'{node.proto.name}' ({node.op}): {message}. Correct it, and export the model again."
                )
            layouts = (containers.layout_of(self.cutter.values[name]) for name in names)
            operands = ", ".join(f"{kind}{list(shape)}" for kind, shape in layouts)
            raise InputError(
                f"the model cannot run on these inputs: its node '{node.proto.name}' ({node.op}) refuses "
                f"{operands} ({message}). {self._advice}"
            )

    def _store_made_up_results(self, node: Node, ports: Sequence[onnx.ValueInfoProto]) -> None:
        """Stores made-up results for the node, so that later nodes can still be checked."""
        values = self.cutter.values
        for port in ports:
            tensor = self._made_up(node, port)
            if tensor is not None:
                values.put(port.name, tensor)
        self._invented.update(node.outputs)
        if any(name in values and name in self.cutter.wiring.readers for name in node.outputs):
            why = Reason.FED_SEEDED if node in self.without_inputs else Reason.RUN_BY_NONE
            self.unjudged[node] = Remark(why, self.unjudged[node])

    def _made_up(self, node: Node, port: onnx.ValueInfoProto) -> Array | None:
        """Seeded floats, zeros or empty strings, as declared or else like the node's first input."""
        if is_container_port(port):
            return None
        dtype = shape = None
        fed = filter(self.cutter.can_feed, node.inputs)
        if inputs := [name for name in fed if not self.cutter.is_container(name)]:
            dtype, shape = self.cutter.values.layouts[inputs[0]]
        if declared_type := port.type.tensor_type.elem_type:
            dtype = numpy_type(declared_type)
        declared_shape = known_shape(port, self.inputs.sizes)
        if declared_shape is not None:
            shape = declared_shape
        if dtype is None or shape is None or math.prod(shape) > limits.TENSOR_ELEMENTS:
            return None
        if dtypes.is_float(dtype):
            return seeded_floats(shape, dtype, 0, self.cutter.wiring.position[node])
        return np.full(shape, "", dtype) if dtypes.is_string(dtype) else np.zeros(shape, dtype)

    def nonfinite_output(self) -> tuple[str, str, str] | None:
        """An output of the reference with NaN or infinity, and where that starts.

        Returns the output's name, and then a node's name and operator, or an input's name and "".
        """
        wiring = self.cutter.wiring
        output = self._first_nonfinite(self.cutter.graph.outputs)
        if output is None:
            return None
        name = output
        while node := wiring.maker.get(name):
            earlier = self._first_nonfinite(wiring.operands[node])
            if earlier is None:
                return output, node.proto.name, node.op
            name = earlier
        return output, name, ""

    def _first_nonfinite(self, names: Sequence[str]) -> str | None:
        """The first of those tensors that has a NaN or an infinity, and was not made up."""
        for name in names:
            is_real = self.cutter.can_feed(name) and name not in self._invented
            if is_real and not _is_finite(containers.elements(self.cutter.values[name])):
                return name
        return None


def _error_message(execution: Execution) -> str | None:
    """What the runtime said, if it could not load the model or a call gave an error."""
    declined = execution.declined
    if declined and declined.code is Refusal.CANNOT_LOAD and declined.details:
        return str(declined.details[0])
    for part in execution.slices:
        if isinstance(part.result, Failure) and part.result.kind == FindingKind.ERROR:
            return part.result.message
    return None


def _inferred(subject: Subject) -> dict[str, onnx.ValueInfoProto]:
    """The type and shape of each result, by ONNX's inference. Empty if that fails."""
    assert isinstance(subject, Graph)
    with contextlib.suppress(*INVALID_MODEL):
        graph = onnx.shape_inference.infer_shapes(subject.model).graph
        return {port.name: copy.copy(port) for port in (*graph.value_info, *graph.output)}
    return {}


def _is_open(value: Value, truth: Truth | None) -> bool:
    """Whether a result is too undefined to be fed to later nodes."""
    if truth is None:  # from a subgraph, where even the shape and the dtype may be made up
        return bool(np.any(value.undefined))
    return truth.wholly_undefined


def _is_finite(tensor: Array) -> bool:
    return not dtypes.is_float(tensor.dtype) or bool(np.isfinite(tensor).all())


def _may_be_supported(port: onnx.ValueInfoProto) -> bool:
    code = innermost_type(port.type)
    if code:
        return dtypes.is_supported(numpy_type(code))
    return port.type.WhichOneof("value") in (None, "tensor_type")
