"""The references of ONNX Runtime's attention operators, their budgets, and what they leave open."""

import re

import numpy as np
import pytest

import ovcheck
from ovcheck.ir.node import Node
from ovcheck.judge.verdict import FIRST_FAULT, judge
from ovcheck.operators import registry
from ovcheck.operators.operator import NoReference
from ovcheck.operators.signature import Signature
from ovcheck.operators.validity import Invalid
from ovcheck.plan.probes import Overrides, probe_context, probe_experiment
from ovcheck.reference.node import node_truths
from tests.unfused_attention import UNFUSED, padded

ATTENTION, MULTI_HEAD, GROUP_QUERY, ROTARY = UNFUSED
FLOAT32 = np.dtype(np.float32)


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def call_of(op, outputs=1, **given):
    """Tensors are inputs, and the rest attributes."""
    tensors = {name: value for name, value in given.items() if isinstance(value, np.ndarray)}
    names = [formal.name if formal.name in tensors else "" for formal in Signature(op, 1).formals]
    attributes = {name: value for name, value in given.items() if name not in tensors and value is not None}
    return Node.make(op, 1, names, [f"y{at}" for at in range(outputs)], attributes), tensors


def truths(op, **given):
    node, tensors = call_of(op, **given)
    return [
        truth.take(0) for truth in node_truths(node, {key: x[None] for key, x in tensors.items()}).values()
    ]


def is_undefined(truth):
    return np.broadcast_to(truth.undefined, truth.value.shape)


@pytest.mark.parametrize("op", UNFUSED)
def test_each_probe_has_the_truths_of_the_unfused_graph(op):
    signature = Signature(op, 1)
    for probe in registry.operator(op).probes(probe_context(signature, FLOAT32)):
        block = probe_experiment(probe, signature, FLOAT32, Overrides()).points.first_block()
        wide = {name: x.astype(float) if x.dtype == FLOAT32 else x for name, x in block.tensors.items()}
        with np.errstate(all="ignore"):
            results = UNFUSED[op]({**block.subject.settings, **wide})
        for at, stacked in enumerate(node_truths(block.subject, block.stacks).values()):
            truth = stacked.take(0)
            wanted = padded(results[at], truth.value.shape)
            assert np.array_equal(is_undefined(truth), ~np.isfinite(wanted)), probe.hazard
            defined = np.isfinite(wanted)
            assert np.allclose(truth.value[defined], wanted[defined], 1e-9, 1e-12), probe.hazard


def status_on_cpu(folder, op, **given):
    node, tensors = call_of(op, **given)
    np.savez(folder / "inputs.npz", **tensors)
    inputs = {name: {"file": folder / "inputs.npz", "dtype": x.dtype.name} for name, x in tensors.items()}
    case = {
        "op": op,
        "dtype": tensors[node.inputs[0]].dtype.name,
        "attributes": dict(node.attributes),
        "inputs": inputs,
    }
    (run,) = ovcheck.run(case, providers=["cpu"]).runs
    return run.status


BERT = {  # two heads of a layer
    "input": normal(1, 128, 768),
    "weights": 0.04 * normal(768, 384),
    "bias": 0.1 * normal(384),
    "mask_index": np.int32([127]),
    "num_heads": 2,
}
CROSS = {
    "query": normal(1, 4, 128),
    "key": normal(1, 1500, 128),
    "value": normal(1, 1500, 64),
    "key_padding_mask": np.int32([1499]),
    "num_heads": 2,
}
DECODER = {
    "query": normal(1, 4, 960),
    "past_key": normal(1, 3, 256, 64),
    "past_value": normal(3, 256, 64)[None],
    "seqlens_k": np.int32([199]),
    "total_sequence_length": np.int32([200]),
    "cos_cache": np.cos(normal(256, 32)),
    "sin_cache": np.sin(normal(256, 32)),
    "head_sink": normal(9),
    "num_heads": 9,
    "kv_num_heads": 3,
    "do_rotary": 1,
    "local_window_size": 128,
    "softcap": 50.0,
    "outputs": 3,
}
HALF = {key: x.astype(np.float16) if np.asarray(x).dtype == FLOAT32 else x for key, x in DECODER.items()}
WINDOWS = [{"local_window_size": 127}, {"local_window_size": 129}]
LATE = {"position_ids": np.arange(197, 201)[None]}


@pytest.mark.parametrize(
    ("op", "given", "faults"),
    [
        (ATTENTION, BERT, [{"scale": 0.125 * 1.003}, {"mask_index": None}, {"bias": 1.01 * BERT["bias"]}]),
        (MULTI_HEAD, CROSS, [{"scale": 0.125 * 1.001}, {"key_padding_mask": None}]),
        (GROUP_QUERY, DECODER, [*WINDOWS, LATE, {"softcap": 0.0}, {"head_sink": None}]),
        (GROUP_QUERY, HALF, [*WINDOWS, LATE, {"scale": 0.125 * 1.05}]),
    ],
)
def test_at_a_real_size_the_cpu_provider_passes_and_a_planted_fault_does_not(op, given, faults, tmp_path):
    truth = truths(op, **given)[0]
    assert not is_undefined(truth).any()
    assert status_on_cpu(tmp_path, op, **given) == "ok"
    for fault in faults:
        assert judge(truths(op, **given | fault)[0].rounded(), truth).max() >= FIRST_FAULT, list(fault)


WINDOW = """
op: GroupQueryAttention
attributes: {num_heads: 1, kv_num_heads: 1, local_window_size: 2}
inputs:
  query: {shape: [1, 4, 24], random: {low: -1, high: 1}}
  seqlens_k: [3]
  total_sequence_length: 4
"""


@pytest.mark.parametrize(("window", "severity"), [(1, "serious"), (3, "convention")])
def test_only_the_window_of_earlier_releases_is_a_convention(window, severity, run_case, plant_in_graphs):
    def edit(graph, request):
        for attribute in (item for node in graph.node for item in node.attribute):
            if attribute.name == "local_window_size":
                attribute.i = window

    plant_in_graphs("cpu", edit)
    assert [item["severity"] for item in run_case(WINDOW, "--provider", "cpu").findings()] == [severity]


@pytest.mark.parametrize("tokens", [1, 16, 200])
@pytest.mark.parametrize("gain", [0.05, 0.3])
def test_a_float16_kernel_may_store_each_stage(tokens, gain):
    def stored(values):
        return values.astype(np.float16).astype(np.float32)

    x, weights = stored(normal(1, tokens, 128)), stored(gain * normal(128, 384))
    q, k, v = stored(x @ weights).reshape(tokens, 3, 4, 32).transpose(1, 2, 0, 3)
    scores = stored(stored(q * 32**-0.5) @ k.mT)
    powers = stored(np.exp(scores - scores.max(axis=-1, keepdims=True)))
    y = (stored(powers / powers.sum(axis=-1, keepdims=True)) @ v).swapaxes(0, 1).reshape(x.shape)
    (truth,) = truths(ATTENTION, input=x.astype(np.float16), weights=weights.astype(np.float16), num_heads=4)
    assert not is_undefined(truth).any()
    assert judge(y.astype(np.float16), truth).max() < FIRST_FAULT


SELF = {"input": normal(2, 3, 8), "weights": normal(8, 24), "num_heads": 2}
HEADS = {"query": normal(2, 3, 8), "key": normal(2, 4, 8), "value": normal(2, 4, 8), "num_heads": 2}
STEP = {
    "query": normal(2, 1, 64),
    "past_key": normal(2, 1, 6, 16),
    "past_value": normal(2, 1, 6, 16),
    "seqlens_k": np.int32([3, 1]),
    "total_sequence_length": np.int32([4]),
    "num_heads": 2,
    "kv_num_heads": 1,
    "outputs": 3,
}
TURN = {
    "input": normal(2, 3, 8),
    "position_ids": np.int64([1]),
    "cos_cache": normal(4, 2),
    "sin_cache": normal(4, 2),
}
CALLS = {ATTENTION: SELF, MULTI_HEAD: HEADS, GROUP_QUERY: STEP, ROTARY: TURN}


def test_only_a_query_that_sees_no_key_is_undefined():
    for filter_value in (-10000.0, -2.0):
        mask = np.int32([[0, 1, 1], [1, 1, 0]])
        (y,) = truths(ATTENTION, **SELF, mask_index=mask, unidirectional=1, mask_filter_value=filter_value)
        assert is_undefined(y).any(axis=2).tolist() == [[True, False, False], [False] * 3]


def test_what_no_token_fills_of_a_buffer_changes_nothing():
    past = STEP["past_key"].copy()
    past[0, :, 3:] = past[1, :, 1:] = np.nan
    clean, dirty = (
        truths(GROUP_QUERY, **STEP | changes) for changes in ({}, {"past_key": past, "past_value": past})
    )
    assert np.array_equal(clean[0].value, dirty[0].value)
    assert not is_undefined(dirty[0]).any()
    assert (~is_undefined(dirty[1]))[:, 0, :, 0].sum(axis=1).tolist() == [4, 2]


@pytest.mark.parametrize(
    ("op", "changes", "words"),
    [
        (ATTENTION, {"mask_index": np.int32([3, 4])}, r"position 4 is outside \[0, 3\]"),
        (ATTENTION, {"mask_index": np.full((2, 3), 2, np.int32)}, "only the values 0 and 1"),
        (GROUP_QUERY, {"seqlens_k": np.int32([3, 4])}, r"value 4 is outside \[0, 3\]"),
        (GROUP_QUERY, {"local_window_size": 0}, "window of 0"),
        (ROTARY, {"position_ids": np.int64([2])}, r"position 4 is outside \[0, 3\]"),
        (ROTARY, {"num_heads": 2, "rotary_embedding_dim": 2}, "wider cache"),
        (ROTARY, {"input": normal(1, 2, 3, 4), "num_heads": 3}, "heads that does not fit"),
        (ROTARY, {"num_heads": 3}, "heads that does not fit"),
        (ROTARY, {"num_heads": 1}, "not half as wide"),
        (ROTARY, {"num_heads": 1, "rotary_embedding_dim": 5}, "odd number"),
    ],
)
def test_a_call_with_no_documented_result_says_why(op, changes, words):
    for truth in truths(op, **CALLS[op] | changes):
        assert truth.wholly_undefined
        assert re.search(words, truth.why_undefined[0])


@pytest.mark.parametrize(
    ("op", "changes"),
    [
        (MULTI_HEAD, {"key_padding_mask": np.int32([2, 2, 0, 3, 6, 0, 2, 4])}),
        (GROUP_QUERY, {"query": normal(2, 1, 32), "key": normal(2, 0, 16), "value": normal(2, 0, 16)}),
        (ROTARY, {"scale": 2.0}),
    ],
)
def test_a_feature_with_no_reference_is_never_ignored(op, changes):
    with pytest.raises(NoReference, match="there is no reference for"):
        truths(op, **CALLS[op] | changes)


@pytest.mark.parametrize(
    ("op", "changes", "message"),
    [
        (ATTENTION, {"num_heads": 3}, "weights needs a hidden size that 3 heads divide, and has 8"),
        (ATTENTION, {"past": normal(2, 2, 2, 1, 4)}, "outputs need present, as there is a past"),
        (
            MULTI_HEAD,
            {"key_padding_mask": np.int32([[1] * 3] * 2)},
            r"shapes \[2\], \[8\], \[2, 4\], \[2, 3, 4\]",
        ),
        (
            GROUP_QUERY,
            {"query": normal(2, 1, 16)},
            "query needs a head size that is a multiple of 8, and has 4",
        ),
        (ATTENTION, {"do_rotary": 1, "rotary_embedding_dim": 3}, "rotary_embedding_dim must be even"),
        (GROUP_QUERY, {"do_rotary": 1}, "cos_cache is missing, which do_rotary needs"),
        (GROUP_QUERY, {"qk_output": 1}, "qk_output must be 0 without output_qk"),
        (ROTARY, {"position_ids": np.int64([[0, 1, 2]])}, r"position_ids needs the shape \[2, 3\]"),
    ],
)
def test_a_malformed_call_is_told_what_it_needs(op, changes, message):
    with pytest.raises(Invalid, match=message):
        truths(op, **CALLS[op] | changes)
