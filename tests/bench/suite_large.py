"""The time and memory of `ovcheck model` on large models, against a bare script that only runs them.

One model alone: python -c "from tests.bench.suite_large import show; show('piper')"
"""

import sys
from functools import partial
from pathlib import Path

from tests.bench import harness, real_models
from tests.bench.harness import Result, run
from tests.bench.model_checks import check, each_model, false_alarms, not_judged, verdict

BARE = [sys.executable, Path(__file__).with_name("bare_model.py")]
FIGURES = {
    "seconds": ("time", "s"),
    "cpu_seconds": ("CPU time", "s"),
    "megabytes": ("memory, all processes", "MB"),
    "own_megabytes": ("memory, its own process", "MB"),
}
# By their names in `real_models`: the most that a figure may be.
MODELS = {
    "whisper_encoder": {},
    "distilgpt2_past": {},
    "piper": {},
    "resnet18_qdq": {"seconds": 30},
    "large": {"own_megabytes": 2000},
}


def right_as_shipped(runs):
    harmful = [finding for finding in runs["openvino"]["findings"] if finding.get("affects") != []]
    return runs["cpu"]["status"] == "ok" and all(item.get("only_in") == "isolated" for item in harmful)


def all_judged(runs):
    return all(item["status"] in ("ok", "diverged") for item in runs.values())


def against_a_bare_script(checked, files):
    bare = run([*BARE, files.model, files.inputs], codes=(0,), weigh=True)
    for key in ("seconds", "cpu_seconds", "megabytes"):
        title, unit = FIGURES[key]
        ours, floor = getattr(checked.measured, key), getattr(bare, key)
        name = f"{checked.name}: {title}, over a bare script"
        yield Result(name, ours / floor, "times", detail=f"[{ours:.1f} {unit} against {floor:.1f} {unit}]")


def measure_one(name, folder):
    files = getattr(real_models, name)()
    checked = check(files, folder)
    if name == "piper":  # it has random nodes, and real faults on OpenVINO
        yield verdict(checked, "right in a default session", right_as_shipped)
    else:
        yield from (verdict(checked, "judged", all_judged), not_judged(checked), false_alarms(checked))
    for key, (title, unit) in FIGURES.items():
        value = getattr(checked.measured, key)
        yield Result(f"{checked.name}: {title}", value, unit, at_most=MODELS[name].get(key))
    # So that speed which comes from judging less shows.
    unchecked = max(item.get("unchecked", 0) for item in checked.runs.values())
    yield Result(f"{checked.name}: unchecked", unchecked, "nodes")
    yield from against_a_bare_script(checked, files)


def measure(folder, names=MODELS):
    return each_model(measure_one, names, folder)


def show(*names):
    return harness.show(partial(measure, names=names))
