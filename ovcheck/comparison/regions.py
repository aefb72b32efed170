"""Runs the other model on the original's value of each matched tensor, so that no error is inherited."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ovcheck.comparison.difference import Loss, loss
from ovcheck.comparison.matching import Matching
from ovcheck.comparison.own_error import OwnResult
from ovcheck.comparison.trace import Plain
from ovcheck.ir.graph import bodies
from ovcheck.ir.node import Node
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.ulp import round_to
from ovcheck.operators.registry import operator
from ovcheck.reference.interpreter import Value
from ovcheck.reference.trace import StoppedAtNode, results_of
from ovcheck.results.comparison import CLIPPING, COARSE_STEPS, OTHER_RESULT

_HALVES = (dtypes.FLOAT16, dtypes.BFLOAT16)


@dataclass
class _Result:
    """A value, with what went into it since the last matched tensors."""

    value: Value
    nodes: list[Node] = field(default_factory=list)
    losses: list[Loss] = field(default_factory=list)
    coarse: bool = False  # something on the way has 16 bits or fewer
    shared: dict[str, Array] = field(default_factory=dict)  # as in an OwnResult


def _held(tensor: Array) -> Value:
    """In float32, so that a node can be given what its own type would not hold."""
    wide = tensor.astype(np.float32) if tensor.dtype in _HALVES else tensor
    return Value(wide[None])


@dataclass
class Regions:
    """A conversion counts for the node that it serves: its maker if that is converted, else its readers."""

    matching: Matching

    def results(self) -> Iterator[OwnResult]:
        matching, other = self.matching, self.matching.other
        live: dict[str, _Result] = {}
        for node in other.graph.nodes:
            if node in matching.inserted or all(map(self._is_stored, filter(None, node.outputs))):
                continue
            operands = {name: self._operand(node, name, live) for name in other.wiring.operands[node]}
            for root in map(matching.root, operands):
                if self._last_readers[root] is node:
                    live.pop(root, None)
            for name, result in self._step(node, operands).items():
                counterpart = matching.counterparts.get(name)
                if counterpart in matching.original.wiring.maker:
                    assert counterpart is not None
                    yield self._own_result(name, counterpart, result)
                    result = _Result(result.value)
                if name in self._last_readers:
                    live[name] = result

    @cached_property
    def _last_readers(self) -> dict[str, Node]:
        """By root."""
        pairs = self.matching.other.wiring.operands.items()
        readers = ((node, names) for node, names in pairs if node not in self.matching.inserted)
        return {self.matching.root(name): node for node, names in readers for name in names}

    def _is_stored(self, name: str) -> bool:
        return name in self.matching.other.constants and name in self.matching.other.values

    def _is_converted(self, node: Node | None) -> bool:
        """It computes in 16 bits or on integers, or every float that it reads was quantized."""
        other = self.matching.other
        if node is None:
            return False
        operands = [name for name in node.inputs if name in other.values]
        floats = list(filter(other.is_float, operands))
        if any(
            other.values.layouts[name][0].itemsize <= 2
            for name in floats or node.outputs[:1]
            if name in other.values
        ):
            return True
        quantized = any(name in other.steps and not other.is_float(name) for name in operands)
        return quantized or (bool(floats) and all(name in other.steps for name in floats))

    def _counts_for_maker(self, root: str) -> bool:
        maker = self.matching.other.wiring.maker.get(root)
        wanted = any(map(self._is_converted, self._readers(self.matching.forms[root])))
        return maker is not None and (self._is_converted(maker) or not wanted)

    def _readers(self, forms: Iterable[str]) -> set[Node]:
        readers = self.matching.other.wiring.readers
        return {node for name in forms for node in readers.get(name, ())} - self.matching.inserted

    def _operand(self, node: Node, name: str, live: Mapping[str, _Result]) -> _Result:
        matching, other = self.matching, self.matching.other
        root = matching.root(name)
        counterpart = matching.counterparts.get(root)
        if self._is_stored(name):
            return self._constant(name, counterpart)
        way = {root, *(item.outputs[0] for item in matching.chain(name))}
        first = next((form for form in matching.comparable(root) if form in way), None)
        if counterpart is None or first is None:
            known = live.get(root) or _Result(_held(other.values[root]))
            return replace(known, value=self._converted(known.value, name))
        original = matching.original.values[counterpart]
        given = root in other.inputs  # perhaps in 16 bits
        start = _held(other.values[first]) if given else self._as_form(original, first)
        if not matching.is_like(name, counterpart):
            return _Result(self._converted(start, name, first), coarse=True)
        if not given and (self._counts_for_maker(root) or not self._is_converted(node)):
            return _Result(self._as_form(original, name))
        value = self._converted(start, name, first)
        others = self._readers([name]) - {node}
        shared = name != root and others and not any(map(self._is_converted, others))
        losses = [self._loss(counterpart, original, value, name)]
        return _Result(value, losses=losses, shared={counterpart: value.data[0, ...]} if shared else {})

    def _as_form(self, original: Array, name: str) -> Value:
        dtype = self.matching.other.values.layouts[name][0]
        return Value(original.astype(dtypes.FLOAT32 if dtype in _HALVES else dtype, copy=False)[None])

    def _constant(self, name: str, counterpart: str | None) -> _Result:
        matching, tensor = self.matching, self.matching.other.values[name]
        result = _Result(
            _held(tensor), coarse=tensor.size > 1 and tensor.itemsize <= 2 and tensor.dtype != bool
        )
        if counterpart in matching.original.constants and matching.is_like(name, counterpart or ""):
            assert counterpart is not None
            result.losses.append(
                self._loss(counterpart, matching.original.values[counterpart], result.value, name)
            )
        result.coarse |= name in matching.other.steps
        return result

    def _loss(self, counterpart: str, before: Array, after: Value, form: str) -> Loss:
        """By the coarsest type on the way to that form."""
        other = self.matching.other
        names = [self.matching.root(form), *(node.outputs[0] for node in self.matching.chain(form))]
        dtype = min((other.values.layouts[name][0] for name in names), key=lambda item: item.itemsize)
        step = other.steps.get(form, 0.0) if dtypes.is_integer(dtype) else 0.0
        return loss(counterpart, before, after.data[0, ...], dtype, step)

    def _converted(self, value: Value, name: str, start: str = "") -> Value:
        """From the value of one form, by default the root, to that of a later one."""
        for node in self.matching.chain(name)[len(self.matching.chain(start)) :]:
            others = {key: _Result(_held(self.matching.other.values[key])) for key in node.inputs[1:] if key}
            value = self._step(node, {**others, node.inputs[0]: _Result(value)})[node.outputs[0]].value
        return value

    def _step(self, node: Node, operands: Mapping[str, _Result]) -> dict[str, _Result]:
        other = self.matching.other
        parts = list(operands.values())
        nodes = list(dict.fromkeys([*(item for part in parts for item in part.nodes), node]))
        losses = list(dict.fromkeys(item for part in parts for item in part.losses))
        coarse = any(part.coarse for part in parts) or self._is_converted(node)
        shared = {name: tensor for part in parts for name, tensor in part.shared.items()}
        scope = {name: part.value for name, part in operands.items()}
        if bodies(node):  # the nodes inside round as the types of what they read say
            scope |= {
                name: Value(round_to(scope[name].data, other.values.layouts[name][0]))
                for name in filter(other.is_float, scope)
            }
        try:
            values = results_of(Plain(), node, scope)
        except StoppedAtNode:  # the mixed values do not fit each other, so its own must do
            if not all(name in other.values for name in node.outputs if name):
                raise
            values = {name: _held(other.values[name]) for name in node.outputs if name}
        results = {}
        for name, value in values.items():
            own = list(losses)
            if other.is_float(name):
                exact, dtype = value.data[0, ...], other.values.layouts[name][0]
                value = _held(round_to(exact, dtype))
                if dtypes.is_narrow(dtype) and node not in self.matching.inserted:
                    counterpart = self.matching.counterparts.get(name, name)
                    if exact.dtype == dtype and self.matching.is_like(name, counterpart):
                        exact = self.matching.original.values[counterpart]  # a Cast or a body has rounded it
                    own.append(loss(counterpart, exact, value.data[0, ...], dtype))
            results[name] = _Result(value, nodes, own, coarse, shared)
        return results

    def _own_result(self, root: str, counterpart: str, result: _Result) -> OwnResult:
        matching, original = self.matching, self.matching.original
        form, value, losses = matching.comparable(root)[-1], result.value, result.losses
        if not matching.is_like(root, counterpart):  # the node itself quantizes
            value = self._converted(value, form)
            lost = self._loss(counterpart, original.values[counterpart], value, form)
            losses = [*losses, *[lost] * (lost.cause == CLIPPING)]
        elif form != root and self._counts_for_maker(root):
            # Beyond the original's own range, a pair clips in place of an activation that was folded into it.
            wanted = original.values[counterpart].astype(np.float64)
            exact = np.clip(value.data[0, ...], wanted.min(initial=np.inf), wanted.max(initial=-np.inf))
            value = self._converted(value, form)
            losses = [*losses, self._loss(counterpart, exact, value, form)]
        twin = self._twin(result.nodes) or original.wiring.maker[counterpart]
        same_op = [node.op for node in result.nodes] == [twin.op]
        same = same_op and (result.nodes[0].proto.attribute == twin.proto.attribute or twin.op == "Cast")
        computing = [node for node in result.nodes if not operator(node.op).keeps_values] or result.nodes
        names = [] if same else [node.proto.name for node in computing]
        cause = COARSE_STEPS if result.coarse and same == same_op else OTHER_RESULT
        return OwnResult(twin, counterpart, value.data[0, ...], losses, cause, names, result.shared)

    @cached_property
    def _named(self) -> dict[str, Node]:
        graph = self.matching.original.graph
        return {node.proto.name: node for node in graph.nodes if node.proto.name in graph.given_names}

    def _twin(self, nodes: Sequence[Node]) -> Node | None:
        """The original's node that the last one was made from, and the one to leave unconverted."""
        return self._named.get(nodes[-1].proto.name.removesuffix("_quant"))
