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
    ran = f"{item.target} ran {_share(item.ran, graphs)} of the graphs"
    if item.rewritten is not None:
        ran += f", and ONNX Runtime's optimizer rewrites about {item.rewritten:.0%} of those"
    others = {
        "passed over as like a fault found before": item.avoided,
        "put down to the CPU provider": item.left_to_cpu,
        "failed once, but not in a fresh process": item.unconfirmed,
    }
    unjudged = "; ".join(f"{count:,} {why}" for why, count in others.items() if count)
    return f"{ran}. Of {item.judged:,} judged, {item.failed:,} failed." + f" Not judged: {unjudged}." * bool(
        unjudged
    )


def coverage_lines(fuzzing: Fuzzing) -> list[str]:
    operators, pairs = counted(len(fuzzing.operators), "operator"), counted(fuzzing.pairs, "operator pair")
    return [
        f"Judged {fuzzing.judged:,} of {counted(fuzzing.graphs, 'graph')} from seed {fuzzing.seed}, "
        f"with {operators} and {pairs}.",
        *(_target_line(item, fuzzing.graphs) for item in fuzzing.targets),
    ]
