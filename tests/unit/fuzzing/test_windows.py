"""The windows that `fuzz --from` cuts from models."""

import pickle

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from ovcheck.fuzzing.nodes import MOST_ELEMENTS, Unfit
from ovcheck.fuzzing.source import GraphSource
from ovcheck.fuzzing.text import graph_text
from ovcheck.fuzzing.windows.collect import Collector
from ovcheck.fuzzing.windows.draws import WindowDraws
from ovcheck.fuzzing.windows.small_sizes import factors_in_reshape

HEADER = '<ir_version: 9, opset_import: ["" : 18, "ai.onnx.ml" : 3, "secret" : 1]>'


@pytest.fixture
def cut(tmp_path):
    """Saves each model, which is ONNX text and its further weights, and cuts them all."""

    def call(*models, named=(), excluded=()):
        for number, (text, weights) in enumerate(models):
            model = onnx.parser.parse_model(HEADER + text)
            model.graph.initializer.extend(
                numpy_helper.from_array(item, key) for key, item in weights.items()
            )
            onnx.save(model, tmp_path / f"{number}.onnx")
        collector = Collector(named, excluded)
        collector.read([tmp_path], lambda share: None)
        return collector

    return call


def drafts(collector):
    return [window.draft() for window in collector.windows.values() if window]


def source_of(collector):
    windows = {key: window for key, window in collector.windows.items() if window}
    return GraphSource(0, windows=WindowDraws(windows, collector.models, seed=0))


def trained(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def layers(count):
    nodes = [
        f"a{at} = MatMul(t{at}, w{at})  b{at} = Erf(a{at})  t{at + 1} = Add(b{at}, t{at})"
        for at in range(count)
    ]
    text = f"g (float[2,96] t0) => (float[2,96] t{count}) {{ {' '.join(nodes)} }}"
    return text, {f"w{at}": trained(96, 96) + at for at in range(count)}


def test_heads_still_divide_a_size_that_is_made_small(cut):
    text = """g (float[batch,tokens,384] x) => (float[batch,12,tokens,32] y) <int64[4] s = {0,-1,12,32}> {
        p = MatMul(x, w)  h = Reshape(p, s)  y = Transpose<perm=[0,2,1,3]>(h) }"""
    (whole,) = [item for item in drafts(cut((text, {"w": trained(384, 384)}))) if len(item.nodes) == 3]
    (data,) = whole.fed.values()
    batch, heads, tokens, width = whole.values[whole.outputs[0]].shape
    assert data.shape == (batch, tokens, heads * width)
    assert heads > 1 and width > 1 and data.size <= MOST_ELEMENTS
    assert list(whole.dynamic.values()) == [[0, 1]]


@pytest.mark.parametrize(
    ("before", "after", "factors"),
    [
        ((2, 384), (2, 12, 32), {384: [12, 32]}),
        ((1, 512, 7, 7), (1, 25088), {25088: [512, 7, 7]}),
        ((4, 6), (6, 4), {}),
    ],
)
def test_the_factors_of_a_reshape(before, after, factors):
    assert factors_in_reshape(before, after) == factors


@pytest.mark.parametrize(("groups", "each"), [(32, 4), (128, 1)])
def test_a_convolution_keeps_its_groups_and_its_skip_connection(cut, groups, each):
    text = f"""g (float[1,128,56,56] x, float[1,128,28,28] skip) => (float[1,128,28,28] y) {{
        c = Conv<group={groups}, strides=[2,2], pads=[1,1,1,1]>(x, w)  y = Add(c, skip) }}"""
    (draft,) = drafts(cut((text, {"w": trained(128, each, 3, 3)})))
    assert draft.ops == ["Conv", "Add"]
    assert 1 < draft.nodes[0].attributes["group"] < groups
    assert draft.values[draft.nodes[0].inputs[1]].shape[1:] == (each, 3, 3)


def test_more_layers_give_no_more_windows(cut):
    assert cut(layers(6)).windows.keys() == cut(layers(12)).windows.keys()


def test_nodes_in_both_branches_and_in_functions_count(cut):
    text = """g (float[3] x) => (float[3] y) <bool c = {1}> {
        y = If(c) <then_branch = a () => (float[3] r) { s = Sin(x)  r = Neg(s) },
                   else_branch = b () => (float[3] r) { s = secret.Bend(x)  r = Abs(s) }> }
        <domain: "secret", opset_import: ["" : 18]> Bend (p) => (q) { q = Cos(p) }"""
    assert sorted(item.ops for item in drafts(cut((text, {})))) == [["Cos", "Abs"], ["Sin", "Neg"]]


def test_a_window_has_the_named_operators_and_no_excluded_one(cut):
    found = drafts(cut(layers(3), named=("Add",), excluded=("Erf",)))
    assert found and all("Add" in item.ops and "Erf" not in item.ops for item in found)


def test_equal_scales_stay_equal_and_a_bias_keeps_its_product(cut):
    text = """g (float[2,40] x) => (float[2,24] y) <uint8 z = {128}> {
        q = QuantizeLinear(x, s1, z)  d = DequantizeLinear(q, s2, z)
        dw = DequantizeLinear(w, sw)  db = DequantizeLinear(b, sb)  y = Gemm(d, dw, db) }"""
    scale, of_weights = np.float32(0.0123457), np.float32(0.00765432)
    weights = {"s1": scale, "s2": scale, "sw": of_weights, "sb": scale * of_weights}
    weights |= {"w": (trained(40, 24) * 30).astype(np.int8), "b": (trained(24) * 3000).astype(np.int32)}
    draft = next(item for item in drafts(cut((text, weights))) if len(item.nodes) == 5)
    first, second, third, last = (draft.values[node.inputs[1]] for node in draft.nodes[:4])
    assert first == second != scale and last == second * third


def test_nothing_but_structure_gets_into_a_graph(cut):
    """Each trained number has the digits 7391, and each name and text the word secret."""
    text = """secret (float[secret_n,3] secret_x) => (float[secret_n,3] secret_y, float[secret_n,1] secret_z,
                     float[secret_n,1] secret_tree, int64[3] secret_sum) {
        secret_c = Constant<value_floats=[1.7391, 2.7391, 3.7391]>()
        secret_size = Shape(secret_x)
        secret_full = ConstantOfShape<value=float[1] secret {4.7391}>(secret_size)
        secret_a = Sum(secret_x, secret_c, secret_full, secret_scalar, secret_same)
        secret_b = LeakyRelu<alpha=0.17391>(secret_a)
        secret_y = MatMul(secret_b, secret_w)
        secret_z = ai.onnx.ml.LinearRegressor<coefficients=[1.7391, 2.7391, 3.7391],
            intercepts=[5.7391]>(secret_y)
        secret_tree = ai.onnx.ml.TreeEnsembleRegressor<n_targets=1, nodes_treeids=[0], nodes_nodeids=[0],
            nodes_featureids=[0], nodes_modes=["LEAF"], nodes_values=[0.0], nodes_truenodeids=[0],
            nodes_falsenodeids=[0], target_treeids=[0], target_nodeids=[0], target_ids=[0],
            target_weights=[1.7391]>(secret_y)
        secret_sum = Add(secret_ids, secret_id) }"""
    weights = {
        "secret_scalar": np.float32(0.7391),
        "secret_same": np.full(3, 6.7391, np.float32),
        "secret_w": np.arange(9, dtype=np.float32).reshape(3, 3) + np.float32(0.7391),
        "secret_ids": np.array([7391, 17391, 73910]),
        "secret_id": np.array(7391),
    }
    collector = cut((text, weights))
    source = source_of(collector)
    assert b"secret" not in pickle.dumps(source)
    ops = {op for item in drafts(collector) for op in item.ops}
    assert {"ConstantOfShape", "Sum", "LeakyRelu", "MatMul", "Add"} <= ops
    assert "ai.onnx.ml.TreeEnsembleRegressor" not in ops
    for draft in drafts(collector):
        assert "739" not in graph_text(draft)
        assert not any("739" in str(tensor) for tensor in draft.tensors.values())


def test_a_nodes_name_and_notes_stay_out(tmp_path):
    node = helper.make_node("Relu", ["x"], ["y"], name="secret", doc_string="secret")
    helper.set_metadata_props(node, {"stack": "secret"})
    ports = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2]) for name in "xy"]
    graph = helper.make_graph([node], "g", ports[:1], ports[1:])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), tmp_path / "a.onnx")
    collector = Collector((), ())
    collector.read([tmp_path], lambda share: None)
    (draft,) = drafts(collector)
    assert draft.ops == ["Relu"] and b"secret" not in draft.serialized


def test_windows_come_once_as_they_are_and_a_small_model_then_gets_its_turn(cut):
    collector = cut(layers(4), ("g (float[2] x) => (float[2] y) { y = Atan(x) }", {}))
    source = source_of(collector)
    count = len(source.windows)
    as_cut = sorted(item.serialized for item in drafts(collector))
    assert count > 10 and sorted(source.graph(number).serialized for number in range(count)) == as_cut
    later = [source.graph(number) for number in range(count, count + 40)]
    assert sum("Atan" in item.ops for item in later) >= 8
    assert sum(item.serialized not in as_cut for item in later) >= 10
    in_a_worker = pickle.loads(pickle.dumps(source))
    assert in_a_worker.graph(count + 39).serialized == later[-1].serialized


def test_a_scale_for_a_whole_tensor_is_a_scalar_as_the_spec_wants(cut):
    text = """g (float[2,3] x) => (uint8[2,3] y) <float[1] s = {0.5}, uint8[1] z = {3}> {
        y = QuantizeLinear(x, s, z) }"""
    (draft,) = drafts(cut((text, {})))
    _, scale, zero_point = draft.nodes[0].inputs
    assert draft.values[scale].shape == draft.values[zero_point].shape == ()
    with pytest.raises(Unfit):
        draft.changed(tensors={zero_point: np.array([3], np.uint8)})
