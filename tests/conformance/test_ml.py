"""The `ai.onnx.ml` references, against onnx.reference and the CPU provider, and in `ovcheck model`."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from ovcheck.ir.node import Node
from ovcheck.judge.verdict import FIRST_FAULT, judge
from ovcheck.operators.onnx_reference import evaluate_node
from ovcheck.operators.operator import NoReference
from ovcheck.operators.validity import Invalid
from ovcheck.reference.node import node_truths

ML = "ai.onnx.ml"
RANDOM = np.random.default_rng(0)
# Halves, so that many features equal a threshold.
X = (RANDOM.integers(-4, 5, (40, 4)) / 2).astype(np.float32)
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]


def floats(count):
    return RANDOM.normal(size=count).astype(np.float32).tolist()


def make(op, inputs=("X",), outputs=None, **attributes):
    outputs = outputs or (["label", "scores"] if op.endswith("Classifier") else ["Y"])
    return helper.make_node(op, inputs, outputs, name=op, domain=ML, **attributes)


def trees(votes, targets, weights=floats, count=6):
    """Trees of three branches and four leaves, each leaf with a vote for every target."""
    leaves = [
        (tree, leaf, target) for tree in range(count) for leaf in range(3, 7) for target in range(targets)
    ]
    return {
        "nodes_treeids": np.repeat(range(count), 7).tolist(),
        "nodes_nodeids": [*range(7)] * count,
        "nodes_modes": [mode for tree in range(count) for mode in [MODES[tree % 6]] * 3 + ["LEAF"] * 4],
        "nodes_featureids": RANDOM.integers(0, 4, 7 * count).tolist(),
        "nodes_values": (RANDOM.integers(-2, 3, 7 * count) / 2).tolist(),
        "nodes_truenodeids": [1, 3, 5, 0, 0, 0, 0] * count,
        "nodes_falsenodeids": [2, 4, 6, 0, 0, 0, 0] * count,
        "nodes_missing_value_tracks_true": [1] * 7 * count,
        **dict(
            zip(
                (f"{votes}_{name}" for name in ("treeids", "nodeids", "ids")),
                zip(*leaves, strict=True),
                strict=True,
            )
        ),
        f"{votes}_weights": weights(len(leaves)),
    }


def shares(count):
    return (RANDOM.integers(0, 2, count) / 6).tolist()  # so that votes tie


def vectors(kernel, count=6):
    return {"kernel_type": kernel, "kernel_params": [0.3, 0.5, 3.0], "support_vectors": floats(4 * count)}


def svc(kernel, classes, **more):
    pairs = classes * (classes - 1) // 2
    sizes = {"vectors_per_class": [6 // classes] * classes, "classlabels_ints": [4, 2, 9][:classes]}
    weights = {"coefficients": floats(6 * (classes - 1)), "rho": floats(pairs)}
    return make("SVMClassifier", **vectors(kernel), **sizes, **weights, **more)


def ensemble(aggregate):
    return make(
        "TreeEnsemble",
        n_targets=1,
        aggregate_function=aggregate,
        tree_roots=[0, 2],
        nodes_modes=numpy_helper.from_array(np.uint8([0, 6, 6])),
        nodes_featureids=[0, 1, 2],
        nodes_splits=numpy_helper.from_array(np.float32([0.5, 0, 0])),
        membership_values=numpy_helper.from_array(np.float32([1, 2, np.nan, 0.5, np.nan])),
        nodes_truenodeids=[1, 0, 3],
        nodes_trueleafs=[0, 1, 1],
        nodes_falsenodeids=[2, 1, 4],
        nodes_falseleafs=[1, 1, 1],
        leaf_targetids=[0] * 5,
        leaf_weights=numpy_helper.from_array(np.float32(floats(5))),
    )


THREE, TWO = {"classlabels_int64s": [7, 3, 5]}, {"classlabels_int64s": [0, 1]}
LINEAR = {"coefficients": floats(12), "intercepts": floats(3)}
SCALER = {"offset": floats(4), "scale": floats(4)}
FOREST = trees("class", 3, shares)
NODES = [
    make("Scaler", **SCALER),
    *(make("Normalizer", norm=norm) for norm in ("L1", "L2")),
    make("Imputer", imputed_value_floats=floats(4), replaced_value_float=0.5),
    make("Binarizer", threshold=0.5),
    make("FeatureVectorizer", ["X", "X"], inputdimensions=[4, 4]),
    make("LabelEncoder", keys_floats=[0.5, 1.0], values_int64s=[8, 9], default_int64=-2),
    make("LinearRegressor", targets=3, **LINEAR),
    *(
        make("LinearClassifier", classlabels_ints=[7, 3, 5], post_transform=transform, **LINEAR)
        for transform in ("NONE", "LOGISTIC", "SOFTMAX")
    ),
    *(
        make(
            "SVMRegressor", n_supports=6, coefficients=floats(6), rho=[0.1], one_class=one, **vectors(kernel)
        )
        for kernel, one in (("LINEAR", 0), ("POLY", 0), ("RBF", 1), ("SIGMOID", 0))
    ),
    svc("RBF", 3),
    svc("POLY", 2),
    *(
        make(
            "TreeEnsembleRegressor",
            n_targets=2,
            aggregate_function=how,
            base_values=floats(2),
            **trees("target", 2),
        )
        for how in ("SUM", "AVERAGE", "MIN", "MAX")
    ),
    make("TreeEnsembleClassifier", **FOREST, **THREE),
    make(
        "TreeEnsembleClassifier",
        post_transform="SOFTMAX",
        base_values=floats(3),
        **trees("class", 3),
        **THREE,
    ),
    make("TreeEnsembleClassifier", **trees("class", 1, shares), **TWO),
    make("TreeEnsembleClassifier", post_transform="LOGISTIC", base_values=[0.3], **trees("class", 1), **TWO),
    *map(ensemble, range(4)),
]
# Here onnx.reference departs from the spec or from libsvm.
BEYOND_ONNX_REFERENCE = [
    make("Normalizer", norm="MAX"),
    make("OneHotEncoder", cats_int64s=[-1, 0, 2]),
    svc("RBF", 3, prob_a=[-2.0, -1.0, -3.0], prob_b=floats(3)),
]


def opsets(proto):
    return {"": 18, ML: {"TreeEnsemble": 5, "LabelEncoder": 4}.get(proto.op_type, 3)}


def truths(proto, x=X):
    return node_truths(Node(proto, opsets(proto)), {"X": x[None]})


def save(nodes, outputs, imports=None, weights=()):
    ports = [helper.make_tensor_value_info("X", TensorProto.FLOAT, ["n", 4])]
    graph = helper.make_graph(nodes, "g", ports, [], weights)
    versions = [helper.make_opsetid(*item) for item in (imports or opsets(nodes[0])).items()]
    model = helper.make_model(graph, opset_imports=versions, ir_version=9)
    inferred = {port.name: port for port in onnx.shape_inference.infer_shapes(model).graph.value_info}
    for name in outputs:
        model.graph.output.append(
            inferred.get(name) or helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
        )
    onnx.save(model, "m.onnx")
    np.savez("x.npz", X=X)
    return "model", "m.onnx", "--input", "x.npz", "--provider", "cpu"


def pipeline(labels):
    """As skl2onnx writes a scaler and a forest."""
    nodes = [
        make("Scaler", outputs=["scaled"], **SCALER),
        make("TreeEnsembleClassifier", ["scaled"], **FOREST, **labels),
        helper.make_node("Identity", ["label"], ["output_label"]),
        make("ZipMap", ["scores"], ["output_probability"], **labels),
    ]
    return save(nodes, ["output_label", "output_probability"])


@pytest.mark.parametrize("proto", NODES, ids=lambda proto: proto.op_type)
def test_onnx_reference_is_within_the_budget(proto):
    results = evaluate_node(Node(proto, opsets(proto)), {"X": X})
    for name, truth in truths(proto).items():
        got = results[name].astype(truth.dtype)[None]
        assert truth.fits(got)
        assert judge(got, truth).max() < FIRST_FAULT
        # The budget is no excuse for an error of 1%, nor for another label.
        spoiled = got + 1 if name == "label" or got.dtype.kind == "i" else got * np.float32(1.01)
        assert np.mean(judge(spoiled, truth)[got != 0] >= FIRST_FAULT) > 0.5


@pytest.mark.parametrize("version", [3, 4, 5])
def test_the_cpu_provider_raises_no_false_alarm(ovcheck, version):
    nodes = []
    for number, proto in enumerate(NODES + BEYOND_ONNX_REFERENCE):
        if opsets(proto)[ML] == version:
            nodes.append(own := onnx.NodeProto.FromString(proto.SerializeToString()))
            own.name, own.output[:] = f"n{number}", [f"{name}{number}" for name in proto.output]
    result = ovcheck(*save(nodes, [name for node in nodes for name in node.output]))
    assert (result.code, [run["status"] for run in result.runs()]) == (0, ["ok"]), result.out


@pytest.mark.parametrize("labels", [THREE, {"classlabels_strings": ["a", "b", "c"]}])
def test_a_pipeline_is_judged_in_full_and_a_planted_fault_is_named(ovcheck, plant_in_graphs, labels):
    result = ovcheck(*pipeline(labels), "--min-coverage", 1)
    assert (result.code, result.run(case="m")["status"]) == (0, "ok"), result.out
    assert "not judged" not in result.prose

    def raise_a_leaf(graph, request):
        for attribute in (item for node in graph.node for item in node.attribute):
            if attribute.name == "class_weights":
                attribute.floats[0] += 0.001

    plant_in_graphs("cpu", raise_a_leaf)
    result = ovcheck(*pipeline(labels), "--save-cases", "cases", "--repro", "repro")
    assert (result.code, [finding["nodes"] for finding in result.findings()]) == (
        1,
        [["TreeEnsembleClassifier"]],
    )
    assert ovcheck("run", "cases", "--provider", "cpu").code == 1


def test_only_tied_classes_may_swap():
    proto = make("LinearClassifier", classlabels_ints=[1, 2, 3], coefficients=np.eye(3).ravel().tolist())
    both = truths(proto, np.float32([[1, 1, 0], [1, 0.999, 0]]))["label"]
    assert (judge(np.int64([[2, 2]]), both) >= FIRST_FAULT).tolist() == [[False, True]]
    tie = truths(proto, np.float32([[1, 1, 0]]))["label"]
    assert [judge(np.int64([[n]]), tie).item() >= FIRST_FAULT for n in (1, 2, 3)] == [False, False, True]
    assert not tie.wholly_undefined


def test_a_string_label_may_not_swap_with_the_tie_of_another_row():
    proto = make("LinearClassifier", classlabels_strings=[*"abcd"], coefficients=np.eye(4).ravel().tolist())
    ties = truths(proto, np.float32([[1, 1, 0, 0], [0, 0, 1, 1]]))["label"]
    assert (judge(np.array([["b", "b"]], object), ties) >= FIRST_FAULT).tolist() == [[False, True]]


def test_a_missing_value_takes_the_branch_that_the_node_names():
    attributes = trees("target", 1, lambda count: [1.0, 2.0, 3.0, 4.0], count=1)
    for tracks, leaf in ((1, 1), (0, 4)):
        attributes["nodes_missing_value_tracks_true"] = [tracks] * 7
        proto = make("TreeEnsembleRegressor", n_targets=1, **attributes)
        assert truths(proto, np.full((1, 4), np.nan, np.float32))["Y"].value.item() == leaf


def test_features_are_picked_from_the_last_axis(ovcheck):
    proto, indices = make("ArrayFeatureExtractor", ["X", "at"]), np.int64([3, 0])
    truth = node_truths(Node(proto, opsets(proto)), {"X": X[None], "at": indices[None]})["Y"]
    assert np.array_equal(truth.rounded()[0], X[:, [3, 0]])
    assert ovcheck(*save([proto], ["Y"], weights=[numpy_helper.from_array(indices, "at")])).code == 0


@pytest.mark.parametrize(
    "proto",
    [
        make("LinearClassifier", coefficients=floats(4), classlabels_ints=[0, 1]),
        make("TreeEnsembleClassifier", **trees("class", 1), **TWO),
    ],
)
def test_what_the_spec_leaves_open_has_no_reference(proto):
    with pytest.raises(NoReference, match="the spec does not"):
        truths(proto)


@pytest.mark.parametrize("transform", ["SOFTMAX_ZERO", "PROBIT"])
def test_the_transforms_that_the_spec_only_names_have_their_usual_meaning(transform):
    weights = [0.2, 0.0, 0.9]
    proto = make("LinearRegressor", targets=3, coefficients=weights, post_transform=transform)
    (truth,) = truths(proto, np.ones((1, 1), np.float32)).values()
    expected = {"SOFTMAX_ZERO": [0.331812, 0, 0.668188], "PROBIT": [-0.841621, np.nan, 1.281552]}[transform]
    judged = np.where(truth.undefined, np.nan, truth.value).ravel()
    assert np.allclose(judged, expected, atol=1e-6, equal_nan=True)


def test_logistic_applies_to_a_sum_of_positive_weights_too():
    forest = trees("class", 1, lambda count: [2.0] * count, count=1)
    label, scores = truths(
        make("TreeEnsembleClassifier", post_transform="LOGISTIC", **forest, **TWO)
    ).values()
    assert np.allclose(scores.value, [0.11920292, 0.8807971])
    assert (np.unique(label.value).tolist(), np.any(label.undefined)) == (
        TWO["classlabels_int64s"][1:],
        False,
    )


def changed(proto, **changes):
    """None removes an attribute."""
    attributes = {item.name: helper.get_attribute_value(item) for item in proto.attribute} | changes
    return make(proto.op_type, proto.input, **attributes)


@pytest.mark.parametrize("proto", NODES + BEYOND_ONNX_REFERENCE, ids=lambda proto: proto.op_type)
def test_a_list_that_is_left_out_or_too_long_breaks_a_constraint(proto):
    optional = {"intercepts", "base_values", "kernel_params", "nodes_missing_value_tracks_true"}
    for item in proto.attribute:
        if isinstance(values := helper.get_attribute_value(item), list):
            if item.name not in optional:
                with pytest.raises(Invalid):
                    truths(changed(proto, **{item.name: None}))
            if item.name not in ("cats_int64s", "tree_roots") and not (
                proto.op_type == "TreeEnsembleClassifier" and item.name.startswith("classlabels")
            ):
                with pytest.raises(Invalid):
                    truths(changed(proto, **{item.name: values * 3}))


STUMP = make("TreeEnsembleRegressor", n_targets=1, **trees("target", 1, count=1))


@pytest.mark.parametrize(
    ("proto", "changes", "words"),
    [
        (STUMP, {"nodes_featureids": [4] * 7}, "cannot hold 4, as X has 4 features"),
        (STUMP, {"nodes_truenodeids": [1, 9, 5, 0, 0, 0, 0]}, "names the node 9"),
        (STUMP, {"nodes_truenodeids": [1, 0, 5, 0, 0, 0, 0]}, "form a cycle"),
        (STUMP, {"nodes_nodeids": [0] * 7}, "two nodes of a tree one id"),
        (STUMP, {"nodes_modes": ["LEAVE"] * 7}, "Did you mean LEAF"),
        (STUMP, {"target_ids": [1] * 4}, "target_ids cannot hold 1"),
        (STUMP, {"n_targets": None}, "n_targets is missing"),
        (STUMP, {"post_transform": "LOGIT"}, "Did you mean LOGISTIC"),
        (ensemble(1), {"nodes_truenodeids": [0, 0, 3]}, "form a cycle"),
        (ensemble(1), {"nodes_falsenodeids": [5, 1, 4]}, "nodes_falsenodeids cannot hold 5"),
        (ensemble(1), {"membership_values": None}, "needs 2 sets"),
        (make("Imputer"), {"imputed_value_int64s": [1]}, "does not suit an X of float32"),
    ],
)
def test_a_mistake_in_a_node_is_named(proto, changes, words):
    with pytest.raises(Invalid, match=words):
        truths(changed(proto, **changes))


def test_the_single_zero_that_skl2onnx_writes_is_no_mistake(ovcheck):
    nodes = [
        make("TreeEnsembleClassifier", base_values=[0.0], **FOREST, **THREE),
        make("LinearRegressor", targets=3, coefficients=floats(12), intercepts=[0.0]),
    ]
    result = ovcheck(*save(nodes, ["scores", "Y"]), "--min-coverage", 1)
    assert result.code == 0, result.out
