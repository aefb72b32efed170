"""Interpreters without noise, which round each result to its dtype or keep it in a wider one."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping

import numpy as np

from ovcheck.ir.node import Node
from ovcheck.judge.truth import Truth, anywhere
from ovcheck.numerics import Array, DType, containers, dtypes
from ovcheck.numerics.dtypes import FLOAT64
from ovcheck.numerics.stacks import Stacks
from ovcheck.numerics.ulp import round_to
from ovcheck.operators.operator import EXACT
from ovcheck.operators.registry import operator
from ovcheck.reference.interpreter import Interpreter, Value
from ovcheck.reference.node import node_truths

# Gives a node's rounded results for a single point, if they are known already and `is_plain`.
Known = Callable[[Node], Mapping[str, Array] | None]


class WideInterpreter(Interpreter):
    """Holds the dtypes in `kept_wide` in wider ones."""

    def __init__(self, kept_wide: Collection[DType]) -> None:
        self.kept_wide = kept_wide

    def holder(self, dtype: DType) -> DType:
        """The dtype in which a tensor of the given dtype is held."""
        return (dtypes.TYPES[dtype].computed_in or FLOAT64) if dtype in self.kept_wide else dtype

    def admit(self, stack: Array, *, stored: bool) -> Value:
        return Value(stack.astype(self.holder(stack.dtype), copy=False))

    def truths(self, node: Node, tensors: Stacks) -> dict[str, Truth]:
        """The node's truths. Wide runs skip the check of headroom: a float64 there only holds a float32."""
        return node_truths(node, tensors) if self.kept_wide else super().truths(node, tensors)

    def hand_over(self, node: Node, name: str, truth: Truth, operands: Mapping[str, Value]) -> Value:
        return Value(round_to(truth.value, self.holder(truth.dtype)))


class CleanInterpreter(WideInterpreter):
    """Evaluates without noise, and records what the noise trials and wide runs need.

    If it keeps dtypes wide, it takes the declared dtypes from `narrow`, the run that kept none wide.
    """

    def __init__(
        self,
        narrow: "CleanInterpreter | None" = None,
        kept_wide: Collection[DType] = (),
        known: Known = lambda node: None,
    ) -> None:
        super().__init__(kept_wide)
        self._known = known
        self.types: dict[str, DType] = dict(narrow.types) if narrow else {}
        self.overflowed: set[DType] = set()
        self.narrowed: set[str] = set()  # results of casts to a narrow float
        # The operands and the result of each node that quantizes, has a pole or equates floats, at each turn.
        self.calls: dict[str, list[tuple[Stacks, Array]]] = defaultdict(list)

    def truths(self, node: Node, tensors: Stacks) -> dict[str, Truth]:
        if (results := self._known(node)) is None:
            return super().truths(node, tensors)
        return {name: Truth(tensor[None], tensor.dtype) for name, tensor in results.items()}

    def hand_over(self, node: Node, name: str, truth: Truth, operands: Mapping[str, Value]) -> Value:
        value = super().hand_over(node, name, truth, operands)
        if not self.kept_wide:
            self.types[name] = truth.dtype
        narrower = dtypes.is_float(truth.dtype) and truth.dtype != FLOAT64
        if narrower and overflows(truth, value):
            self.overflowed.add(truth.dtype)
        numerics = operator(node.op).numerics
        if numerics.casts and dtypes.is_narrow(truth.dtype):
            self.narrowed.add(name)
        if quantizes(node, truth) or numerics.pole or equates_floats(node, operands):
            self.calls[name].append(({key: item.data for key, item in operands.items()}, value.data))
        return value


class PartlyWideInterpreter(WideInterpreter):
    """Rounds a narrow float for some of its readers, and keeps it wide for the others."""

    def __init__(self, seed: int, clean: CleanInterpreter) -> None:
        self._types = {name: dtype for name, dtype in clean.types.items() if dtypes.is_narrow(dtype)}
        super().__init__(set(self._types.values()))
        self._random = np.random.default_rng(seed)

    def truths(self, node: Node, tensors: Stacks) -> dict[str, Truth]:
        rounded = {
            name: round_to(stack, self._types[name]).astype(stack.dtype)
            for name, stack in tensors.items()
            if name in self._types and dtypes.is_float(stack.dtype) and self._random.random() < 0.5
        }
        return super().truths(node, {**tensors, **rounded})


def overflows(truth: Truth, value: Value) -> bool:
    """Whether rounding turned a finite truth into an infinity."""
    if value.data is truth.value:
        return False
    rounded = value.data if value.is_tensor else containers.elements(value.data)
    if not (infinite := np.isinf(rounded)).any():
        return False
    return bool((infinite & np.isfinite(truth.value)).any())


def is_plain(truth: Truth, value: Value) -> bool:
    """Whether the rounded result tells a clean run all that the truth would."""
    if anywhere(truth.undefined) or anywhere(truth.step != 0):
        return False
    return not (dtypes.is_float(truth.dtype) and overflows(truth, value))


def quantizes(node: Node, truth: Truth) -> bool:
    """Whether the node itself rounds to steps."""
    inexact = operator(node.op).budget != EXACT
    return inexact and dtypes.is_integer(truth.dtype) and anywhere(truth.step != 0)


def equates_floats(node: Node, operands: Mapping[str, Value]) -> bool:
    """Whether the node asks if floats are equal."""
    numerics = operator(node.op).numerics
    if not numerics.compares or numerics.ordering:
        return False
    return all(dtypes.is_float(value.data.dtype) for value in operands.values())
