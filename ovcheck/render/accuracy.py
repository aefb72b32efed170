"""The worst errors of large sweeps, as tables."""

import math
from collections.abc import Sequence

from ovcheck import limits
from ovcheck.render.error_size import HUGE_ULP, gives_integers
from ovcheck.render.run import variants_text
from ovcheck.render.tables import Grid, Section
from ovcheck.results.report import Accuracy, Number, Run
from ovcheck.text import grouped, listed, show

# A histogram's bins are folded into these rows, so that it fits a screen.
_ROWS = (0.5, 1, 4, 16, 256, 65536)


def _is_large(accuracy: Accuracy) -> bool:
    return accuracy.exhaustive if accuracy.probe else accuracy.points > limits.DECLARED_SHAPE_POINTS


def error_text(ulp: Number) -> str:
    error = float(ulp)
    return f"{error:,.0f}" if 1000 <= error < 1e9 else f"{error:.3g}".replace("e+0", "e").replace("e+", "e")


def worst_input_text(accuracy: Accuracy) -> str:
    return show(accuracy.worst_input) if 0 < float(accuracy.worst_ulp) < math.inf else "-"


def accuracy_sections(runs: Sequence[Run]) -> list[Section]:
    """One variant gets its histogram, and several get a row for each run."""
    measured = [(run, run.accuracy) for run in runs if run.accuracy and _is_large(run.accuracy)]
    if not measured:
        return []
    if len(grouped(measured, lambda pair: (pair[0].case, pair[0].opset, pair[0].dtype))) == 1:
        return [_histogram(measured)]
    return [_worst_errors(measured)]


def _section(
    title: str, headers: list[str], rows: list[list[str]], measured: list[tuple[Run, Accuracy]]
) -> Section:
    passed = [
        run.target
        for run, accuracy in measured
        if float(accuracy.worst_ulp) >= HUGE_ULP and not any(band.failing for band in accuracy.bands)
    ]
    caption = (
        f"A large error of {listed(passed)} is no finding here: a ULP is tiny where the truth is near zero, "
        "and the error is within what the operator is allowed there."
    )
    cells = [[(text, False) for text in row] for row in rows]
    return Section(title, Grid(headers, cells, [caption] * bool(passed)))


def _in_ulp(measured: list[tuple[Run, Accuracy]]) -> bool:
    return not all(gives_integers(run) for run, _ in measured)


def _histogram(measured: list[tuple[Run, Accuracy]]) -> Section:
    run, first = measured[0]
    labels = [*(f"up to {limit:,}" for limit in _ROWS), "larger", "wrong Inf/NaN", "not measured"]
    columns = [_folded(accuracy) for _, accuracy in measured]
    by_label = zip(labels, *columns, strict=True)
    rows = [["", label, *(f"{count:,}" for count in counts)] for label, *counts in by_label if any(counts)]
    rows.append(["", "worst", *(error_text(accuracy.worst_ulp) for _, accuracy in measured)])
    rows.append(["", "at input", *(worst_input_text(accuracy) for _, accuracy in measured)])
    extent = f"all {first.points:,} values" if first.exhaustive else f"{first.points:,} points"
    headers = [
        "",
        "error" + " in ULP" * _in_ulp(measured),
        *(run.target.replace("@", "\n@") for run, _ in measured),
    ]
    return _section(f"Errors of {run.op} over {extent}, {variants_text([run])}", headers, rows, measured)


def _folded(accuracy: Accuracy) -> list[int]:
    counts = [0] * (len(_ROWS) + 2)
    for item in accuracy.histogram:
        row = -1 if item.ulp == "inf" else sum(float(item.ulp) > limit for limit in _ROWS)
        counts[row] += item.count
    return [*counts, accuracy.points - sum(counts)]


def _worst_errors(measured: list[tuple[Run, Accuracy]]) -> Section:
    rows = [
        [
            f"{run.op}-{run.opset} {run.dtype}",
            run.target,
            error_text(accuracy.worst_ulp) + " off" * (_in_ulp(measured) and gives_integers(run)),
            worst_input_text(accuracy),
            f"{_folded(accuracy)[-2]:,}",
        ]
        for run, accuracy in measured
    ]
    headers = ["variant", "provider", "ULP" if _in_ulp(measured) else "error", "at input", "wrong\nInf/NaN"]
    return _section("Worst errors", headers, rows, measured)
