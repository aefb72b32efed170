"""Changes to a pattern that keep its look and change its meaning, so that it must not be fused."""

import contextlib

import numpy as np

from ovcheck.fuzzing.graphs.builder import Builder
from ovcheck.fuzzing.nodes import Unfit, rebuilt
from ovcheck.numerics import Array, dtypes
from ovcheck.operators.constraints.check import Shape
from ovcheck.operators.draws.operands import broadcastable
from ovcheck.operators.draws.settings import drawn_settings
from ovcheck.operators.signature import fixes_shape, index_inputs, setting_inputs

_LOOK_ALIKES = (("Add", "Sub"), ("Mul", "Div"), ("Max", "Min"), ("ReduceMean", "ReduceSum", "ReduceMax"))
_TRIES = 4  # kinds of change; nearly every pattern takes one of so many
_NEARLY = 1.05  # near enough for a loose comparison of constants, and far more than rounding explains


def mutate(b: Builder, shape: Shape) -> None:
    """Changes some of the nodes that are not evaluated yet. `shape` is that of the pattern's input."""
    rare = [_swap_operands, _other_operand, _other_operator, _show_result, _second_reader, _feed_constant]
    rare += [_other_axes, _other_integer, _without_last_input, _shared_constant]
    common = [_other_value, _other_shape, _other_setting, _unit_axis, _unit_axis]
    for change in b.rng.sample([*rare, *common, *common], _TRIES):
        with contextlib.suppress(Unfit):  # the nodes have nothing of that kind to change
            change(b, shape)
            return
    raise Unfit


def _some_node(b: Builder, among: list[int]) -> int:
    """One of these positions, of a node that is not evaluated yet."""
    if not (positions := [at for at in among if at >= b.evaluated]):
        raise Unfit
    return b.rng.choice(positions)


def _with_its_kind(b: Builder, at: int) -> list[int]:
    """At random, the node's position alone or those of all unevaluated nodes of its operator.

    A pattern may only stay valid if those nodes change together.
    """
    alike = [other for other in range(b.evaluated, len(b.nodes)) if b.nodes[other].op == b.nodes[at].op]
    return alike if b.chance(0.5) else [at]


def _some_binary_node(b: Builder) -> int:
    """The position of some node with two operands."""
    positions = enumerate(b.nodes)
    return _some_node(b, [at for at, node in positions if len(node.inputs) > 1 and not fixes_shape(node, 1)])


def _swap_operands(b: Builder, shape: Shape) -> None:
    at = _some_binary_node(b)
    node = b.nodes[at]
    b.nodes[at] = rebuilt(node, inputs=[node.inputs[1], node.inputs[0], *node.inputs[2:]])


def _other_operand(b: Builder, shape: Shape) -> None:
    at = _some_binary_node(b)
    node = b.nodes[at]
    earlier = [item.outputs[0] for item in b.nodes[:at]]
    if earlier and b.chance(0.5):
        other = b.rng.choice(earlier)
    else:
        other = b.give(b.data(shape, b.dtype), constant=False)
    inputs = list(node.inputs)
    inputs[b.pick(0, 1)] = other
    b.nodes[at] = rebuilt(node, inputs=inputs)


def _other_operator(b: Builder, shape: Shape) -> None:
    groups = {op: group for group in _LOOK_ALIKES for op in group}
    at = _some_node(b, [at for at, node in enumerate(b.nodes) if node.op in groups])
    node = b.nodes[at]
    b.nodes[at] = rebuilt(node, op=b.pick(*(op for op in groups[node.op] if op != node.op)))


def _show_result(b: Builder, shape: Shape) -> None:
    """Makes a result inside the pattern an output too."""
    at = _some_node(b, list(range(len(b.nodes) - 1)))
    b.shown.append(b.nodes[at].outputs[0])


def _second_reader(b: Builder, shape: Shape) -> None:
    """Has another node read a result inside the pattern."""
    at = _some_node(b, list(range(len(b.nodes) - 1)))
    b.write(b.pick("Neg", "Abs", "Shape"), b.nodes[at].outputs[0])


def _without_last_input(b: Builder, shape: Shape) -> None:
    """Leaves out an optional input, such as a bias or a zero point."""
    positions = enumerate(b.nodes)
    at = _some_node(b, [at for at, node in positions if node.schema and node.inputs[node.schema.min_input :]])
    b.nodes[at] = rebuilt(b.nodes[at], inputs=b.nodes[at].inputs[:-1])


def _change_given(b: Builder, name: str, tensor: Array) -> None:
    """Gives the unevaluated nodes this tensor in place of an input or a constant.

    It gets a new name, so that it is taken back with them.
    """
    readers = [at for at in b.readers(name) if at >= b.evaluated]
    new = b.give(np.asarray(tensor, b.values[name].dtype), constant=b.given[name])
    if name in b.open_axes:
        b.open_axes[new] = b.open_axes[name]
    b.redirect(readers, name, new)


def _unit_axis(b: Builder, shape: Shape) -> None:
    """Shortens one axis of an input or a constant to 1, so that the other operands widen it."""
    names = [
        name
        for node in b.nodes[b.evaluated :]
        for name in node.inputs
        if name in b.given and b.values[name].size > 1 and name not in setting_inputs(node)
    ]
    b.require(names)
    inputs = [name for name in names if not b.given[name]]
    name = b.rng.choice(inputs if inputs and b.chance(0.5) else names)
    old = b.values[name]
    axes = [axis for axis, size in enumerate(old.shape) if size > 1]
    _change_given(b, name, old.take([0], axis=b.pick(axes[-1], b.rng.choice(axes))))


def _some_constant(b: Builder) -> str:
    """The name of some constant that is an operand and no setting, and that no evaluated node reads."""
    names = [
        name
        for node in b.nodes[b.evaluated :]
        for at, name in enumerate(node.inputs)
        if b.given.get(name) and not fixes_shape(node, at) and name not in index_inputs(node)
    ]
    read = {name for node in b.nodes[: b.evaluated] for name in node.inputs}
    if not (free := [name for name in names if name not in read]):
        raise Unfit
    return b.rng.choice(free)


def _feed_constant(b: Builder, shape: Shape) -> None:
    b.given[_some_constant(b)] = False


def _shared_constant(b: Builder, shape: Shape) -> None:
    """Has another node read a constant too, which a rewrite must then not change in place."""
    name = _some_constant(b)
    b.write("Add", b.give(b.data((), b.values[name].dtype), constant=False), name)


def _other_value(b: Builder, shape: Shape) -> None:
    name = _some_constant(b)
    old = b.values[name]
    b.require(dtypes.is_float(old.dtype) or dtypes.is_integer(old.dtype))
    _change_given(b, name, b.pick(old + 1, old + 1, old * 2, old * -1.0, old * 0 + 1, old * _NEARLY))


def _other_integer(b: Builder, shape: Shape) -> None:
    """Changes an index or a size by one, or swaps two entries of a permutation."""
    indices = {
        at: [name for name in index_inputs(node) if b.given.get(name) and b.values[name].size]
        for at, node in enumerate(b.nodes)
    }
    at = _some_node(b, [at for at, node in enumerate(b.nodes) if indices[at] or "perm" in node.attributes])
    node = b.nodes[at]
    if indices[at]:
        name = b.rng.choice(indices[at])
        changed = b.values[name].copy()
        changed.flat[b.rng.randrange(changed.size)] += b.pick(1, -1)
        _change_given(b, name, changed)
        return
    order = list(node.attributes["perm"])
    b.require(len(order) > 1)
    first, second = b.rng.sample(range(len(order)), 2)
    order[first], order[second] = order[second], order[first]
    b.nodes[at] = rebuilt(node, attributes={**node.attributes, "perm": order})


def _other_shape(b: Builder, shape: Shape) -> None:
    """Gives a constant another shape. A scalar may keep its value in every element, or only in the first."""
    name = _some_constant(b)
    old = b.values[name]
    if old.size > 1 and b.chance(0.6):
        ones = (1,) * len(shape)
        _change_given(b, name, old.reshape(b.pick((1, *old.shape), (*old.shape, 1), (*ones, *old.shape))))
        return
    new = b.data(broadcastable(b, shape), old.dtype, positive=True)
    kept = new.size if b.chance(0.5) else 1
    new.flat[:kept] = old.flat[0] if old.size else 0
    _change_given(b, name, new)


def _other_setting(b: Builder, shape: Shape) -> None:
    """Changes an attribute that has a default."""
    changes = []
    for at, node in enumerate(b.nodes):
        if at < b.evaluated or not node.defaults:
            continue
        for name, value in drawn_settings(b, node.op, shape).items():
            if name in node.defaults and value not in (None, node.settings[name]):
                changes.append((at, name, value))
    if not changes:
        raise Unfit
    chosen, name, value = b.rng.choice(changes)
    for at in _with_its_kind(b, chosen):
        b.nodes[at] = rebuilt(b.nodes[at], attributes={**b.nodes[at].attributes, name: value})


def _other_axes(b: Builder, shape: Shape) -> None:
    def has_axes(at: int) -> bool:
        return "axes" in b.nodes[at].attributes or "axes" in b.nodes[at].formal_inputs[1:2]

    axes = b.axes(len(shape)) or [0]
    chosen = _some_node(b, [at for at in range(len(b.nodes)) if has_axes(at)])
    for at in _with_its_kind(b, chosen):
        node = b.nodes[at]
        if "axes" in node.attributes:
            b.nodes[at] = rebuilt(node, attributes={**node.attributes, "axes": axes})
        else:
            b.nodes[at] = rebuilt(
                node, inputs=[node.inputs[0], b.give(np.array(axes, np.int64), constant=True)]
            )
