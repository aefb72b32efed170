"""What every format says about the coverage of `ovcheck fuzz`."""

from ovcheck.results.report import FuzzedTarget, Fuzzing
from ovcheck.text import counted


def _share(part: int, whole: int) -> str:
    """Neither none nor all is claimed by rounding."""
    percent = round(100 * part / whole) if whole else 0
    return (
        "under 1%"
        if part and not percent
        else "over 99%"
        if percent == 100 and part < whole
        else f"{percent}%"
    )


def _target_line(item: FuzzedTarget, graphs: int) -> str:
    rewritten = "" if item.rewritten is None else f", and ONNX Runtime rewrote {item.rewritten:.0%} of those"
    avoided = f", and {item.avoided:,} more were passed over as they were like a fault found before" * bool(
        item.avoided
    )
    return (
        f"{item.target} ran {_share(item.ran, graphs)} of the graphs{rewritten}. "
        f"Of {item.judged:,} judged, {item.failed:,} failed{avoided}."
    )


def coverage_lines(fuzzing: Fuzzing) -> list[str]:
    operators, pairs = counted(len(fuzzing.operators), "operator"), counted(fuzzing.pairs, "operator pair")
    return [
        f"Judged {fuzzing.judged:,} of {counted(fuzzing.graphs, 'graph')} from seed {fuzzing.seed}, "
        f"with {operators} and {pairs}.",
        *(_target_line(item, fuzzing.graphs) for item in fuzzing.targets),
    ]
