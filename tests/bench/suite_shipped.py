"""Fused and quantized models: every node is judged, none is wrongly blamed, and a planted fault is named.

One model alone: python -c "from tests.bench.suite_shipped import show; show('pipeline')"
"""

from functools import partial
from typing import NamedTuple

import onnx

from tests.bench import harness, real_models
from tests.bench.model_checks import (
    PLANTED,
    check,
    each_model,
    false_alarms,
    judged_on_cpu,
    misnamed,
    not_judged,
    verdict,
)


class Planted(NamedTuple):
    op: str
    output: int = 0
    dtype: str = "float32"


# By their names in `real_models`.
MODELS = {
    "pipeline": Planted("TreeEnsembleClassifier", output=1),
    "minilm_optimized": Planted("Attention"),
    "minilm_saved": Planted("LayerNormalization"),
    "minilm_4bit": Planted("MatMulNBits"),
    "minilm_qdq": Planted("Softmax"),
    "resnet18_qoperator": Planted("QLinearAdd", dtype="uint8"),
    "smollm2_4bit": Planted("GroupQueryAttention"),
}


def planted_fault(files, folder, planted, already_blamed=frozenset()):
    checked = check(files, folder, program=[*PLANTED, "operator", *planted])
    nodes = onnx.load(files.model, load_external_data=False).graph.node
    faulty = {node.name for node in nodes if node.op_type == planted.op}
    if not faulty:
        raise RuntimeError(f"{files.model} has no {planted.op}")
    blamed = checked.blamed("cpu") - (already_blamed - faulty)
    return misnamed(f"{checked.name} with a fault in {planted.op}", blamed, faulty)


def none_is_ok(runs):
    return all(item["status"] != "ok" for item in runs.values())


def measure_one(name, folder):
    files = getattr(real_models, name)()
    checked = check(files, folder)
    yield not_judged(checked)
    yield false_alarms(checked)
    if name == "minilm_qdq":
        yield verdict(checked, "too wide an allowance for a pass", none_is_ok)
    else:
        yield judged_on_cpu(checked)
    yield planted_fault(files, folder, MODELS[name], checked.blamed("cpu"))


def measure(folder, names=MODELS):
    return each_model(measure_one, names, folder)


def show(*names):
    return harness.show(partial(measure, names=names))
