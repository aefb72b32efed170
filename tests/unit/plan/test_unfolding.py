"""An unfolded graph computes what the model with its Ifs does, whatever the names and the nesting."""

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import TensorProto, helper, numpy_helper

from ovcheck.ir.graph import Graph, all_nodes
from ovcheck.ir.node import model_of
from ovcheck.ir.scopes import Body, NamedModel
from ovcheck.plan.unfolding import unfolded
from ovcheck.reference.interpreter import Interpreter

FLAGS = ("c0", "c1", "c2")


def port(name):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [3])


def random_body(random, visible, depth):
    """Two results of a few nodes. All bodies use the same names, so each shadows those around it."""
    weight = numpy_helper.from_array(random.normal(size=3).astype(np.float32), "w")
    visible = [*visible, "w"]
    made = ["w"]
    nodes = []
    for step in range(3):
        if depth and random.random() < 0.5:
            branches = {
                key: random_body(random, visible, depth - 1) for key in ("then_branch", "else_branch")
            }
            node = helper.make_node(
                "If", [random.choice(FLAGS)], [f"t{step}", f"u{step}"], f"n{step}", **branches
            )
        else:
            op = random.choice(["Add", "Sub", "Mul"])
            node = helper.make_node(op, random.choice(visible, 2), [f"t{step}"], f"n{step}")
        nodes.append(node)
        visible += node.output
        made += node.output
    return helper.make_graph(nodes, "g", [], [port(name) for name in random.choice(made, 2)], [weight])


def outputs(graph, inputs):
    truths = Interpreter().outputs(graph, {name: tensor[None] for name, tensor in inputs.items()})
    return {name: truth.rounded().tolist() for name, truth in truths.items()}


@pytest.mark.parametrize("seed", range(20))
def test_it_gives_the_models_outputs_with_no_if_and_no_name_twice(seed):
    random = np.random.default_rng(seed)
    graph = Graph(model_of(random_body(random, ["x"], depth=3), {"": 18}))
    inputs = {"x": np.float32([1, -2, 0.5]), **{name: np.array(random.random() < 0.5) for name in FLAGS}}
    named = NamedModel(graph).graph
    flat = unfolded(named, inputs).graph
    assert outputs(flat, inputs) == outputs(named, inputs) == outputs(graph, inputs)
    assert "If" not in {node.op for node in flat.nodes}
    for model in (named.model, flat.model):
        nodes = list(all_nodes(model.graph))
        tensors = [name for node in nodes for name in node.output]
        assert len({node.name for node in nodes}) == len(nodes) and len(set(tensors)) == len(tensors)


@pytest.mark.parametrize(
    ("condition", "is_unfolded"),
    [
        ("c = Greater(x, zero)", True),
        ("e = Exp(x) n = Size(e) c = Cast <to = 9> (n)", True),
        ("e = Exp(x) c = Greater(e, zero)", False),
        ("c = local.Unknown(x)", False),
    ],
)
def test_an_if_stays_unless_its_condition_is_beyond_doubt(condition, is_unfolded):
    model = onnx.parser.parse_model(
        f"""<ir_version: 9, opset_import: ["": 18, "local": 1]>
        g (float x) => (float y) <float zero = {{0}}> {{
        {condition} [choice] y = If (c) <then_branch = a () => (float p) {{ p = Neg(x) }},
                                         else_branch = b () => (float q) {{ q = Abs(x) }}> }}"""
    )
    taken = unfolded(Graph(model), {"x": np.array(1, np.float32)}).taken
    assert list(taken) == ([Body("choice", "then_branch")] if is_unfolded else [])
