"""Makes a small, valid graph of some nodes of a model, with none of the model's names and values."""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.nodes import MOST_ELEMENTS, REJECTIONS, Unfit, make_node, node_results, rounded
from ovcheck.fuzzing.scalars import wants_scalar
from ovcheck.fuzzing.text import renamed
from ovcheck.fuzzing.windows.attributes import factors_in_attributes, sizes_in, window_attributes
from ovcheck.fuzzing.windows.cutting import given_names, output_names
from ovcheck.fuzzing.windows.made_up import StandIns
from ovcheck.fuzzing.windows.reading import ReadModel
from ovcheck.fuzzing.windows.small_sizes import SmallSizes, factors_in_reshape
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import since_versions
from ovcheck.ir.wiring import outputs_of
from ovcheck.judge.truth import Truth
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.common_values import is_size
from ovcheck.operators.registry import operator
from ovcheck.operators.signature import NotInSchema
from ovcheck.plan.input_readers import table_axis

_SMALL = MOST_ELEMENTS // 4  # a window with no larger tensor keeps its sizes, and has room to be varied
_TRIES_AT_REAL_SIZES = 4  # each mix of mild and positive values
_TRIES_AT_SMALL_SIZES = 24  # nearly all that ever come out valid have by then
_KEPT_SIZES = (8, 8, 4)  # in turn; a kernel's size mostly stays
_OPSET_OF_OTHER_DOMAINS = 17  # for a model that imports no standard operator


class ModelWindow(NamedTuple):
    """A draft without its results, which would take most of the memory."""

    opset: int
    nodes: Sequence[Node]
    tensors: Mapping[str, Array]
    constants: frozenset[str]
    outputs: Sequence[str]
    dynamic: Mapping[str, Sequence[int]]

    @property
    def ops(self) -> list[str]:
        return [node.op for node in self.nodes]

    def draft(self) -> Draft:
        empty = Draft(self.opset, [], {}, frozenset(), [], {})
        with np.errstate(all="ignore"):
            return empty.changed(self.nodes, self.tensors, self.constants, self.outputs, self.dynamic)


def make_window(model: ReadModel, nodes: Sequence[Node], rng: random.Random) -> ModelWindow | None:
    """The window of those nodes. None if no try at sizes and values makes it valid and ordinary."""
    maker = _WindowMaker(model, nodes)
    for number, sizes in enumerate(maker.tries_at_sizes(rng)):
        stand_ins = StandIns(sizes, rng, mild=number % 2 == 1, positive=number % 4 >= 2)
        try:
            with np.errstate(all="ignore"):
                draft = renamed(maker.draft(sizes, stand_ins), numbered=True)
        except NotInSchema:  # other sizes and values would not help
            return None
        except REJECTIONS:
            continue
        if draft.passes_onnx_checks:
            return ModelWindow(
                draft.opset, draft.nodes, draft.tensors, draft.constants, draft.outputs, draft.dynamic
            )
    return None


class _WindowMaker:
    def __init__(self, model: ReadModel, nodes: Sequence[Node]) -> None:
        self._model = model
        self._nodes = nodes
        self._given = given_names(nodes)
        self._shapes = [model.shape(name) for name in (*self._given, *outputs_of(nodes))]
        # An operator that ONNX Runtime takes before its first opset gets that opset.
        first_opsets = [min(since_versions(node.op)) for node in nodes if node.is_early]
        self._opset = max([model.graph.opset or _OPSET_OF_OTHER_DOMAINS, *first_opsets])
        self._real_sizes = self._whole(name for name in self._given if name in model.sizes)
        self._real_sizes = {name: tensor for name, tensor in self._real_sizes.items() if is_size(tensor)}

    def _whole(self, names: Iterator[str]) -> dict[str, Array]:
        """Those of the tensors whose values are all known."""
        tensors = {}
        for name in names:
            sample = self._model.sample(name)
            if sample is not None and sample.size == math.prod(self._model.shape(name)):
                tensors[name] = sample.reshape(self._model.shape(name))
        return tensors

    def tries_at_sizes(self, rng: random.Random) -> Iterator[SmallSizes]:
        """The real sizes come first if they are small, and last if they only just fit."""
        real = {size for shape in self._shapes for size in shape}
        real.update(size for node in self._nodes for size in sizes_in(node))
        for tensor in self._real_sizes.values():
            if dtypes.is_integer(tensor.dtype):
                real.update(abs(size) for size in tensor.reshape(-1).tolist())
        factors: dict[int, list[int]] = {}
        for node in self._nodes:
            shapes = [self._model.shape(name) for name in (*node.inputs, *node.outputs) if name]
            factors |= factors_in_attributes(node, shapes)
            if operator(node.op).in_graphs.keeps_values and "perm" not in node.attributes:
                factors |= factors_in_reshape(shapes[0], shapes[-1])
        largest = max(map(math.prod, self._shapes))
        unchanged = [SmallSizes(real, {}, rng, kept=math.inf, guesses=False)] * _TRIES_AT_REAL_SIZES
        if largest <= _SMALL:
            yield from unchanged
        if max(real, default=0) > min(_KEPT_SIZES):
            for number in range(_TRIES_AT_SMALL_SIZES):
                kept = _KEPT_SIZES[number % len(_KEPT_SIZES)]
                yield SmallSizes(real, factors, rng, kept=kept, guesses=number >= 2)
        if _SMALL < largest <= MOST_ELEMENTS:
            yield from unchanged

    def draft(self, sizes: SmallSizes, stand_ins: StandIns) -> Draft:
        """Goes node by node, so that a tensor can get the sizes of earlier results. Raises REJECTIONS."""
        model = self._model
        scales = stand_ins.scales(self._whole(self._scale_names()))
        values: dict[str, Array] = {}
        nodes = []
        truths: dict[str, Truth] = {}
        for real in self._nodes:
            for position, name in enumerate(real.inputs):
                if name and name not in values:
                    values[name] = scales[name] if name in scales else self._tensor(name, sizes, stand_ins)
                    values[name] = _fitted(real, position, values)
            attributes = window_attributes(real, sizes, stand_ins)
            node = make_node(real.op, self._opset, real.inputs, real.outputs, attributes)
            nodes.append(node)
            for name, truth in node_results(node, values).items():
                truths[name] = truth
                values[name] = rounded(truth)
                sizes.learn(model.shape(name), values[name].shape)
        tensors = {name: values[name] for name in self._given}
        constants = frozenset(filter(self._is_constant, self._given))
        fed = (name for name in self._given if name not in constants and values[name].ndim)
        open_axes = {name: axes for name in fed if (axes := model.open_axes(name))}
        outputs = output_names(model, self._nodes)
        return Draft(self._opset, nodes, tensors, constants, outputs, truths, open_axes)

    def _is_constant(self, name: str) -> bool:
        """A shape that other nodes compute is constant too, as it mostly is after constant folding."""
        is_computed_size = name in self._real_sizes and name in self._model.wiring.maker
        return name in self._model.constants or is_computed_size

    def _scale_names(self) -> Iterator[str]:
        for node in self._nodes:
            for formal, name in zip(node.formal_inputs, node.inputs, strict=False):
                if formal.lower().endswith("_scale") and name in self._given:
                    yield name

    def _tensor(self, name: str, sizes: SmallSizes, stand_ins: StandIns) -> Array:
        if name in self._real_sizes:
            return stand_ins.size(self._real_sizes[name])
        model = self._model
        shape = sizes.shape(model.shape(name))
        return stand_ins.like(model.sample(name), shape, model.dtype(name), stored=name in model.constants)


def _fitted(node: Node, position: int, values: Mapping[str, Array]) -> Array:
    """A new tensor as the node needs it: a scalar where the spec wants one, or indices within their table."""
    tensor = values[node.inputs[position]]
    has_signature = not node.is_early  # at the model's opset
    if tensor.size == 1 and has_signature and wants_scalar(node, position, values):
        return tensor.reshape(())
    if position != 1 or not operator(node.op).in_graphs.looks_up:
        return tensor
    table = values[node.inputs[0]]
    axis = table_axis(node)
    if not -table.ndim <= axis < table.ndim or not table.shape[axis]:
        raise Unfit
    rows = table.shape[axis]
    return np.asarray(np.where(tensor == -rows, tensor, np.fmod(tensor, rows)), tensor.dtype)
