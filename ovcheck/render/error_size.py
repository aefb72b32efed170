"""How far a result is from its truth, in words."""

import math

from ovcheck.results.report import Number, Run
from ovcheck.text import ulp_text

# A passing error of this many ULP needs a word of explanation.
HUGE_ULP = 100


def counts_in_ulp(got: Number | None, truth: Number | None) -> bool:
    """ULP say nothing about integers, nor where the error is larger than the truth, as it is around zero."""
    return isinstance(got, float) and isinstance(truth, float) and abs(got - truth) < abs(truth)


def difference_text(got: Number | None, truth: Number | None) -> str:
    """Such as "3 off". Empty where there is no finite difference."""
    if got is None or truth is None or isinstance(got, str | bool) or isinstance(truth, str):
        return ""
    error = abs(got - truth)
    if not 0 < error < math.inf:
        return "0" * (error == 0)
    text = ulp_text(error) if error >= 1 else f"{error:.2g}".replace("e-0", "e-")
    return f"{text} off"


def gives_integers(run: Run) -> bool:
    """About its measured sweep. A run records the dtype of an output only in its examples."""
    swept = (item for item in run.findings if run.accuracy and item.probe == run.accuracy.probe)
    examples = ((item.example, item.output) for item in swept if item.example)
    known = (example.dtypes[output] for example, output in examples if output in example.dtypes)
    return "float" not in next(known, run.dtype)
