"""The outputs that a call of ONNX Runtime's operators gets, and when its pass says too little."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from ovcheck.ir.node import Node
from ovcheck.reference.node import node_truths
from ovcheck.reference.signal import NEAR, WIDEST_ALLOWANCE, allowance_share, error_share

CPU = "--provider", "cpu"


def case_of(op, attributes, inputs, **shapes):
    normal = [f"{name}: {{shape: {shape}, random: {{mean: 0, std: 1}}}}" for name, shape in shapes.items()]
    return f"op: {op}\nattributes: {{{attributes}}}\ninputs: {{{', '.join([*inputs, *normal])}}}"


TOKEN, STATE = [1, 1, 8], [1, 2, 3, 4]
TABLES = {"word_embedding": [2, 4], "position_embedding": [2, 4], "gamma": [4], "beta": [4]}
IDS = ["input_ids: {value: [[0, 1]]}"]
LENGTHS = ["seqlens_k: [1]", "total_sequence_length: 2"]


@pytest.mark.parametrize(
    "case",
    [
        case_of(
            "MultiHeadAttention",
            "num_heads: 2",
            [],
            query=TOKEN,
            key=TOKEN,
            value=TOKEN,
            past_key=STATE,
            past_value=STATE,
        ),
        case_of(
            "com.microsoft.Attention",
            "num_heads: 2",
            [],
            input=TOKEN,
            weights=[8, 24],
            bias=[24],
            past=[2, *STATE],
        ),
        case_of(
            "GroupQueryAttention", "num_heads: 1, kv_num_heads: 1, qk_output: 2", LENGTHS, query=[1, 2, 24]
        ),
        case_of("EmbedLayerNormalization", "", IDS, **TABLES),
        case_of("EmbedLayerNormalization", "mask_index_type: 0", IDS, **TABLES),
    ],
)
def test_a_case_that_names_no_outputs_gets_those_that_it_needs(run_case, case):
    assert run_case(case, *CPU).run()["status"] == "ok"


def test_to_need_an_optional_mask_index_is_no_serious_fault(run_case):
    case = """
        graph: |
          g (int32[1, 2] i, float[2, 4] w, float[2, 4] p, float[4] a, float[4] b) => (float[1, 2, 4] y) {
            y = com.microsoft.EmbedLayerNormalization(i, "", w, p, "", a, b)
          }
    """
    assert [item["severity"] for item in run_case(case, *CPU).findings()] == ["convention"]


def test_a_models_node_with_a_wide_allowance_passes_only_near_an_honest_result(ovcheck, plant_in):
    """Each block has one large value, whose weight is zero."""
    rng = np.random.default_rng(0)
    x, packed = rng.normal(size=(32, 64)).astype(np.float32), rng.integers(0, 256, (32, 2, 16), np.uint8)
    x[:, ::32], packed[..., 0] = 40, 0x88
    weights = {"b": packed, "scales": np.ones(64, np.float32)}
    settings = {"K": 64, "N": 32, "block_size": 32, "accuracy_level": 4}
    node = Node.make("com.microsoft.MatMulNBits", 1, ["x", *weights], ["y"], settings)
    stacks = {name: tensor[None] for name, tensor in {"x": x, **weights}.items()}
    truth = node_truths(node, stacks)["y"]
    assert allowance_share(truth, stacks) > WIDEST_ALLOWANCE
    step = np.float32(40 / 127)
    coarse = node_truths(node, stacks | {"x": np.rint(stacks["x"] / step) * step})["y"]
    assert error_share(coarse.rounded(), truth, stacks) > NEAR

    ports = ([helper.make_tensor_value_info(name, 1, [32, size])] for name, size in (("x", 64), ("y", 32)))
    constants = [numpy_helper.from_array(tensor, name) for name, tensor in weights.items()]
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph([node.proto], "g", *ports, constants)
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), "m.onnx")
    np.savez("x.npz", x=x)
    command = "model", "m.onnx", "--input", "x.npz", *CPU
    right = ovcheck(*command)
    assert (right.code, "1 of 1 node judged alone" in right.prose) == (0, True), right.prose

    plant_in("cpu", "y *= 0.96")
    wide = ovcheck(*command)
    assert not wide.findings()
    assert wide.code == 3
    assert "a pass says too little" in wide.prose
