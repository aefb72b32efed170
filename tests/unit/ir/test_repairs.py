"""A file that breaks the spec is loaded as the model that ONNX Runtime takes it for."""

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import helper, numpy_helper

from ovcheck.engine.trial import Trial
from ovcheck.errors import InputError, SourceLocation
from ovcheck.ir.load import load_proto
from ovcheck.ir.sparse import dense
from ovcheck.operators.constraints.check import Violation
from ovcheck.operators.validity import Invalid
from ovcheck.plan.points import single_block
from ovcheck.reference.breaches import rests_on_seeded_values
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Request
from tests.tiny_graphs import graph, traced

X = np.random.default_rng(0).standard_normal((2, 2, 2)).astype(np.float32)
FUNCTION = '<domain: "my", opset_import: ["": {}, "my": 1]> {} (a) => (b) {{ b = {} }}'.format
WITH_MY = '"": 13, "my": 1'


def parsed(body="y = Add(x, w)", imports='"": 18', functions="", weights=(), sparse=(), change=None):
    model = onnx.parser.parse_model(
        f"<ir_version: 9, opset_import: [{imports}]> g (float[2,2,2] x) => (float[2,2,2] y) {{ {body} }}"
        + functions
    )
    model.graph.initializer.extend(numpy_helper.from_array(np.float32(item), "w") for item in weights)
    model.graph.sparse_initializer.extend(sparse)
    if change:
        change(model)
    return model


def sparse_tensor(indices, values=(5, 7), shape=(2, 2)):
    stored = numpy_helper.from_array(np.float32(values), "w")
    return helper.make_sparse_tensor(stored, numpy_helper.from_array(np.asarray(indices), "i"), shape)


def with_sparse_constant(model):
    model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], sparse_value=sparse_tensor([1, 2])))


def with_sparse_in_branch(model):
    model.graph.node[1].attribute[0].g.sparse_initializer.append(sparse_tensor([0, 3]))


BRANCHES = """c = Constant<value = bool {1}>()  y = If(c) <
    then_branch = a () => (float[2,2,2] p) { p = Add(x, w) },
    else_branch = b () => (float[2,2,2] q) { q = Neg(x) }>"""
ONE = [[1, 2]]
# Each model, and a part of the breach that is noted. A valid model has none.
MODELS = {
    "no import": (parsed("y = com.microsoft.Gelu(x)"), "'com.microsoft' has no opset import"),
    "no default import": (parsed("y = Softmax(x)", '"com.microsoft": 1'), "'ai.onnx' has no opset import"),
    "no ml import": (parsed("y = ai.onnx.ml.Binarizer(x)"), "'ai.onnx.ml' has no opset import"),
    "two opsets": (parsed("y = Softmax(x)", '"": 13, "ai.onnx": 11'), "at two opsets"),
    "out of order": (parsed("y = Neg(t)  t = Exp(x)"), "comes from a later node"),
    "untyped output": (
        parsed("y = Exp(x)", change=lambda m: m.graph.output[0].ClearField("type")),
        "no type",
    ),
    "untyped default": (parsed(weights=ONE, change=lambda m: m.graph.input.add(name="w")), "no type"),
    "two weights": (parsed(weights=[[1, 2], [30, 40]]), "more than one tensor"),
    "dense and sparse": (parsed(weights=[np.eye(2)], sparse=[sparse_tensor([1, 2])]), "more than one tensor"),
    "two constants": (
        parsed("w = Constant<value_float=1.0>()  w = Constant<value_float=9.0>()  y = Add(x, w)"),
        "more than one tensor",
    ),
    "early constant": (parsed("w = Constant<value_float=2.0>()  y = Add(x, w)", '"": 9'), "value_float"),
    "values twice": (
        parsed(weights=ONE, change=lambda m: m.graph.initializer[0].float_data.extend([8, 9])),
        "its values twice",
    ),
    "unread damage": (
        parsed("y = Exp(x)", change=lambda m: m.graph.initializer.add(name="u", data_type=1, dims=[3])),
        "is damaged",
    ),
    "metadata": (
        parsed("y = Exp(x)", change=lambda m: [m.metadata_props.add(key="k", value=v) for v in "ab"]),
        "a key twice",
    ),
    "function at a like opset": (parsed("y = my.F(x)", WITH_MY, FUNCTION(11, "F", "Sin(a)")), None),
    "function at another opset": (
        parsed("y = my.F(x)", WITH_MY, FUNCTION(11, "F", "Softmax(a)")),
        "Softmax at opset 11 is not the same",
    ),
    "two functions": (
        parsed("y = my.F(x)", WITH_MY, FUNCTION(13, "F", "Exp(a)") + FUNCTION(13, "F", "Neg(a)")),
        None,
    ),
    "uncalled recursion": (parsed("y = Exp(x)", WITH_MY, FUNCTION(13, "F", "my.F(a)")), None),
    "sparse": (parsed(sparse=[sparse_tensor([1, 2])]), None),
    "sparse coordinates": (parsed(sparse=[sparse_tensor([[0, 1], [1, 1]])]), None),
    "sparse out of order": (parsed(sparse=[sparse_tensor(np.int8([3, 0]))]), "rising order"),
    "sparse constant": (parsed(change=with_sparse_constant), None),
    "sparse in a branch": (parsed(BRANCHES, change=with_sparse_in_branch), None),
}


@pytest.mark.parametrize(("model", "breach"), MODELS.values(), ids=MODELS)
def test_the_reference_gives_what_the_runtime_gives_for_the_file(cpu_runner, model, breach):
    (of_file,) = cpu_runner.run(Request(model.SerializeToString(), {"x": X[None]}, count=1)).slices[0].result
    loaded = load_proto(model, SourceLocation("m.onnx"))
    assert np.allclose(traced(loaded, X).outputs["y"], of_file[0], atol=1e-6)
    assert [breach in item for item in loaded.breaches] == ([True] if breach else [])
    block = single_block(loaded, {"x": X}, frozenset())
    for calls in (Calls(), Calls(default=True)):
        assert np.allclose(Trial.on(cpu_runner, calls).run(block).outputs_at(0)[0], of_file[0], atol=1e-6)


def test_nodes_are_sorted_with_the_least_change():
    loaded = graph("a = Neg(x)  b = Exp(a)  y = Add(b, d)  c = Sin(b)  d = Cos(x)")
    assert [node.outputs[0] for node in loaded.nodes] == ["a", "b", "c", "d", "y"]


@pytest.mark.parametrize("seed", range(10))
def test_a_sparse_tensor_stands_for_its_dense_one(seed):
    random = np.random.default_rng(seed)
    shape = random.integers(1, 5, random.integers(1, 4)).tolist()
    tensor = np.float32(random.integers(0, 2, shape) * random.uniform(1, 2, shape))
    for indices in (np.flatnonzero(tensor), np.argwhere(tensor)):
        assert np.array_equal(dense(sparse_tensor(indices, tensor[tensor != 0], shape)), tensor)


@pytest.mark.parametrize(
    ("sparse", "message"),
    [
        (sparse_tensor([1, 4]), "outside its shape"),
        (sparse_tensor([[0, 2], [1, 1]]), "outside its shape"),
        (sparse_tensor([-1, 2]), "outside its shape"),
        (sparse_tensor([1]), "one index for each value"),
        (sparse_tensor([1, 2], shape=(2**20, 2**20)), "limit of 2 GiB"),
    ],
)
def test_a_damaged_sparse_weight_is_refused(sparse, message):
    with pytest.raises(InputError, match=message):
        load_proto(parsed(sparse=[sparse]), SourceLocation("m.onnx"))


def test_only_seeded_values_and_not_their_shapes_excuse_a_node():
    subject = graph("s = Shape(x)  k = Cast<to=7>(x)  a = Reshape(x, s)  y = Reshape(a, k)")
    by_shape, by_values = (Invalid(node, [Violation(1, "wrong")], read=[1]) for node in subject.nodes[2:])
    assert not rests_on_seeded_values(by_shape, subject, seeded=["x"])
    assert rests_on_seeded_values(by_values, subject, seeded=["x"])
    assert not rests_on_seeded_values(by_values, subject, seeded=[])
