"""Runs the other model on the original's value of each matched tensor, so that no error is inherited.

A *region* is the nodes of the other model that lead from matched tensors to the next one. It is mostly one
node, and more where an operator was split up. Each region is run in three steps:

1. Its operands are the original's values, converted as the other model would convert them.
2. Its nodes compute, and round each result to its type.
3. Its last result is handed out as an `OwnResult`, with the losses on the way that may explain its error.

`matching.py` says what roots, forms, counterparts and inserted nodes are.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ovcheck.comparison.difference import Loss, loss
from ovcheck.comparison.matching import Matching
from ovcheck.comparison.own_error import OwnResult
from ovcheck.comparison.trace import Plain
from ovcheck.ir.graph import bodies
from ovcheck.ir.node import Node
from ovcheck.ir.wiring import Wiring, outputs_of
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.ulp import round_to
from ovcheck.operators.registry import operator
from ovcheck.reference.interpreter import Value
from ovcheck.reference.trace import Results, StoppedAtNode, results_of
from ovcheck.reference.walk import Walk
from ovcheck.results.comparison import CLIPPING, COARSE_STEPS, OTHER_RESULT

_QUANTIZED_NODE_SUFFIX = "_quant"  # which ONNX Runtime's quantizer adds to the name of a node


@dataclass
class _RegionValue:
    """A value inside a region, with what went into it since the region began."""

    value: Value
    nodes: list[Node] = field(default_factory=list)
    losses: list[Loss] = field(default_factory=list)
    coarse: bool = False  # something on the way has 16 bits or fewer
    shared: dict[str, Array] = field(default_factory=dict)  # as in an OwnResult


class _RootWiring(Wiring):
    """The other model without its inserted nodes, so that each node reads the roots of its operands."""

    def __init__(self, matching: Matching) -> None:
        super().__init__(node for node in matching.other.graph.nodes if node not in matching.inserted)
        self._matching = matching

    @cached_property
    def operands(self) -> dict[Node, list[str]]:
        forms = self._matching.other.wiring.operands
        return {node: list(dict.fromkeys(map(self._matching.root, forms[node]))) for node in self.nodes}


class Regions:
    """Runs the regions of a matching's other model."""

    def __init__(self, matching: Matching) -> None:
        self._matching = matching
        self._original = matching.original
        self._other = matching.other

    def results(self) -> Iterator[OwnResult]:
        """Yields an OwnResult for each region that ends at a result of the original. Raises StoppedAtNode."""
        walk: Walk[_RegionValue] = Walk(_RootWiring(self._matching), fetch=lambda root: None)
        for node, earlier in walk:
            if all(self._is_constant(name) for name in node.outputs if name):
                continue
            names = self._other.wiring.operands[node]
            operands = {name: self._operand(node, name, earlier) for name in names}
            for root, result in self._step(node, operands).items():
                if self._matching.counterparts.get(root) in self._original.wiring.maker:
                    yield self._own_result(root, result)
                    walk.hand_on({root: _RegionValue(result.value)})  # the region ends here
                else:
                    walk.hand_on({root: result})

    def _is_constant(self, name: str) -> bool:
        return name in self._other.constants and name in self._other.values

    # The loss of a conversion between two nodes counts for the node that needs the conversion.

    def _counts_for_maker(self, root: str) -> bool:
        """Whether the root's conversions count for the node that makes it, and not for its readers."""
        maker = self._other.wiring.maker.get(root)
        if maker is None:
            return False
        if self._is_converted(maker):
            return True
        return not any(map(self._is_converted, self._readers(self._matching.forms[root])))

    def _is_converted(self, node: Node) -> bool:
        """Whether it computes in 16 bits or on quantized integers, or reads only dequantized floats."""
        other = self._other
        floats = [name for name in node.inputs if other.is_float(name)]
        typical = floats or [name for name in node.outputs[:1] if name in other.values]
        if any(_is_coarse(other.dtype(name)) for name in typical):
            return True
        if any(name in other.steps and name not in floats for name in node.inputs):
            return True
        return bool(floats) and all(name in other.steps for name in floats)

    def _readers(self, forms: Iterable[str]) -> set[Node]:
        """The nodes that compute with any of those forms."""
        readers = self._other.wiring.readers
        return {node for name in forms for node in readers.get(name, ())} - self._matching.inserted

    # Step 1: the operands.

    def _operand(self, node: Node, name: str, earlier: Mapping[str, _RegionValue]) -> _RegionValue:
        """What the node reads under that name. `earlier` has the results of the nodes before it, by root."""
        if self._is_constant(name):
            return self._constant_operand(name)
        root = self._matching.root(name)
        on_the_way = self._matching.forms_up_to(name)
        matched = [form for form in self._matching.comparable(root) if form in on_the_way]
        if matched:
            return self._matched_operand(node, name, matched[0])
        # The original has no value to put in its place, so the region goes on.
        known = earlier.get(root) or _RegionValue(_widened(self._other.values[root]))
        return replace(known, value=self._convert(known.value, root, name))

    def _constant_operand(self, name: str) -> _RegionValue:
        """The other model's constant as it is, with what it has lost against the original's."""
        tensor = self._other.values[name]
        # A scalar or a mask has few bits in any model.
        has_few_bits = _is_coarse(tensor.dtype) and tensor.size > 1 and tensor.dtype != bool
        operand = _RegionValue(_widened(tensor), coarse=has_few_bits or name in self._other.steps)
        counterpart = self._matching.counterparts.get(self._matching.root(name), "")
        if counterpart in self._original.constants and self._matching.is_like(name, counterpart):
            operand.losses.append(
                self._conversion_loss(self._original.values[counterpart], operand.value, name)
            )
        return operand

    def _matched_operand(self, node: Node, name: str, first: str) -> _RegionValue:
        """The original's value in the form `name`. `first` is the earliest form that can take that value."""
        root = self._matching.root(name)
        counterpart = self._matching.counterparts[root]
        original = self._original.values[counterpart]
        is_input = root in self._other.inputs
        # An input may have been rounded to 16 bits on its way in.
        start = _widened(self._other.values[first]) if is_input else self._unrounded(original, first)
        if not self._matching.is_like(name, counterpart):  # the node reads quantized values
            return _RegionValue(self._convert(start, first, name), coarse=True)

        counts_for_node = is_input or (self._is_converted(node) and not self._counts_for_maker(root))
        if not counts_for_node:
            return _RegionValue(self._unrounded(original, name))
        value = self._convert(start, first, name)
        operand = _RegionValue(value, losses=[self._conversion_loss(original, value, name)])
        other_readers = self._readers([name]) - {node}
        if name != root and other_readers and not any(map(self._is_converted, other_readers)):
            operand.shared[counterpart] = value.data[0, ...]
        return operand

    def _unrounded(self, original: Array, form: str) -> Value:
        """The original's tensor as that form, but not rounded to 16 bits."""
        return Value(original.astype(_wide_type(self._other.dtype(form)), copy=False)[None])

    def _convert(self, value: Value, start: str, end: str) -> Value:
        """Takes a value through the inserted nodes that lead from the form `start` to the form `end`."""
        passed = len(self._matching.chain(start))
        for node in self._matching.chain(end)[passed:]:
            scope = {name: _widened(self._other.values[name]) for name in node.inputs[1:] if name}
            scope[node.inputs[0]] = value
            form = node.outputs[0]
            value = self._rounded(form, self._evaluate(node, scope)[form])
        return value

    def _conversion_loss(self, before: Array, after: Value, form: str) -> Loss:
        """What a value lost on its way to that form, put down to the coarsest type on that way."""
        types = [self._other.dtype(name) for name in self._matching.forms_up_to(form)]
        coarsest = min(types, key=lambda dtype: dtype.itemsize)
        step = self._other.steps.get(form, 0.0) if dtypes.is_integer(coarsest) else 0.0
        counterpart = self._matching.counterparts[self._matching.root(form)]
        return loss(counterpart, before, after.data[0, ...], coarsest, step)

    # Step 2: the nodes.

    def _step(self, node: Node, operands: Mapping[str, _RegionValue]) -> dict[str, _RegionValue]:
        """Runs one node. Each result takes over what went into the operands."""
        nodes: list[Node] = []
        losses: list[Loss] = []
        shared: dict[str, Array] = {}
        for operand in operands.values():
            nodes += operand.nodes
            losses += operand.losses
            shared |= operand.shared
        nodes = list(dict.fromkeys([*nodes, node]))
        losses = list(dict.fromkeys(losses))
        coarse = any(operand.coarse for operand in operands.values()) or self._is_converted(node)

        results = {}
        scope = {name: operand.value for name, operand in operands.items()}
        for name, exact in self._evaluate(node, scope).items():
            rounded = self._rounded(name, exact)
            results[name] = _RegionValue(rounded, nodes, list(losses), coarse, shared)
            if self._other.is_float(name) and dtypes.is_narrow(self._other.dtype(name)):
                results[name].losses.append(self._rounding_loss(name, exact, rounded))
        return results

    def _evaluate(self, node: Node, scope: Results) -> Results:
        """The node's results, not yet rounded to 16 bits. Raises StoppedAtNode."""
        if bodies(node):  # the nodes inside round as the types of what they read say
            scope = dict(scope)
            for name in filter(self._other.is_float, list(scope)):
                scope[name] = Value(round_to(scope[name].data, self._other.dtype(name)))
        try:
            return results_of(Plain(), node, scope)
        except StoppedAtNode:  # the two models' values do not fit together, so use the other's stored results
            names = outputs_of([node])
            if not all(name in self._other.values for name in names):
                raise
            return {name: _widened(self._other.values[name]) for name in names}

    def _rounded(self, name: str, value: Value) -> Value:
        """The value rounded to the type that the tensor has in the other model."""
        if not self._other.is_float(name):
            return value
        return _widened(round_to(value.data[0, ...], self._other.dtype(name)))

    def _rounding_loss(self, name: str, exact: Value, rounded: Value) -> Loss:
        """What a result lost when it was rounded to 16 bits."""
        dtype = self._other.dtype(name)
        counterpart = self._matching.counterparts.get(name, name)
        before = exact.data[0, ...]
        if before.dtype == dtype and self._matching.is_like(name, counterpart):
            before = self._original.values[counterpart]  # a Cast or a body has rounded it already
        return loss(counterpart, before, rounded.data[0, ...], dtype)

    # Step 3: the last result.

    def _own_result(self, root: str, result: _RegionValue) -> OwnResult:
        """Names the original's node that a region stands for, and says how the region differs from it."""
        counterpart = self._matching.counterparts[root]
        result = self._with_conversions(root, result)
        source_name = result.nodes[-1].proto.name.removesuffix(_QUANTIZED_NODE_SUFFIX)
        # Name the original's node that the region's last node was made from: a user would keep that node.
        node = self._original_nodes.get(source_name) or self._original.wiring.maker[counterpart]

        same_op = [member.op for member in result.nodes] == [node.op]
        # Converters change the type that a Cast gives.
        same_node = same_op and (node.op == "Cast" or result.nodes[0].proto.attribute == node.proto.attribute)
        other_attributes = same_op and not same_node
        return OwnResult(
            node,
            counterpart,
            result.value.data[0, ...],
            result.losses,
            cause=COARSE_STEPS if result.coarse and not other_attributes else OTHER_RESULT,
            other_nodes=[] if same_node else _computing_names(result.nodes),
            shared=result.shared,
        )

    def _with_conversions(self, root: str, result: _RegionValue) -> _RegionValue:
        """The result after those conversions that count for its region, in a form like the original's."""
        counterpart = self._matching.counterparts[root]
        last = self._matching.comparable(root)[-1]
        if not self._matching.is_like(root, counterpart):  # the node itself quantizes
            value = self._convert(result.value, root, last)
            # This is the region's whole error, and of its causes only clipping can be told from outside.
            lost = self._conversion_loss(self._original.values[counterpart], value, last)
            losses = [*result.losses, lost] if lost.cause == CLIPPING else result.losses
            return replace(result, value=value, losses=losses)
        if last != root and self._counts_for_maker(root):
            # Beyond the original's own range, a pair clips in place of an activation that was folded into it.
            original = self._original.values[counterpart].astype(np.float64)
            in_range = np.clip(
                result.value.data[0, ...], original.min(initial=np.inf), original.max(initial=-np.inf)
            )
            value = self._convert(result.value, root, last)
            lost = self._conversion_loss(in_range, value, last)
            return replace(result, value=value, losses=[*result.losses, lost])
        return result

    @cached_property
    def _original_nodes(self) -> dict[str, Node]:
        """By the names that the user's file gives them."""
        graph = self._original.graph
        return {node.proto.name: node for node in graph.nodes if node.proto.name in graph.given_names}


def _computing_names(nodes: list[Node]) -> list[str]:
    """The names of the nodes that compute. If all of them only move values, the names of all."""
    computing = [node for node in nodes if not operator(node.op).in_graphs.keeps_values]
    return [node.proto.name for node in computing or nodes]


def _is_coarse(dtype: DType) -> bool:
    """Whether it has 16 bits or fewer."""
    return dtype.itemsize <= 2


def _wide_type(dtype: DType) -> DType:
    """float32 in place of 16 bits, so that a node can be given what its own type would not hold."""
    return dtypes.FLOAT32 if dtype in (dtypes.FLOAT16, dtypes.BFLOAT16) else dtype


def _widened(tensor: Array) -> Value:
    return Value(tensor.astype(_wide_type(tensor.dtype), copy=False)[None])
