"""What a tool made of a model: whether it is still valid, and its outputs by the reference."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx

from ovcheck.errors import InputError, SourceLocation, one_line
from ovcheck.ir.graph import Graph, declared_shape, has_shape
from ovcheck.ir.load import as_graph
from ovcheck.judge.truth import Truth, anywhere
from ovcheck.judge.verdict import FIRST_FAULT, judge
from ovcheck.numerics import Array, containers
from ovcheck.numerics.stacks import Stacks, point_count
from ovcheck.operators.operator import NoReference
from ovcheck.operators.validity import Invalid
from ovcheck.reference import records
from ovcheck.reference.conventions import other_readings
from ovcheck.reference.interpreter import Interpreter
from ovcheck.runtimes.rewriters import Rewriter
from ovcheck.text import listed

Truths = dict[str, Truth]


class BrokenRewrite(Exception):
    """The rewritten model breaks the spec, or cannot be called as the given one is."""


@dataclass
class Rewrite:
    """One model, before and after a tool."""

    given: bytes
    rewritten: bytes
    rewriter: Rewriter

    @cached_property
    def prior_objection(self) -> str:
        """What onnx's checker says against the given model, if the tool may rely on that checker."""
        return "" if self.rewriter.for_onnxruntime else _objection(self.given)

    @cached_property
    def _before(self) -> Graph:
        return _graph(self.given)

    @cached_property
    def _after(self) -> Graph:
        return _graph(self.rewritten)

    @cached_property
    def _new_unverified(self) -> list[str]:
        """The operators that the tool has brought in, and whose reference may be what is wrong."""
        before = {record.name for record in records(self._before)}
        after = {record.name for record in records(self._after) if not record.evaluation.verified}
        return sorted(after - before)

    def check(self, feeds: Stacks) -> None:
        """Raises BrokenRewrite, or NoReference if the model is newer than ovcheck's own onnx."""
        before, after = (onnx.ModelProto.FromString(model) for model in (self.given, self.rewritten))
        opset = Graph(after).opset
        if opset > onnx.defs.onnx_opset_version() or after.ir_version > onnx.IR_VERSION:
            raise NoReference(f"at opset {opset}, it is newer than ovcheck's onnx")
        _check_ports(before.graph, after.graph, feeds)
        if self.rewriter.for_onnxruntime:  # its adapter has loaded it again
            return
        if (objection := _objection(self.rewritten)) and not self.prior_objection:
            raise BrokenRewrite(objection)

    def outputs(self, feeds: Stacks, count: int) -> list[Array]:
        """The stacked outputs of the rewritten model. Raises BrokenRewrite, NoReference or NotBatchable."""
        try:
            truths = _truths(self._after, feeds)
        except Invalid as error:
            if error.too_large:
                raise
            _truths(self._before, feeds)  # the inputs may be what is invalid
            raise BrokenRewrite(one_line(error)) from error
        if any(anywhere(truth.undefined) for truth in truths.values()):
            _require_as_defined(_truths(self._before, feeds), truths)
        if self._new_unverified and not _agree(_truths(self._before, feeds), truths):
            raise NoReference(f"it has {listed(self._new_unverified)}, whose reference is unverified")
        if self.rewriter.for_onnxruntime and point_count(feeds) == 1:
            self._require_clear_spec(feeds, truths)
        return [_stack(truths[name], count) for name in self._after.outputs]

    def _require_clear_spec(self, feeds: Stacks, usual: Truths) -> None:
        """Raises NoReference if the rewrite is wrong by the usual reading of the spec, and right by another.

        A model for ONNX Runtime alone may rely on how that reads the spec. Any other tool's may not.
        """
        readings = other_readings(self._after, _fed(self._after, feeds))
        others = [usual | reading.truths for reading in readings if reading.truths]
        if not others:
            return
        right = _truths(self._before, feeds)
        if not _agree(right, usual) and any(_agree(right, truths) for truths in others):
            raise NoReference("its results depend on how the spec is read")


def _objection(model: bytes) -> str:
    """What onnx's checker says against the model, or "" if it is valid."""
    try:
        onnx.checker.check_model(model, full_check=True)
    except Exception as error:
        return one_line(error).rstrip(".")
    return ""


def _graph(model: bytes) -> Graph:
    try:
        return as_graph(onnx.ModelProto.FromString(model), SourceLocation("the model"))
    except InputError as error:
        raise NoReference(one_line(error)) from error


def _check_ports(before: onnx.GraphProto, after: onnx.GraphProto, feeds: Stacks) -> None:
    """Raises BrokenRewrite unless the caller's feeds still fit, and it gets the same outputs.

    Simplifiers drop an input that nothing reads, by design. If one was needed, the results show it.
    """
    outputs, new_outputs = ([port.name for port in graph.output] for graph in (before, after))
    if outputs != new_outputs:
        raise BrokenRewrite(f"its outputs have changed: {new_outputs} in place of {outputs}")
    types = {port.name: port.type.tensor_type.elem_type for port in before.input}
    stored = {tensor.name for tensor in after.initializer}
    stored.update(sparse.values.name for sparse in after.sparse_initializer)
    for port in after.input:
        if port.name in feeds:
            if port.type.tensor_type.elem_type != types[port.name]:
                raise BrokenRewrite(f"an input has another type: '{port.name}'")
            shape = feeds[port.name].shape[1:]
            if not has_shape(port, shape):
                change = f"'{port.name}' must now be {declared_shape(port)}, and cannot be {list(shape)}"
                raise BrokenRewrite(f"an input has another shape: {change}")
        elif port.name not in stored:
            raise BrokenRewrite(f"it needs a new input: '{port.name}'")


def _fed(graph: Graph, feeds: Stacks) -> Stacks:
    return {port.name: feeds[port.name] for port in graph.model.graph.input if port.name in feeds}


def _truths(graph: Graph, feeds: Stacks) -> Truths:
    with np.errstate(all="ignore"):
        return Interpreter().outputs(graph, _fed(graph, feeds))


def _require_as_defined(before: Truths, after: Truths) -> None:
    """Raises NoReference if the spec leaves open an element that it did not before."""
    for name, truth in after.items():
        was_open = before[name].undefined
        if truth.value.shape != before[name].value.shape:
            was_open = bool(np.all(was_open))
        if np.any(truth.undefined & ~np.asarray(was_open)):
            raise NoReference("the spec leaves its results open")


def _agree(right: Truths, others: Truths) -> bool:
    """Whether each of the other outputs is within the right one's budget."""
    for name, truth in right.items():
        with np.errstate(all="ignore"):
            got = others[name].rounded()
        if not truth.fits(got) or judge(got, truth).max(initial=0) >= FIRST_FAULT:
            return False
    return True


def _stack(truth: Truth, count: int) -> Array:
    """The truth as a runtime would give it, with a row for each point."""
    with np.errstate(all="ignore"):
        stack = truth.rounded()
    if truth.outline:
        stack = containers.filled(truth.outline, stack[0])[None]
    return np.array(np.broadcast_to(stack, (count, *stack.shape[1:])))
