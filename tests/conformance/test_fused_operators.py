"""ONNX Runtime's fused operators, against the graphs of standard operators that they replace."""

import numpy as np
import onnx.parser
import pytest
from onnx.reference import ReferenceEvaluator

from ovcheck.ir.node import Node
from ovcheck.ir.schemas import default_opset
from ovcheck.judge.verdict import FIRST_FAULT, Verdict, judge
from ovcheck.numerics import slices
from ovcheck.operators.constraints.fused import CONV_ACTIVATIONS, GEMM_ACTIVATIONS
from ovcheck.operators.operator import NoReference
from ovcheck.operators.validity import Invalid
from ovcheck.reference.node import node_truths

OWN = "com.microsoft."
RMS = "s = Mul(t, t) m = ReduceMean<axes=[-1]>(s) e = Constant<value_float=0.25>() f = CastLike(e, m) "
RMS += "v = Add(m, f) d = Sqrt(v) n = Div(t, d) y = Mul(n, g)"
ROWS = {"x": (2, 3, 17), "k": (3, 17), "g": (17,), "b": (17,), "c": (17,)}
PARAMETERS = {"alpha": 0.375, "beta": 0.75, "gamma": 1.5, "min": -0.5, "max": 2.0}


def number(name, value):
    return f"{name}0 = Constant<value_float={float(value)}>() {name} = CastLike({name}0, t) "


def activation(name, parameters):
    """From t to y."""
    if name == "Clip":
        return number("l", parameters["min"]) + number("h", parameters["max"]) + "y = Clip(t, l, h)"
    if plain := {"ScaledTanh": "Tanh", "ParametricSoftplus": "Softplus"}.get(name):
        factors = number("p", parameters["alpha"]) + number("q", parameters["beta"])
        return factors + f"u = Mul(t, q) v = {plain}(u) y = Mul(v, p)"
    attributes = ", ".join(f"{key}={value}" for key, value in parameters.items())
    return f"y = {name}{f'<{attributes}>' * bool(parameters)}(t)"


def cases():
    """The operator, its attributes, its inputs' shapes or values, its outputs, the opset and the graph."""
    rng = np.random.default_rng(0)
    epsilon, summed = {"epsilon": 0.25}, ["y", "", "", "t"]
    added, layer = "a = Add(x, k) t = Add(a, c) ", "y = LayerNormalization<epsilon=0.25>(t, g, b)"
    yield "SkipLayerNormalization", epsilon, ROWS, summed, 17, added + layer
    yield "SkipSimplifiedLayerNormalization", epsilon, {k: ROWS[k] for k in "xkgc"}, summed, 17, added + RMS
    yield "SimplifiedLayerNormalization", epsilon, {"t": (3, 17), "g": (17,)}, ["y"], 17, RMS
    ids = {name: rng.integers(0, 4, (2, 3), np.int32) for name in "ijl"}
    tables = {"i": ids["i"], "j": ids["j"], "w": (4, 17), "p": (4, 17), "s": (4, 17), "g": (17,), "b": (17,)}
    gathered = "x = Gather(w, i) k = Gather(p, l) c = Gather(s, j) "
    given = {**tables, "": None, "l": ids["l"]}
    yield "EmbedLayerNormalization", epsilon, given, ["y", "", "t"], 17, gathered + added + layer
    biased = {"x": (9, 17), "b": (17,)}
    yield "Gelu", {}, {"x": (67,)}, ["y"], 20, "y = Gelu(x)"
    yield "BiasGelu", {}, biased, ["y"], 20, "t = Add(x, b) y = Gelu(t)"
    yield "FastGelu", {}, biased, ["y"], 20, 't = Add(x, b) y = Gelu<approximate="tanh">(t)'
    quick = number("a", 1.702) + "u = Mul(t, a) v = Sigmoid(u) y = Mul(t, v)"
    yield "QuickGelu", {}, {"t": (67,)}, ["y"], 17, quick
    flags = {"transA": 1, "transBatchA": 1, "transBatchB": 1, "alpha": -0.375}
    turned = "u = Transpose<perm=[1,2,3,0]>(a) v = Transpose<perm=[1,2,0,3]>(b) t = MatMul(u, v) "
    scaled = turned + number("f", -0.375) + "y = Mul(t, f)"
    yield "FusedMatMul", flags, {"a": (5, 2, 3, 4), "b": (5, 2, 1, 6)}, ["y"], 17, scaled
    for name, keys in GEMM_ACTIVATIONS.items():
        own = {key: PARAMETERS[key] for key in keys}
        settings = {"activation": name, "transB": 1, "beta": 0.5}
        settings |= {f"activation_{key}": value for key, value in own.items()}
        text = "t = Gemm<transB=1, beta=0.5>(a, b, c) " + activation(name, own)
        yield "FusedGemm", settings, {"a": (7, 3), "b": (9, 3), "c": (9,)}, ["y"], 17, text
    for name, keys in CONV_ACTIVATIONS.items():
        own = {key: PARAMETERS[key] for key in keys}
        settings = {"activation": name, "group": 2, "pads": [1, 0]}
        settings |= {"activation_params": list(own.values())} if own else {}
        shapes = {"x": (2, 2, 9), "w": (4, 1, 2), "b": (4,), "z": (2, 4, 9)}
        text = "c = Conv<group=2, pads=[1,0]>(x, w, b) t = Add(c, z) " + activation(name, own)
        yield "FusedConv", settings, shapes, ["y"], 17, text


CASES = {f"{case[0]}-{case[1].get('activation', '')}".rstrip("-"): case for case in cases()}


def drawn(inputs, dtype):
    rng = np.random.default_rng(1)
    return {k: rng.normal(size=v).astype(dtype) if isinstance(v, tuple) else v for k, v in inputs.items()}


def truths(name, tensors, outputs=("y",), **attributes):
    op = name if name.startswith("Simplified") else OWN + name
    node = Node.make(op, default_opset(op), list(tensors), outputs, attributes)
    return node_truths(node, {key: np.asarray(item)[None] for key, item in tensors.items() if key})


def unfused(tensors, outputs, opset, text):
    """In the tensors' own dtypes."""
    feeds, results = {key: item for key, item in tensors.items() if key}, list(filter(None, outputs))
    ports = (", ".join(f"float[] {name}" for name in names) for names in (feeds, results))
    model = '<ir_version: 9, opset_import: ["": {}]> g ({}) => ({}) {{ {} }}'.format(opset, *ports, text)
    return dict(
        zip(results, ReferenceEvaluator(onnx.parser.parse_model(model)).run(None, feeds), strict=True)
    )


def worst(got, truth):
    return judge(np.asarray(got, truth.dtype)[None], truth).max()


@pytest.mark.parametrize("case", CASES)
def test_a_reference_is_the_unfused_graph_and_its_budget_catches_a_small_error(case):
    name, attributes, inputs, outputs, opset, text = CASES[case]
    for dtype, error in ((np.float32, 1e-4), (np.float16, 0.03)):
        tensors = drawn(inputs, dtype)
        wide = {k: v.astype(np.float64) if k and v.dtype == dtype else v for k, v in tensors.items()}
        exact = unfused(wide, outputs, opset, text)
        for key, truth in truths(name, tensors, outputs, **attributes).items():
            np.testing.assert_allclose(truth.value[0], exact[key], rtol=1e-6, atol=1e-6)
            assert not np.any(truth.undefined)
            assert worst(exact[key], truth) < FIRST_FAULT
            assert worst(exact[key] * (1 + error), truth) >= FIRST_FAULT
    tensors = drawn(inputs, np.float32)
    rounding = unfused(tensors, outputs, opset, text)["y"]
    assert worst(rounding, truths(name, tensors, outputs, **attributes)["y"]) < FIRST_FAULT


@pytest.mark.parametrize(
    "case",
    ["SkipLayerNormalization", "EmbedLayerNormalization", "FusedMatMul", "FusedConv-Sigmoid", "BiasGelu"],
)
def test_slices_give_the_same_truth(case, monkeypatch):
    name, attributes, inputs, outputs, *_ = CASES[case]
    whole = truths(name, drawn(inputs, np.float32), outputs, **attributes)
    monkeypatch.setattr(slices, "SLICE_ELEMENTS", 20)
    for key, truth in truths(name, drawn(inputs, np.float32), outputs, **attributes).items():
        np.testing.assert_allclose(truth.value, whole[key].value, rtol=1e-12)
        np.testing.assert_allclose(truth.allowance(), whole[key].allowance(), rtol=1e-6)


def test_a_float16_sum_may_be_rounded_before_it_is_normalized_or_not():
    tensors = drawn({"x": (8, 17), "k": (8, 17), "g": (17,), "c": (17,)}, np.float16)
    tensors["x"] += 100
    tensors["c"] -= 100
    truth = truths("SkipSimplifiedLayerNormalization", tensors)["y"]
    x, skip, gamma, bias = tensors.values()
    for total in (x + skip + bias, x + bias + skip, x + (skip + bias), x.astype(np.float32) + skip + bias):
        total = total.astype(np.float32)
        assert worst(total / np.sqrt(np.mean(total**2, -1, keepdims=True)) * gamma, truth) == Verdict.OK


def test_fast_gelu_may_use_its_documented_constants_but_not_erf():
    x = np.linspace(-6, 6, 241)
    truth = truths("FastGelu", {"x": x})["y"]
    assert worst(0.5 * x * (1 + np.tanh(0.797885 * x + 0.035677 * x**3)), truth) < FIRST_FAULT
    assert worst(truths("Gelu", {"x": x})["y"].value[0], truth) >= FIRST_FAULT


def test_an_activation_that_is_flat_passes_no_error_on():
    tensors = {"a": np.float32([[1000, -1001]]), "b": np.float32([[1], [1]])}
    truth = truths("FusedGemm", tensors, activation="Relu")["y"]
    assert (worst([[0]], truth), worst([[1e-6]], truth)) == (Verdict.OK, Verdict.VALUE)


def test_the_drift_of_a_long_sum_passes_through_the_later_steps():
    row = np.full((1, 50_000), 0.7, np.float32)
    in_order = np.cumsum(row)[-1]
    tensors = {"a": row, "b": np.ones_like(row).T}
    for truth, factor in (
        (truths("FusedMatMul", tensors, alpha=-0.5)["y"], -0.5),
        (truths("FusedGemm", tensors, activation="Relu")["y"], 1),
    ):
        assert worst([[in_order * factor]], truth) == Verdict.IMPRECISE
        assert worst([[35_000 * 1.002 * factor]], truth) == Verdict.VALUE


def test_an_activation_of_a_later_release_has_no_reference():
    with pytest.raises(NoReference, match="no reference for the fused activation Mish"):
        truths("FusedGemm", drawn({"a": (2, 2), "b": (2, 2)}, np.float32), activation="Mish")


def embedded(**changes):
    tensors = drawn({"i": np.zeros((3, 3), np.int32), "": None, "w": (4, 5), "p": (3, 5)}, np.float32)
    names, values = [*tensors, "", "g", "b", "m"], tensors | {"g": tensors["w"][0], "b": tensors["w"][1]}
    values |= {"m": np.int32([[1, 1, 0], [1, 0, 1], [0, 0, 0]])} | changes
    node = Node.make(OWN + "EmbedLayerNormalization", 1, names, ["y", "n"], {})
    return node_truths(node, {key: item[None] for key, item in values.items() if key})


def test_a_mask_with_a_hole_and_an_id_out_of_range_are_undefined():
    index = embedded()["n"]
    assert index.undefined.tolist() == [[False, True, False]]
    assert index.value[~index.undefined].tolist() == [2, 0]
    (why,) = embedded(i=np.full((3, 3), 4, np.int32))["y"].why_undefined
    assert "the id 4 is outside [0, 3]" in why


def test_only_the_rows_that_are_looked_up_are_widened():
    endless = np.broadcast_to(np.arange(5, dtype=np.float32), (2**31 - 1, 5))
    assert np.isfinite(embedded(w=endless)["y"].value).all()


@pytest.mark.parametrize(
    ("name", "shapes", "attributes", "words"),
    [
        ("SkipLayerNormalization", [(2, 3, 4), (2, 1, 4), (4,)], {}, "skip needs the shape of input"),
        ("BiasGelu", [(2, 3), (1,)], {}, "B needs 3 values"),
        ("FusedMatMul", [(2, 3), (3, 2)], {"transBatchA": 1}, "rank 3 or more, for transBatchA"),
        ("FusedMatMul", [(2, 3), (3, 2)], {"transA": 1}, "the inner size of A, 2"),
        ("FusedGemm", [(2, 3), (3, 2)], {"activation": "Elu"}, "Elu needs activation_alpha"),
        ("FusedGemm", [(2, 3), (3, 2)], {"activation": "Rleu"}, "Did you mean Relu"),
        ("FusedConv", [(1, 1, 3), (1, 1, 1)], {"activation": "Clip"}, "activation_params: [min, max]"),
        ("FusedConv", [(1, 1, 3), (1, 1, 1), (1,), (1, 1, 1)], {}, "Z needs the shape [1, 1, 3]"),
    ],
)
def test_what_the_runtime_refuses_breaks_a_constraint(name, shapes, attributes, words):
    with pytest.raises(Invalid) as caught:
        truths(name, drawn(dict(zip("abcd", shapes, strict=False)), np.float32), **attributes)
    assert words in str(caught.value)
