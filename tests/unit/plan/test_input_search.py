"""The sizes and values that a model gets when no option gives any. A bare ONNX Runtime must run them."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnx import numpy_helper

from ovcheck.ir.graph import Graph
from ovcheck.numerics import containers
from ovcheck.plan.given_inputs import GivenInputs, shape_from_text
from ovcheck.plan.model_inputs import input_sets
from ovcheck.plan.obstacles import ObstacleFinder
from ovcheck.plan.seeded_values import seeded_floats

HEADER = '<ir_version: 9, opset_import: ["": 19, "ai.onnx.ml": 3, "com.microsoft": 1]> g '


def model_of(text, **weights):
    """A model whose weights are given by their shapes, as tuples, or by their values."""
    model = onnx.parser.parse_model(HEADER + text)
    for name, given in weights.items():
        values = np.random.default_rng(0).random(given, np.float32) if isinstance(given, tuple) else given
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
    return model


def sets_for(model, *shapes, seed=0):
    return input_sets(Graph(model), GivenInputs(shapes=[shape_from_text(text) for text in shapes], seed=seed))


def tensors_for(model, *shapes, seed=0):
    (inputs,) = sets_for(model, *shapes, seed=seed)
    return inputs.tensors


def run(model, tensors):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return session.run(None, {name: containers.unwrap(value) for name, value in tensors.items()})[0]


def assert_exercised(model, tensors):
    y = run(model, tensors)
    assert y.size and np.isfinite(y).all() and y.any(), tensors
    for size, declared in zip(y.shape, model.graph.output[0].type.tensor_type.shape.dim, strict=False):
        assert declared.dim_value in (0, size)


SIZES = {
    "channels and a kernel": model_of(
        "(float[n,c,h,w] x) => (float[] y) { y = Conv(x, k) }", k=(2, 3, 19, 19)
    ),
    "an inner size": model_of("(float[?,?] x) => (float[] y) { y = MatMul(x, w) }", w=(37, 5)),
    "a stride before a table": model_of(
        "(float[1,2,t] x) => (float[] y) { a = Conv<strides=[2], pads=[1,1]>(x, k)  y = Add(a, p) }",
        k=(4, 2, 3),
        p=(4, 150),
    ),
    "past and sequence": model_of(
        """(float[b,s] x, float[b,p] past, float[b,total] bias) => (float[] y) {
        all = Concat<axis=1>(past, x)  y = Add(all, bias) }"""
    ),
    "a batch of 1 in truth": model_of("(float[n,6] x) => (float[] y) { y = Reshape(x, s) }", s=[1, 2, 3]),
    "a declared output": model_of("(float[n,m] x) => (float[7,5] y) { y = Exp(x) }"),
    "no ranks": model_of("(float[] x, float[] k) => (float[] y) { y = Conv<kernel_shape=[3,3]>(x, k) }"),
    "several at one node": model_of(
        "(float[?,?,?] x, float[?,?,?] w, float[?,?,?] r) => (float[] y) { y = LSTM<hidden_size=5>(x, w, r) }"
    ),
    "a position table": model_of(
        """(float[n] x) => (float[] y) { s = Size(x)  at = Range(zero, s, one)  y = Gather(table, at) }""",
        zero=0,
        one=1,
        table=(6, 2000),
    ),
    "a past that only one item may have": model_of(
        """(float[b,s,24] x, float[b,1,p,8] k, float[b,1,p,8] v, int32[b] last, int32 total) => (float[] y) {
        y, k2, v2 = com.microsoft.GroupQueryAttention<num_heads=1, kv_num_heads=1>(
            x, "", "", k, v, last, total) }"""
    ),
    "a longer sequence": model_of("(seq(float[2]) s) => (float[2] y) { y = SequenceAt(s, i) }", i=5),
}
VALUES = {
    "scales": '(float[1,2,4,4] x, float[4] s) => (float[] y) { y = Resize<mode="linear">(x, "", s) }',
    "declared scales": '(float[1,1,4,4] x, float[4] s) => (float[1,1,2,12] y) { y = Resize(x, "", s) }',
    "sizes": '(float[1,3,4,4] x, int64[4] s) => (float[] y) { y = Resize<mode="cubic">(x, "", "", s) }',
    "zero points of filters": """(uint8[1,1,4,4] x, float s, uint8 z, uint8[2,1,2,2] w,
        float[2] t, uint8[2] u) => (uint8[] y) { y = QLinearConv(x, s, z, w, t, u, s, z) }""",
    "a shape": "(float[2,3,4] x, int64[2] s) => (float[] y) { y = Reshape(x, s) }",
    "a shape through a cast": """(float[2,3] x, int32[3] s) => (float[] y) {
        t = Cast<to=7>(s)  y = Reshape(x, t) }""",
    "an index": "(float[1] x, int64 i) => (float y) { y = Gather(x, i) }",
    "distinct indices": """(float[4,3] x, int64[3,3] i, float[3,3] u) => (float[] y) {
        y = ScatterElements(x, i, u) }""",
    "axes": "(float[2,3] x, int64[2] a) => (float[] y) { y = Unsqueeze(x, a) }",
    "parts": "(float[7] x, int64[2] s) => (float[5] y, float[2] z) { y, z = Split(x, s) }",
    "a slice": "(float[5,3] x, int64[1] a, int64[1] b) => (float[] y) { y = Slice(x, a, b) }",
    "a range": "(int64 a, int64 b, int64 step) => (int64[] y) { y = Range(a, b, step) }",
    "a count": "(float[2,9] x, int64[1] k) => (float[2,4] y, int64[2,4] i) { y, i = TopK(x, k) }",
    "a threshold": """(float[1,6,4] boxes, float[1,1,6] scores, int64[1] n, float[1] iou) => (int64[] y) {
        t = NonMaxSuppression(boxes, scores, n, iou)  one = Constant<value_int=1>()  y = Add(t, one) }""",
    "a zero point": "(int32[5] x, float s, int32 z) => (float[5] y) { y = DequantizeLinear(x, s, z) }",
    "frequencies": """(int64 n, int64 length, int64 rate, float low, float high) => (float[] y) {
        y = MelWeightMatrix(n, length, rate, low, high) }""",
    "a logarithm": "(float[64] x) => (float[64] y) { t = Neg(x)  y = Log(t) }",
    "two domains": "(float[9] a, float[9] b) => (float[9] y) { p = Acosh(a)  q = Asin(b)  y = Add(p, q) }",
    "a large image": "(float[1,3,200,200] x) => (float[] y) { y = Sqrt(x) }",
    "equal values": "(float[4,4] a, float[4,4] b) => (bool[4,4] y) { y = Equal(a, b) }",
    "a test for NaN": "(float[4,4] x) => (bool[4,4] y) { y = IsNaN(x) }",
    "a loop's condition": """(float[1] x, int64 n, bool go) => (float[] y) {
        y = Loop(n, go) <body = b (int64 i, bool c) => (bool d, float[1] row) {
        d = Identity(c)  row = Exp(x) }> }""",
    "a shape in a branch": """(float[2,3] x, int64[2] s) => (float[] y) <bool c = {1}> { y = If(c) <
        then_branch = a () => (float[] p) { p = Reshape(x, s) },
        else_branch = b () => (float[] q) { q = Neg(x) }> }""",
}


@pytest.mark.parametrize("name", SIZES)
def test_open_dimensions_get_sizes_that_the_model_takes(name):
    tensors = tensors_for(SIZES[name])
    assert_exercised(SIZES[name], tensors)
    # A size of 1 would broadcast, and so be valid without fitting.
    assert all(tensor.shape[-1:] != (1,) for tensor in tensors.values())


@pytest.mark.parametrize("name", VALUES)
def test_seeded_values_suit_their_readers(name):
    model = model_of(VALUES[name])
    for seed in range(3):
        assert_exercised(model, tensors_for(model, seed=seed))


def test_given_sizes_win_and_the_rest_are_chosen():
    (inputs,) = sets_for(SIZES["past and sequence"], "s=3", "b=2")
    assert inputs.sizes == {"s": 3, "b": 2, **inputs.chosen}
    assert (inputs.chosen.keys(), inputs.sizes["p"] + 3) == ({"p", "total"}, inputs.sizes["total"])


def test_many_open_dimensions_stay_small():
    (x,) = tensors_for(model_of("(float[a,b,c,d,e,f,g,h,i] x) => (float[] y) { y = Relu(x) }")).values()
    assert 1000 < x.size <= 2**19


def test_values_that_work_are_the_plain_ones():
    tensors = tensors_for(model_of("(float[3,4] x, int64[2] n) => (float[] y) { y = Tile(x, n) }"), seed=5)
    assert np.array_equal(tensors["x"], seeded_floats((3, 4), np.dtype(np.float32), seed=5, position=0))
    assert tensors["n"].tolist() == [1, 1]


def test_a_node_that_nothing_suits_does_not_keep_the_others_from_their_values():
    text = "(float[2,3] a, float[8] x) => (float[] y, float[] z) { z = Reshape(a, s)  y = Log(x) }"
    assert (tensors_for(model_of(text, s=[5]))["x"] > 0).all()


def test_a_value_that_makes_a_node_too_large_to_compute_is_no_cure():
    text = """(float[1,7,768] x, int32[1] last, int32 total) => (float[] y) {
        y, k, v = com.microsoft.GroupQueryAttention<num_heads=1, kv_num_heads=1>(
            x, "", "", "", "", last, total) }"""
    tensors = tensors_for(model_of(text))
    assert (tensors["last"].item(), tensors["total"].item()) == (6, 7)


@pytest.mark.parametrize(("op", "source"), [("QuantizeLinear", "float"), ("DequantizeLinear", "float8e5m2")])
def test_a_scale_is_positive_and_the_zero_point_of_a_float8_is_zero(op, source):
    tensors = tensors_for(model_of(f"({source}[6] x, float s, float8e5m2 z) => (y) {{ y = {op}(x, s, z) }}"))
    assert tensors["z"] == 0 and tensors["s"] > 0 and tensors["x"].all()


def test_a_large_model_is_tried_without_its_arithmetic(monkeypatch):
    computed = []
    truths = ObstacleFinder.truths
    monkeypatch.setattr(
        ObstacleFinder,
        "truths",
        lambda self, node, tensors: computed.append(node.op) or truths(self, node, tensors),
    )
    text = "(float[n,?] x) => (float[] y) { a = MatMul(x, w)  y = Softmax(a) }"
    assert tensors_for(model_of(text, w=(1100, 1000)))["x"].shape == (1, 1100)
    assert computed == []


def test_a_flag_that_chooses_a_branch_gives_a_set_for_each_with_its_own_sizes():
    text = """(bool[1] flag, float[n] x) => (float[] y) { c = Not(flag)  y = If(c) <
        then_branch = a () => (float[] p) { p = MatMul(x, v) },
        else_branch = b () => (float[] q) { q = MatMul(x, w) }> }"""
    sets = sets_for(model_of(text, v=(5, 2), w=(7, 2)))
    assert {inputs.tensors["flag"].item(): inputs.sizes["n"] for inputs in sets} == {False: 5, True: 7}


def test_strings_are_the_words_that_the_model_knows_and_one_more():
    text = """(string[4] x) => (int64[4] y) {
        y = ai.onnx.ml.LabelEncoder<keys_strings=["a", "b", "c"], values_int64s=[1, 2, 3]>(x) }"""
    model = model_of(text)
    assert sorted(run(model, tensors_for(model))) == [-1, 1, 2, 3]


def test_a_model_that_refuses_unknown_words_gets_none():
    text = """(string[3] x) => (float[] y) {
        y = ai.onnx.ml.OneHotEncoder<cats_strings=["a", "b"], zeros=0>(x) }"""
    assert set(tensors_for(model_of(text))["x"]) == {"a", "b"}


def test_text_that_is_split_is_made_of_sentences():
    model = model_of("""(string[n] x) => (float[] y) {
        words = com.microsoft.Tokenizer<mark=0, mincharnum=1, pad_value="#", separators=[" "]>(x)
        y = TfIdfVectorizer<mode="TF", min_gram_length=1, max_gram_length=1, max_skip_count=0,
            ngram_counts=[0], ngram_indexes=[0, 1, 2], pool_strings=["cat", "dog", "eel"]>(words) }""")
    assert (run(model, tensors_for(model)) > 0).all()


def test_a_map_has_the_keys_that_the_model_knows_and_one_more():
    text = """(map(string, float) x) => (float[] y) {
        y = ai.onnx.ml.DictVectorizer<string_vocabulary=["a", "b"]>(x) }"""
    keys = containers.unwrap(tensors_for(model_of(text))["x"]).keys()
    assert len(keys) == 3 and keys > {"a", "b"}


def test_the_items_of_a_sequence_differ():
    text = "(seq(float[2,n]) x) => (float[] y) { y = ConcatFromSequence<axis=0>(x) }"
    y = run(model_of(text), tensors_for(model_of(text), "n=3"))
    assert (y.shape, len(np.unique(y))) == ((6, 3), 18)


@pytest.mark.parametrize(
    ("body", "code"),
    [("y = Sub(x, x)", 0), ("y = Trilu(x, far)", 0), ("y = ThresholdedRelu<alpha=1e9>(x)", 3)],
)
def test_zeros_get_a_verdict_only_if_no_values_could_change_them(ovcheck, tmp_path, body, code):
    onnx.save(model_of(f"(float[3,4] x) => (float[3,4] y) {{ {body} }}", far=9), tmp_path / "m.onnx")
    result = ovcheck("model", tmp_path / "m.onnx", "--provider", "cpu")
    assert result.code == code, result.out + result.err


def test_a_fault_at_the_chosen_size_is_not_searched_away(ovcheck, tmp_path, plant_in_cpu):
    onnx.save(model_of("(float[n] a) => (float[n] y) { y = Exp(a) }"), tmp_path / "m.onnx")
    plant_in_cpu("if y.size == 16: raise RuntimeError('not this size')")
    result = ovcheck("model", tmp_path / "m.onnx", "--provider", "cpu")
    assert (result.code, "not this size" in result.prose) == (1, True), result.out + result.err
