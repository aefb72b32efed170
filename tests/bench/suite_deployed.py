"""`ovcheck model` gives the right verdict on models as people deploy them."""

import json

from tests.bench import real_models
from tests.bench.harness import OVCHECK, Result, run

SECOND_CALL = """
opset: 18
graph: |
  g (float[1,2] x) => (float[1,2] y) {
    a = Neg(x)  b = Add(a, x)  c = Add(b, a)  d = Concat <axis = 0> (c, c)
    e, spare = Split <axis = 0, num_outputs = 2> (d)
    y = Neg(e) }
inputs: {x: [[2, 3]]}
"""


def check(files, folder):
    """The time, and each provider's main run."""
    report = folder / "report.json"
    command = [*OVCHECK, "model", files.model, "--input", files.inputs, "--json", report]
    seconds = run(command, codes=(0, 1, 3)).seconds
    runs = json.loads(report.read_text())["runs"]
    return seconds, {item["provider"]: item for item in runs if item["case"] == files.model.stem}


def verdict(files, folder, wanted, is_right):
    seconds, runs = check(files, folder)
    seen = "; ".join(
        f"{name}: {item['status']}, {len(item['findings'])} findings, allowance {item.get('allowance', 0)}"
        for name, item in runs.items()
    )
    wrong = not is_right(runs)
    return Result(
        f"{files.model.stem}, {wanted}", wrong, "wrong verdicts", at_most=0, detail=f"{seconds:.0f} s; {seen}"
    )


def all_are(status):
    return lambda runs: all(item["status"] == status for item in runs.values())


def right_as_shipped(runs):
    harmful = [finding for finding in runs["openvino"]["findings"] if finding.get("affects") != []]
    return runs["cpu"]["status"] == "ok" and all(item.get("only_in") == "isolated" for item in harmful)


def broken_by_the_optimizer(runs):
    return [(item["kind"], item.get("optimizer_pass")) for item in runs["cpu"]["findings"]] == [
        ("error", "SimplifiedLayerNormFusion")
    ]


def too_little_judged(runs):
    return runs["cpu"]["status"] == "unjudged" and runs["openvino"]["status"] != "ok"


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
    yield verdict(real_models.pipeline(), folder, "too little is judged", too_little_judged)
    yield verdict(real_models.flan_t5_encoder_float16(), folder, "does not load", broken_by_the_optimizer)
    yield verdict(real_models.minilm_qdq(), folder, "too wide an allowance", all_are("unjudged"))
    for files in (real_models.resnet18_qdq(), real_models.resnet18_qoperator()):
        yield verdict(files, folder, "right", all_are("ok"))
    yield verdict(real_models.piper(), folder, "right in a default session", right_as_shipped)
