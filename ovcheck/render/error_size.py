"""How far a result is from its truth, in words."""

import math

from ovcheck.results.report import Number, Run
from ovcheck.text import ulp_text

# A passing error of this many ULP needs a word of explanation.
HUGE_ULP = 100


def counts_in_ulp(got: Number | None, truth: Number | None) -> bool:
    """Whether ULP suit the error: only for floats, and only if the error is smaller than the truth."""
    return isinstance(got, float) and isinstance(truth, float) and abs(got - truth) < abs(truth)


def difference_text(got: Number | None, truth: Number | None) -> str:
    """Such as "3 off". Empty where there is no finite difference."""
    if got is None or truth is None or isinstance(got, str | bool) or isinstance(truth, str):
        return ""
    error = abs(got - truth)
    if error == 0:
        return "0"
    if not math.isfinite(error):
        return ""
    text = ulp_text(error) if error >= 1 else f"{error:.2g}".replace("e-0", "e-")
    return f"{text} off"


def gives_integers(run: Run) -> bool:
    """Whether the output of the run's measured sweep is no float."""
    # A run records the dtype of an output only in its examples.
    for finding in run.findings:
        of_sweep = run.accuracy and finding.probe == run.accuracy.probe
        if of_sweep and finding.example and finding.output in finding.example.dtypes:
            return "float" not in finding.example.dtypes[finding.output]
    return "float" not in run.dtype
