"""Models of five families: every computing node is judged, and so is the whole.

One model alone: python -c "from tests.bench.suite_families import show; show('lightgbm')"
"""

from functools import partial

from tests.bench import harness, real_models
from tests.bench.model_checks import check, each_model, false_alarms, judged_on_cpu, not_judged

# By their names in `real_models`.
MODELS = ("lightgbm", "text_pipeline", "dinov2", "t5_first_step", "kokoro")
# Each branch of the merged decoder has more nodes than this. The If that holds them is one node.
DECODER_NODES = 500


def measure_one(name, folder):
    other_branch = ["--input", real_models.t5_second_step().inputs] if name.startswith("t5") else []
    checked = check(getattr(real_models, name)(), folder, *other_branch)
    yield not_judged(checked)
    # The points of a run are its nodes and the whole model.
    on_cpu = checked.runs["cpu"]
    unchecked, detail = on_cpu.get("unchecked", 0), f"[of {on_cpu['points']}]"
    yield harness.Result(f"{name}: not judged on cpu, with the whole", unchecked, "points", 0, detail=detail)
    if name.startswith("t5"):
        yield harness.Result(f"{name}: inside the If", on_cpu["points"], "points", at_least=DECODER_NODES)
    yield judged_on_cpu(checked)
    yield false_alarms(checked)


def measure(folder, names=MODELS):
    return each_model(measure_one, names, folder)


def show(*names):
    return harness.show(partial(measure, names=names))
