"""`ovcheck model` gives the right verdict on models as people deploy them."""

import json

from tests.bench import real_models
from tests.bench.harness import OVCHECK, Result, run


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


def measure(folder):
    yield verdict(real_models.pipeline(), folder, "too little is judged", too_little_judged)
    yield verdict(real_models.flan_t5_encoder_float16(), folder, "does not load", broken_by_the_optimizer)
    yield verdict(real_models.minilm_qdq(), folder, "too wide an allowance", all_are("unjudged"))
    for files in (real_models.resnet18_qdq(), real_models.resnet18_qoperator()):
        yield verdict(files, folder, "right", all_are("ok"))
    yield verdict(real_models.piper(), folder, "right in a default session", right_as_shipped)
