"""`ovcheck model` gives the right verdict on models as people deploy them."""

import json

from tests.bench import real_models
from tests.bench.harness import OVCHECK, Result, run
from tests.bench.model_checks import check, verdict

SECOND_CALL = """
opset: 18
graph: |
  g (float[1,2] x) => (float[1,2] y) {
    a = Neg(x)  b = Add(a, x)  c = Add(b, a)  d = Concat <axis = 0> (c, c)
    e, spare = Split <axis = 0, num_outputs = 2> (d)
    y = Neg(e) }
inputs: {x: [[2, 3]]}
"""


def broken_by_the_optimizer(runs):
    return [(item["kind"], item.get("optimizer_pass")) for item in runs["cpu"]["findings"]] == [
        ("error", "SimplifiedLayerNormFusion")
    ]


def second_call(folder):
    """https://github.com/microsoft/onnxruntime/pull/21019"""
    (folder / "case.yaml").write_text(SECOND_CALL)
    environment = ["--env", "onnxruntime==1.18.1 numpy<2", "--provider", "cpu"]
    run([*OVCHECK, "run", folder / "case.yaml", *environment, "--json", folder / "report.json"])
    runs = json.loads((folder / "report.json").read_text())["runs"]
    causes = [finding["cause"] for item in runs for finding in item["findings"]]
    return Result("ONNX Runtime 1.18.1, a later call", causes != ["later-call"], "wrong verdicts", at_most=0)


def refusal_on_both_routes(folder):
    environments = ["--env", "default", "--env", "openvino==2026.5.1"]
    run([*OVCHECK, "run", "known/pad-wrap", *environments, "--json", folder / "report.json"])
    runs = json.loads((folder / "report.json").read_text())["runs"]
    seen = {(item["provider"], finding["kind"]) for item in runs for finding in item["findings"]}
    wrong = seen != {("openvino", "error"), ("openvino-native", "error")}
    return Result("Pad wrap, through ONNX Runtime and natively", wrong, "wrong verdicts", at_most=0)


def measure(folder):
    yield second_call(folder)
    yield refusal_on_both_routes(folder)
    for files in (real_models.flan_t5_encoder_float16(), real_models.minilm_float16()):
        yield verdict(check(files, folder), "does not load, as one finding", broken_by_the_optimizer)
