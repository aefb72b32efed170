"""The time and memory of `ovcheck model` on large models, against an earlier commit.

One model alone: python -c "from tests.bench.suite_large import show; show('piper', earlier=False)"
"""

from functools import partial

from tests.bench import harness, real_models
from tests.bench.harness import EARLIER, Result
from tests.bench.model_checks import check, each_model, false_alarms, not_judged, verdict

FIGURES = {
    "seconds": ("time", "s"),
    "cpu_seconds": ("CPU time", "s"),
    "megabytes": ("memory, all processes", "MB"),
    "own_megabytes": ("memory, its own process", "MB"),
}
# By their names in `real_models`: the most that a figure may be, and the most as a share of the earlier one.
MODELS = {
    "whisper_encoder": ({}, {"seconds": 1 / 4, "megabytes": 1 / 2}),
    "distilgpt2_past": ({}, {"seconds": 1 / 4, "megabytes": 1 / 2}),
    "piper": ({}, {"cpu_seconds": 1 / 4}),
    "resnet18_qdq": ({"seconds": 30}, {}),
    "large": ({"own_megabytes": 2000}, {}),
}


def right_as_shipped(runs):
    harmful = [finding for finding in runs["openvino"]["findings"] if finding.get("affects") != []]
    return runs["cpu"]["status"] == "ok" and all(item.get("only_in") == "isolated" for item in harmful)


def all_judged(runs):
    return all(item["status"] in ("ok", "diverged") for item in runs.values())


def against(now, then, shares):
    for key, (title, unit) in FIGURES.items():
        new, old = getattr(now.measured, key), getattr(then.measured, key)
        name, detail = f"{now.name}: {title}, against {EARLIER}", f"[{old:.0f} {unit} then]"
        yield Result(name, new / old, "times", at_most=shares.get(key), detail=detail)
    # Speed must not come from judging less.
    more = max(
        item.get("unchecked", 0) - then.runs[key].get("unchecked", 0) for key, item in now.runs.items()
    )
    yield Result(f"{now.name}: unchecked, beyond those of {EARLIER}", more, "nodes", 0, detail=str(then))


def measure_one(name, folder, earlier=True):
    files, (limits, shares) = getattr(real_models, name)(), MODELS[name]
    now = check(files, folder)
    if name == "piper":  # it has random nodes, and real faults on OpenVINO
        yield verdict(now, "right in a default session", right_as_shipped)
    else:
        yield from (verdict(now, "judged", all_judged), not_judged(now), false_alarms(now))
    for key, (title, unit) in FIGURES.items():
        yield Result(f"{now.name}: {title}", getattr(now.measured, key), unit, at_most=limits.get(key))
    if earlier and shares:
        yield from against(now, check(files, folder, source=harness.earlier_source(folder)), shares)


def measure(folder, names=MODELS, earlier=True):
    return each_model(partial(measure_one, earlier=earlier), names, folder)


def show(*names, earlier=True):
    return harness.show(partial(measure, names=names, earlier=earlier))
