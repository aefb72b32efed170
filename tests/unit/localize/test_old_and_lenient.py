"""Models that old converters write, or that only a lenient runtime runs, get a verdict."""

import numpy as np
import onnx.parser
import pytest

IMAGE = "float[1,3,6,5] x"
WITHDRAWN = {
    "Affine": (7, IMAGE, "{ y = Affine <alpha = -2.5, beta = 0.5> (x) }"),
    "Scale": (7, IMAGE, "{ y = Scale <scale = 0.3> (x) }"),
    "ImageScaler": (8, IMAGE, "{ y = ImageScaler <scale = 0.25, bias = [0.5, -1.0, 2.0]> (x) }"),
    "ScaledTanh": (7, IMAGE, "{ y = ScaledTanh <alpha = -1.7, beta = 0.6> (x) }"),
    "ParametricSoftplus": (9, IMAGE, "{ y = ParametricSoftplus <alpha = 0.2, beta = 5.0> (x) }"),
    "Crop": (7, IMAGE, "{ y = Crop <border = [1, 2, 0, 1]> (x) }"),
    "Crop to a size": (7, IMAGE, "{ y = Crop <border = [1, 2, 0, 0], scale = [3, 2]> (x) }"),
    "DynamicSlice": (
        9,
        IMAGE,
        "<int64[1] s = {1}, int64[1] e = {-1}, int64[1] a = {2}> { y = DynamicSlice(x, s, e, a) }",
    ),
}
OLD = {"negative index": (9, IMAGE, "<int64[2] i = {-1, 0}> { y = Gather <axis = 2> (x, i) }")}
LENIENT = {
    "volume": (19, "float[1,1,3,2,2] x, float[1,2,4,2,3] grid", "{ y = GridSample(x, grid) }"),
    "pads beside auto_pad": (
        13,
        IMAGE,
        '{ y = MaxPool <kernel_shape = [2, 2], auto_pad = "SAME_UPPER", pads = [0, 0, 0, 0]> (x) }',
    ),
    "scalar shape": (13, "float[3,1] x", "<int64 size = {4}> { y = Expand(x, size) }"),
}
MODELS = WITHDRAWN | OLD | LENIENT


@pytest.fixture
def check(ovcheck, tmp_path):
    def call(opset, inputs, body, provider="cpu"):
        text = f'<ir_version: 9, opset_import: ["": {opset}]> g ({inputs}) => (float[] y) {body}'
        onnx.save(onnx.parser.parse_model(text), tmp_path / "net.onnx")
        return ovcheck("model", "net.onnx", "--provider", provider)

    return call


@pytest.mark.parametrize("name", MODELS)
def test_the_node_and_the_whole_are_judged(check, name):
    result = check(*MODELS[name])
    assert result.code == 0, result.out + result.err
    assert (result.run()["points"], result.run().get("unchecked", 0)) == (2, 0)


@pytest.mark.parametrize("name", ["ImageScaler", "ParametricSoftplus", "ScaledTanh"])
def test_a_small_error_in_a_withdrawn_operator_is_found(check, plant_in_graphs, name):
    def enlarge_the_factor(graph, request):
        for attribute in (item for node in graph.node for item in node.attribute):
            if attribute.name in ("alpha", "scale"):
                attribute.f *= 1.001

    plant_in_graphs("cpu", enlarge_the_factor)
    assert [finding["ops"] for finding in check(*WITHDRAWN[name]).findings()] == [[name]]


def test_another_meaning_of_an_early_negative_index_is_only_a_convention(check, plant_in_graphs):
    def clamp_the_indices(graph, request):
        for tensor in graph.initializer:
            indices = np.maximum(onnx.numpy_helper.to_array(tensor), 0)
            tensor.CopyFrom(onnx.numpy_helper.from_array(indices, tensor.name))

    plant_in_graphs("cpu", clamp_the_indices)
    assert [finding["severity"] for finding in check(*OLD["negative index"]).findings()] == ["convention"]


def test_following_celus_function_body_is_only_a_convention(check, plant_in_graphs):
    def use_the_body(graph, request):
        for node in [node for node in graph.node if node.op_type == "Celu"]:
            graph.initializer.append(onnx.numpy_helper.from_array(np.float32(-0.5), "alpha"))
            graph.node.remove(node)
            graph.node.append(onnx.helper.make_node("Div", [*node.input, "alpha"], ["scaled"]))
            graph.node.append(onnx.helper.make_node("Elu", ["scaled"], ["bent"]))
            graph.node.append(onnx.helper.make_node("Mul", ["bent", "alpha"], node.output))

    plant_in_graphs("cpu", use_the_body)
    result = check(12, IMAGE, "{ y = Celu <alpha = -0.5> (x) }")
    assert {finding["severity"] for finding in result.findings()} == {"convention"}


CONSTANT = (13, "", "{ y = Constant <value_floats = [1.5, 2.0, -3.0]> () }")


def test_a_model_of_constants_is_judged(check):
    result = check(*CONSTANT)
    assert (result.code, result.run()["points"]) == (0, 2)


def test_a_wrong_constant_is_named(check, plant_in_graphs):
    def reverse(graph, request):
        for attribute in (item for node in graph.node for item in node.attribute):
            attribute.floats.reverse()

    plant_in_graphs("cpu", reverse)
    assert [finding["ops"] for finding in check(*CONSTANT).findings()] == [["Constant"]]


def test_max_roi_pool_is_judged_on_regions_of_any_kind(run_case):
    """They lie partly outside the image, are reversed, and have corners halfway between two pixels."""
    corners = np.random.default_rng(0).integers(-6, 40, (200, 4))
    regions = np.column_stack([np.arange(200) % 2, corners]).tolist()
    image = "{shape: [2, 2, 17, 19], random: {mean: 0, std: 1}}"
    attributes = "{pooled_shape: [3, 7], spatial_scale: 0.5}"
    case = f"op: MaxRoiPool\nopset: 13\nattributes: {attributes}\ninputs: [{image}, {regions}]"
    assert run_case(case, "--provider", "cpu").run()["status"] == "ok"


def test_other_bins_are_only_a_convention(check, plant_in):
    plant_in("cpu", "y = y[..., ::-1].copy()")
    body = "<float[1,5] r = {0, 0, 0, 4, 5}> { y = MaxRoiPool <pooled_shape = [2, 2]> (image, r) }"
    result = check(13, "float[1,3,6,5] image", body)
    assert [finding["severity"] for finding in result.findings()] == ["convention"]


@pytest.fixture
def refusing_cpu(plant_in):
    plant_in("cpu", before="assert 'grid' not in feeds, 'the image must have rank 4'")


def test_a_provider_that_refuses_what_the_spec_forbids_has_declined(check, refusing_cpu):
    result = check(*LENIENT["volume"])
    assert (result.findings(), result.run(case="net")["status"]) == ([], "declined")


def test_its_refusal_of_more_nodes_is_only_a_convention(check, refusing_cpu):
    opset, inputs, _ = LENIENT["volume"]
    result = check(opset, inputs, "{ image = Exp(x) y = GridSample(image, grid) }")
    assert [finding["severity"] for finding in result.findings()] == ["convention"]
