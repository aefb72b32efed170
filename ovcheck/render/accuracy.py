"""The worst errors of large sweeps, as tables."""

import math
from collections.abc import Sequence

from ovcheck.render.error_size import HUGE_ULP, gives_integers
from ovcheck.render.run import variants_text
from ovcheck.render.tables import Grid, Section, plain_cells
from ovcheck.results.report import Accuracy, Number, Run
from ovcheck.text import listed, show

Sweeps = Sequence[tuple[Run, Accuracy]]

# A histogram's bins are folded into rows that end at these errors, so that it fits a screen.
_ROW_LIMITS = (0.5, 1, 4, 16, 256, 65536)


def error_text(ulp: Number) -> str:
    """An error to three digits, but in full from a thousand to a billion."""
    error = float(ulp)
    return f"{error:,.0f}" if 1000 <= error < 1e9 else f"{error:.3g}".replace("e+0", "e").replace("e+", "e")


def worst_input_text(accuracy: Accuracy) -> str:
    """The input with the worst error, or "-" if that error is zero or infinite."""
    return show(accuracy.worst_input) if 0 < float(accuracy.worst_ulp) < math.inf else "-"


def accuracy_section(sweeps: Sweeps) -> Section:
    """A histogram for the sweeps of one variant, or a row for each sweep of several."""
    variants = {(run.case, run.opset, run.dtype) for run, _ in sweeps}
    return _histogram(sweeps) if len(variants) == 1 else _worst_errors(sweeps)


def _captioned_section(title: str, headers: list[str], rows: list[list[str]], sweeps: Sweeps) -> Section:
    """The table, with a caption on the targets that pass despite a large error."""
    passed = [
        run.target
        for run, accuracy in sweeps
        if float(accuracy.worst_ulp) >= HUGE_ULP and not any(band.failing for band in accuracy.bands)
    ]
    captions = []
    if passed:
        captions.append(
            f"A large error of {listed(passed)} is no finding here: a ULP is tiny where the truth is near "
            "zero, and the error is within what the operator is allowed there."
        )
    return Section(title, Grid(headers, [plain_cells(*row) for row in rows], captions))


def _in_ulp(sweeps: Sweeps) -> bool:
    return not all(gives_integers(run) for run, _ in sweeps)


def _histogram(sweeps: Sweeps) -> Section:
    columns = [_folded(accuracy) for _, accuracy in sweeps]
    rows = []
    for label in columns[0]:
        counts = [column[label] for column in columns]
        if any(counts):
            rows.append(["", label, *(f"{count:,}" for count in counts)])
    rows.append(["", "worst", *(error_text(accuracy.worst_ulp) for _, accuracy in sweeps)])
    rows.append(["", "at input", *(worst_input_text(accuracy) for _, accuracy in sweeps)])
    targets = [run.target.replace("@", "\n@") for run, _ in sweeps]
    headers = ["", "error in ULP" if _in_ulp(sweeps) else "error", *targets]
    run, first = sweeps[0]
    extent = f"all {first.points:,} values" if first.exhaustive else f"{first.points:,} points"
    return _captioned_section(
        f"Errors of {run.op} over {extent}, {variants_text([run])}", headers, rows, sweeps
    )


def _folded(accuracy: Accuracy) -> dict[str, int]:
    """The number of points in each row of the histogram, by the row's label."""
    labels = [f"up to {limit:,}" for limit in _ROW_LIMITS]
    counts = dict.fromkeys([*labels, "larger"], 0)
    for item in accuracy.histogram:
        if item.ulp != "inf":
            counts[_row_label(float(item.ulp))] += item.count
    counts["wrong Inf/NaN"] = _wrong_non_finite(accuracy)
    counts["not measured"] = accuracy.points - sum(counts.values())
    return counts


def _row_label(error: float) -> str:
    for limit in _ROW_LIMITS:
        if error <= limit:
            return f"up to {limit:,}"
    return "larger"


def _wrong_non_finite(accuracy: Accuracy) -> int:
    """The number of points at which an Inf or a NaN is wrong."""
    return sum(item.count for item in accuracy.histogram if item.ulp == "inf")


def _worst_errors(sweeps: Sweeps) -> Section:
    in_ulp = _in_ulp(sweeps)
    rows = []
    for run, accuracy in sweeps:
        variant = f"{run.op}-{run.opset} {run.dtype}"
        error = error_text(accuracy.worst_ulp)
        if in_ulp and gives_integers(run):  # the column's unit does not hold for this row
            error += " off"
        non_finite = f"{_wrong_non_finite(accuracy):,}"
        rows.append([variant, run.target, error, worst_input_text(accuracy), non_finite])
    headers = ["variant", "provider", "ULP" if in_ulp else "error", "at input", "wrong\nInf/NaN"]
    return _captioned_section("Worst errors", headers, rows, sweeps)
