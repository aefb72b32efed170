import weakref

from ovcheck.ir.wiring import wiring_of
from ovcheck.reference.walk import Walk
from tests.tiny_graphs import f32, graph

WIRING = wiring_of(
    graph("a = Mul(x, w)  b = Mul(a, w)  c = Add(a, b)  unused = Neg(c)  y = Abs(c)", w=f32(2))
)


class Tensor:
    """Any object that a weak reference can follow."""


def test_each_node_gets_what_was_given_fetched_or_handed_on():
    walk = Walk(WIRING, {"w": "fetched"}.get, {"x": "given"})
    seen = {}
    for node, operands in walk:
        seen[node.proto.name] = operands
        walk.hand_on({node.outputs[0]: node.proto.name})
    assert seen == {
        "A": {"x": "given", "w": "fetched"},
        "B": {"a": "A", "w": "fetched"},
        "C": {"a": "A", "b": "B"},
        "UNUSED": {"c": "C"},
        "Y": {"c": "C"},
    }


def test_a_value_is_freed_after_its_last_reader():
    alive = weakref.WeakValueDictionary()

    def made(name):
        alive[name] = tensor = Tensor()
        return tensor

    walk = Walk(WIRING, made, {"x": made("x")})
    held = {}
    for node, _ in walk:
        held[node.proto.name] = set(alive)
        walk.hand_on({node.outputs[0]: made(node.outputs[0])})
    assert held == {"A": {"x", "w"}, "B": {"a", "w"}, "C": {"a", "b"}, "UNUSED": {"c"}, "Y": {"c"}}


def test_a_weight_is_fetched_for_each_reader_and_not_ahead_of_it():
    events = []

    def fetch(name):
        events.append(name)
        return Tensor()

    walk = Walk(WIRING, fetch, {"x": Tensor()})
    for node, _ in walk:
        events.append(node.proto.name)
        walk.hand_on({node.outputs[0]: Tensor()})
    assert events == ["w", "A", "w", "B", "C", "UNUSED", "Y"]


def test_an_operand_with_no_value_is_left_out_and_named():
    walk = Walk(WIRING, {"w": 0, "b": 0}.get, {"x": 0})
    missing = {node.proto.name: walk.missing(node, operands) for node, operands in walk}
    assert missing == {"A": [], "B": ["a"], "C": ["a"], "UNUSED": ["c"], "Y": ["c"]}


def test_what_is_given_goes_before_what_is_fetched_and_stays_the_callers():
    given = {"w": "given"}
    weights = [
        operands["w"] for _, operands in Walk(WIRING, lambda name: "fetched", given) if "w" in operands
    ]
    assert weights == ["given", "given"]
    assert given == {"w": "given"}
