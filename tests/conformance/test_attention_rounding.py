"""The allowance of the fused attention operators holds for honest kernels, and for little else."""

import numpy as np
import pytest

from ovcheck.judge.verdict import FIRST_FAULT, judge
from tests.conformance.test_onnxruntime_attention import ATTENTION, GROUP_QUERY, MULTI_HEAD, truths

DATA = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "positive": lambda rng, shape: rng.uniform(size=shape),
    "offset": lambda rng, shape: 1 + 0.002 * rng.normal(size=shape),
    "constant": lambda rng, shape: np.full(shape, rng.normal()),
    "two values": lambda rng, shape: rng.choice(rng.normal(size=2), shape),
    "two rows": lambda rng, shape: rng.normal(size=(2, shape[-1]))[rng.integers(2, size=shape[:-1])],
    "outliers": lambda rng, shape: rng.normal(size=shape) * np.exp(rng.normal(size=shape[-1])),
}


def random_call(seed, dtype):
    rng = np.random.default_rng(seed)
    op = (ATTENTION, MULTI_HEAD, GROUP_QUERY)[seed % 3]
    tokens, size = int(rng.choice([1, 5, 40, 170, 400])), int(rng.choice([8, 24, 64]))
    gain, kind, width = rng.choice([0.05, 0.5, 1, 3, 8]), DATA[rng.choice(list(DATA))], 2 * size

    def data(*shape, gain=1.0, kind=kind):
        return (gain * kind(rng, shape)).astype(dtype)

    given = {"num_heads": 2}
    if op == ATTENTION:
        hidden, of_weights = int(rng.choice([4, 64, 300])), rng.choice([kind, DATA["normal"]])
        weights = data(hidden, 3 * width, gain=gain / np.sqrt(hidden), kind=of_weights)
        given |= {"input": data(1, tokens, hidden), "weights": weights}
    else:
        key = data(1, tokens, width, gain=gain)
        value = key if rng.random() < 0.3 else data(1, tokens, width)
        given |= {"query": data(1, tokens, width, gain=gain), "key": key, "value": value}
    if op == GROUP_QUERY:
        given |= {"kv_num_heads": 2, "softcap": float(rng.choice([0, 5, 50]))}
        given |= {"seqlens_k": np.int32([tokens - 1]), "total_sequence_length": np.int32([tokens])}
        return op, given | {"outputs": 3}
    if rng.random() < 0.5:
        given["attention_bias"] = data(1, 2, tokens, tokens, gain=rng.choice([1, 30]))
    return op, given | {"bias": data(3 * width, gain=rng.choice([0, 0.1, 2]), kind=DATA["normal"])}


def in_float16(given, way):
    """Every stage is rounded. The `way` says where the scale goes, and when the weights are divided."""

    def r(values):
        return np.asarray(values).astype(np.float16).astype(np.float32)

    if "input" in given:
        packed = r(r(given["input"]) @ r(given["weights"]))
    else:
        packed = r(np.concatenate([given[name] for name in ("query", "key", "value")], axis=2))
    tokens = packed.shape[1]
    q, k, v = r(packed + r(given.get("bias", 0))).reshape(tokens, 3, 2, -1).transpose(1, 2, 0, 3)
    scale = q.shape[-1] ** -0.5
    on_q, on_k, last = r([(scale, 1, 1), (scale**0.5, scale**0.5, 1), (1, 1, scale)][way])
    scores = r(r(r(q * on_q) @ r(k * on_k).mT) * last)
    if cap := given.get("softcap"):
        scores = r(r(np.tanh(r(scores / cap))) * cap)
    scores = r(scores + r(given["attention_bias"][0])) if "attention_bias" in given else scores
    if "seqlens_k" in given:
        scores = np.where(np.tri(tokens, dtype=bool), scores, -np.inf)
    powers = r(np.exp(r(scores - scores.max(axis=-1, keepdims=True))))
    total = r(powers.sum(axis=-1, keepdims=True))
    y = [r(powers / total) @ v, r(powers @ v) / total, r(powers * r(1 / total)) @ v][way]
    return y.swapaxes(0, 1).reshape(1, tokens, -1).astype(np.float16)


@pytest.mark.parametrize("seed", range(45))
def test_a_kernel_may_round_every_stage_to_float16(seed):
    op, given = random_call(seed, np.float16)
    truth = truths(op, **given)[0]
    for way in range(3):
        with np.errstate(all="ignore"):
            got = in_float16(given, way)
        if np.isfinite(got).all():  # an unscaled product may overflow, which is a fault
            assert judge(got, truth).max() < FIRST_FAULT


@pytest.mark.parametrize(
    ("dtype", "deviation", "factor"),
    [(np.float16, 1, 0.9), (np.float16, 0.1, 0.95), (np.float16, 0.02, 0.95), (np.float32, 1, 0.995)],
)
def test_a_small_factor_is_caught_in_most_results(dtype, deviation, factor):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(1, 64, 768)), rng.normal(0, deviation, (768, 384))
    (truth,) = truths(ATTENTION, input=x.astype(dtype), weights=weights.astype(dtype), num_heads=2)
    assert np.mean(judge((factor * truth.value).astype(dtype), truth) >= FIRST_FAULT) > 0.5
