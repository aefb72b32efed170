import pytest

from ovcheck.ir.graph import Graph, reads
from ovcheck.ir.wiring import Wiring, outputs_of, wiring_of
from tests.tiny_graphs import graph, model, names

DIAMOND = graph("a = Neg(x)  b = Abs(a)  c = Mul(a, a)  unused = Exp(x)  y = Add(b, c)")
A, B, C, UNUSED, Y = DIAMOND.nodes


def test_each_result_has_its_maker_and_its_readers_in_order():
    wiring = wiring_of(DIAMOND)
    assert wiring.maker == {"a": A, "b": B, "c": C, "unused": UNUSED, "y": Y}
    assert wiring.readers == {"x": [A, UNUSED], "a": [B, C], "b": [Y], "c": [Y]}
    assert wiring.in_order({Y, A, C}) == [A, C, Y]
    assert wiring_of(DIAMOND) is wiring


def test_upstream_has_only_the_nodes_that_go_into_a_tensor():
    wiring = wiring_of(DIAMOND)
    assert wiring.upstream(["y"]) == [A, B, C, Y]
    assert wiring.upstream(["c", "unused"]) == [A, C, UNUSED]
    assert wiring.upstream(["x"]) == []


def test_downstream_passes_only_through_the_given_nodes():
    wiring = wiring_of(DIAMOND)
    assert wiring.downstream(["a"]) == {"a", "b", "c", "y"}
    assert wiring.downstream(["a"], within={C}) == {"a", "c"}
    assert wiring.downstream(["a"], within={Y}) == {"a"}


def test_some_nodes_are_wired_without_the_others():
    wiring = Wiring([B, Y])
    assert names(wiring.upstream(["y"])) == ["B", "Y"]
    assert "c" not in wiring.maker


def test_a_skipped_input_or_output_is_no_tensor():
    proto = model('a = Dropout(x)  y = Clip(a, "", x)')
    proto.graph.node[0].output.append("")
    wiring = wiring_of(Graph(proto))
    assert list(wiring.maker) == outputs_of(wiring.nodes) == ["a", "y"]
    assert list(wiring.readers) == ["x", "a"]


def choice(then_branch, result="r"):
    other = "other () => (float[] e) { e = Constant<value_float = 1.0>() }"
    return f"{result} = If<then_branch = {then_branch}, else_branch = {other}>(c)"


LOOP = "body (int64 i, bool go, float[] x) => (bool go, float[] t) { t = Add(x, w) }"


@pytest.mark.parametrize(
    ("text", "read"),
    [
        pytest.param("r = Add(x, x)", ["x"], id="once"),
        pytest.param(choice("g () => (float[] t) { s = Neg(x)  t = Abs(s) }"), ["c", "x"], id="own result"),
        pytest.param(choice("g () => (float[] x) { }"), ["c", "x"], id="outer name as an output"),
        pytest.param(f'r = Loop<body = {LOOP}>(n, "", a)', ["n", "a", "w"], id="input shadows"),
        pytest.param(
            choice("g () => (float[] t) <float[1] w = {2.0}> { t = Mul(x, w) }"),
            ["c", "x"],
            id="weight shadows",
        ),
        pytest.param(
            choice("g () => (float[] t) { w = Neg(x)  t = Abs(w) }"), ["c", "x"], id="result shadows"
        ),
        pytest.param(
            choice("g () => (float[] t) { s = Neg(w)  w = Neg(s)  t = Abs(w) }"),
            ["c", "w"],
            id="read before it is shadowed",
        ),
        pytest.param(
            choice(
                "g () => (float[] t) { s = Neg(x) "
                + choice("h () => (float[] u) { u = Add(s, w) }", "t")
                + "}"
            ),
            ["c", "x", "w"],
            id="two levels",
        ),
    ],
)
def test_a_node_reads_only_what_its_subgraphs_take_from_outside(text, read):
    outer = model(text, "(float[] x, float[] w, float[] a, bool c, int64 n) => (float[] r)")
    (node,) = Graph(outer).nodes
    assert reads(node) == read


def test_a_name_that_one_branch_shadows_is_still_read_by_the_other():
    shadowing = "g () => (float[] w) { w = Neg(x) }"
    reading = "h () => (float[] u) { u = Neg(w) }"
    (node,) = Graph(model(f"y = If<then_branch = {shadowing}, else_branch = {reading}>(c)")).nodes
    assert reads(node) == ["c", "x", "w"]
