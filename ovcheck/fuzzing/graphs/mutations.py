"""Changes to a pattern that keep its look and change its meaning, so that it must not be fused."""

import numpy as np

from ovcheck.fuzzing.draft import Unfit, rebuilt
from ovcheck.fuzzing.graphs.builder import Builder
from ovcheck.operators.constraints.check import Shape
from ovcheck.operators.draws.operands import broadcastable
from ovcheck.operators.draws.settings import drawn_settings
from ovcheck.operators.signature import fixes_shape, index_inputs

_LOOK_ALIKES = (("Add", "Sub"), ("Mul", "Div"), ("Max", "Min"), ("ReduceMean", "ReduceSum", "ReduceMax"))


def mutate(b: Builder, shape: Shape) -> None:
    """Changes some of the nodes that are not evaluated yet. `shape` is that of the pattern's input."""
    change = b.pick(
        *(_swap_operands, _other_operand, _other_operator, _show_result, _feed_constant),
        *(
            _other_value,
            _other_value,
            _other_shape,
            _other_shape,
            _other_setting,
            _other_setting,
            _other_axes,
        ),
    )
    change(b, shape)


def _some_node(b: Builder, among: list[int]) -> int:
    if not (positions := [at for at in among if at >= b.evaluated]):
        raise Unfit
    return b.rng.choice(positions)


def _with_its_kind(b: Builder, at: int) -> list[int]:
    """The node alone, or all of its operator, as a pattern may only hold together if they agree."""
    alike = [other for other in range(b.evaluated, len(b.nodes)) if b.nodes[other].op == b.nodes[at].op]
    return alike if b.chance(0.5) else [at]


def _binary(b: Builder) -> int:
    positions = enumerate(b.nodes)
    return _some_node(b, [at for at, node in positions if len(node.inputs) > 1 and not fixes_shape(node, 1)])


def _swap_operands(b: Builder, shape: Shape) -> None:
    node = b.nodes[at := _binary(b)]
    b.nodes[at] = rebuilt(node, inputs=[node.inputs[1], node.inputs[0], *node.inputs[2:]])


def _other_operand(b: Builder, shape: Shape) -> None:
    node = b.nodes[at := _binary(b)]
    earlier = [item.outputs[0] for item in b.nodes[:at]]
    other = (
        b.rng.choice(earlier) if earlier and b.chance(0.5) else b.give(b.data(shape, b.dtype), constant=False)
    )
    inputs = list(node.inputs)
    inputs[b.pick(0, 1)] = other
    b.nodes[at] = rebuilt(node, inputs=inputs)


def _other_operator(b: Builder, shape: Shape) -> None:
    groups = {op: group for group in _LOOK_ALIKES for op in group}
    node = b.nodes[at := _some_node(b, [at for at, node in enumerate(b.nodes) if node.op in groups])]
    b.nodes[at] = rebuilt(node, op=b.pick(*(op for op in groups[node.op] if op != node.op)))


def _show_result(b: Builder, shape: Shape) -> None:
    b.shown.append(b.nodes[_some_node(b, list(range(len(b.nodes) - 1)))].outputs[0])


def _constant(b: Builder) -> str:
    """An operand, and no setting."""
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
    b.given[_constant(b)] = False


def _other_value(b: Builder, shape: Shape) -> None:
    old = b.values[name := _constant(b)]
    b.values[name] = np.asarray(b.pick(old + 1, old + 1, old * 2, old * -1.0, old * 0 + 1), old.dtype)


def _other_shape(b: Builder, shape: Shape) -> None:
    """A scalar may keep its value in every element, or only in the first."""
    old = b.values[name := _constant(b)]
    if old.size > 1 and b.chance(0.6):
        b.values[name] = old.reshape(
            b.pick((1, *old.shape), (*old.shape, 1), (*[1] * len(shape), *old.shape))
        )
        return
    new = b.data(broadcastable(b, shape), old.dtype, positive=True)
    new.flat[: new.size if b.chance(0.5) else 1] = old.flat[0] if old.size else 0
    b.values[name] = new


def _other_setting(b: Builder, shape: Shape) -> None:
    drawn = {
        at: {
            name: value for name, value in drawn_settings(b, node.op, shape).items() if name in node.defaults
        }
        for at, node in enumerate(b.nodes)
        if at >= b.evaluated and node.defaults
    }
    changes = [(at, *item) for at, own in drawn.items() for item in own.items()]
    changes = [
        (at, name, value) for at, name, value in changes if value not in (None, b.nodes[at].settings[name])
    ]
    if not changes:
        raise Unfit
    chosen, name, value = b.rng.choice(changes)
    for at in _with_its_kind(b, chosen):
        b.nodes[at] = rebuilt(b.nodes[at], attributes={**b.nodes[at].attributes, name: value})


def _other_axes(b: Builder, shape: Shape) -> None:
    def has_axes(at: int) -> bool:
        return "axes" in b.nodes[at].attributes or "axes" in b.nodes[at].formal_inputs[1:2]

    axes = b.axes(len(shape)) or [0]
    for at in _with_its_kind(b, _some_node(b, list(filter(has_axes, range(len(b.nodes)))))):
        node = b.nodes[at]
        if "axes" in node.attributes:
            b.nodes[at] = rebuilt(node, attributes={**node.attributes, "axes": axes})
        else:
            b.nodes[at] = rebuilt(
                node, inputs=[node.inputs[0], b.give(np.array(axes, np.int64), constant=True)]
            )
