"""`ovcheck model` on transformers: its time against a floor, and how soon it names a small error."""

import sys

import onnx

from tests.bench import harness, real_models
from tests.bench.harness import ROOT, Result, run
from tests.bench.model_checks import ONE_BLAS_THREAD, PLANTED, check, false_alarms, misnamed
from tests.bench.suite_large import BARE

REPEATS = 3
WHISPER_OVER_BARE = 12  # four times faster than commit 5206a95, which took about 48 times as long
WRONG_OVER_CLEAN = 3  # how many times longer a check may take if the model is wrong
GELU_APPROXIMATION = ("--session-option", "optimization.enable_gelu_approximation=1")


def timed_checks(files, folder, checks, *arguments, **options):
    """Returns an action for `median_seconds`, which adds each of its checks to `checks`."""

    def action():
        checks.append(check(files, folder, *arguments, weigh=False, **options))
        return checks[-1].measured.seconds

    return action


def ratio(name, seconds, against, at_most):
    detail = f"{seconds:.1f} s against {against:.1f} s"
    return Result(name, seconds / against, "times", at_most, detail=detail)


def against_the_floor(files, folder):
    floor = [*ONE_BLAS_THREAD, sys.executable, ROOT / "tests" / "bench" / "model_floor.py", *files]
    checks = []
    ours, least = harness.median_seconds(
        timed_checks(files, folder, checks), lambda: run(floor, codes=(0,)).seconds, repeats=REPEATS
    )
    yield ratio(f"{files.model.stem} on 128 tokens, against the floor", ours, least, at_most=0.8)
    yield false_alarms(checks[-1])


def whisper(folder):
    files = real_models.whisper_encoder()
    checked = check(files, folder, weigh=False)
    bare = run([*BARE, files.model, files.inputs], codes=(0,)).seconds
    yield ratio(
        f"{checked.name}, against a bare script", checked.measured.seconds, bare, at_most=WHISPER_OVER_BARE
    )
    yield false_alarms(checked)


def wrong_only_when_whole(files, folder):
    """The clean run has the same planted nodes, with a share of 0."""
    name = [node.name for node in onnx.load(files.model).graph.node if node.op_type == "Softmax"][3]
    wrong, clean = [], []
    seconds = harness.median_seconds(
        timed_checks(files, folder, wrong, program=[*PLANTED, "whole", name, 0.001]),
        timed_checks(files, folder, clean, program=[*PLANTED, "whole", name, 0]),
        repeats=REPEATS,
    )
    label = f"{files.model.stem} with 0.1% in one Softmax, only when whole"
    yield misnamed(label, wrong[-1].blamed("cpu"), [name])
    yield ratio(f"{label}: against the clean run", *seconds, at_most=WRONG_OVER_CLEAN)
    yield false_alarms(clean[-1])


def approximate_gelu(files, folder):
    wrong = []
    seconds = harness.median_seconds(
        timed_checks(files, folder, wrong, *GELU_APPROXIMATION),
        timed_checks(files, folder, []),
        repeats=REPEATS,
    )
    label = f"{files.model.stem} with the Gelu approximation"
    blamed = wrong[-1].blamed("cpu")
    # The exporter names each Gelu's nodes, and the product that feeds it, after their module.
    in_a_gelu = {name for name in blamed if "/intermediate/" in name}
    yield Result(f"{label}: named in a Gelu", len(in_a_gelu), "nodes", at_least=1)
    yield Result(f"{label}: named elsewhere", len(blamed - in_a_gelu), "nodes", at_most=0)
    yield ratio(f"{label}: against the clean run", *seconds, at_most=WRONG_OVER_CLEAN)


def measure(folder):
    minilm = real_models.minilm_128()
    yield from against_the_floor(minilm, folder)
    yield from against_the_floor(real_models.distilbert_128(), folder)
    yield from whisper(folder)
    yield from wrong_only_when_whole(minilm, folder)
    yield from approximate_gelu(minilm, folder)
