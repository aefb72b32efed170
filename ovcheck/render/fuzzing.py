"""What every format says about the coverage of `ovcheck fuzz`."""

from ovcheck.results.coverage import CutModels
from ovcheck.results.report import FuzzedTarget, Fuzzing
from ovcheck.text import counted, some_of

_NAMED_PASSES = 6  # a short run leaves dozens, and the JSON report has them all
_NAMED_FILES = 5  # of those that were passed over; more would scroll the faults away


def _share(part: int, whole: int) -> str:
    """A whole percentage, which claims neither none nor all by rounding."""
    percent = round(100 * part / whole) if whole else 0
    if percent == 0 and part:
        return "under 1%"
    if percent == 100 and part < whole:
        return "over 99%"
    return f"{percent}%"


def _target_line(item: FuzzedTarget, graphs: int) -> str:
    ran = f"{item.target} ran {_share(item.ran, graphs)} of {counted(graphs, 'graph')}"
    if item.rewritten is not None:
        ran += f", and ONNX Runtime's optimizer rewrites about {item.rewritten:.0%} of those"
    others = {
        "passed over as like a fault found before": item.avoided,
        "put down to the CPU provider": item.left_to_cpu,
        "failed once, but not in a fresh process": item.unconfirmed,
    }
    unjudged = "; ".join(f"{count:,} {why}" for why, count in others.items() if count)
    line = f"{ran}. Of {item.judged:,} judged, {item.failed:,} failed."
    return f"{line} Not judged: {unjudged}." if unjudged else line


def _passes_line(item: FuzzedTarget) -> str:
    fired = sum(graphs > 0 for graphs in item.passes.values())
    line = f"{fired} of the optimizer's {len(item.passes)} passes fired on {item.target}"
    if item.missed_passes:
        return f"{line}. Missed: {some_of(item.missed_passes, _NAMED_PASSES)}."
    return f"{line}, which is all that can."


def _model_lines(cut: CutModels | None) -> list[str]:
    """What `--from` gave, and why the first few files gave nothing."""
    if cut is None:
        return []
    line = f"The graphs come from {counted(cut.windows, 'window')} of {counted(cut.models, 'model')}."
    if cut.passed_over:
        line += f" Passed over: {counted(len(cut.passed_over), 'file')}."
    shown = [item for item in cut.passed_over if item.file][:_NAMED_FILES]
    if shown and len(shown) < len(cut.passed_over):
        line += " The JSON report has them all."
    return [line, *(f"{item.file}: {item.reason}" for item in shown)]


def coverage_lines(fuzzing: Fuzzing) -> list[str]:
    """One line for the whole run, one for each target, and one for each optimizer whose passes are known."""
    operators = counted(len(fuzzing.operators), "operator")
    pairs = counted(fuzzing.pairs, "operator pair")
    return [
        f"Judged {fuzzing.judged:,} of {counted(fuzzing.graphs, 'graph')} from seed {fuzzing.seed}, "
        f"with {operators} and {pairs}.",
        *_model_lines(fuzzing.from_models),
        *(_target_line(item, fuzzing.graphs_on(item)) for item in fuzzing.targets),
        *(_passes_line(item) for item in fuzzing.targets if item.passes),
    ]
