"""What each cause means."""

from ovcheck.results import comparison
from ovcheck.results.kinds import (
    LATER_CALL,
    OPTIMIZER,
    OVERWRITTEN,
    SESSION_OPTION,
    SHARED_INPUT,
    STRAY_MEMORY,
    THREADS,
    UNWRITTEN,
)

_CAUSES = {
    UNWRITTEN: "it never writes the output, so the result is whatever the memory held",
    STRAY_MEMORY: "it reads past the end of an input, or memory that it never wrote",
    "one-pass-variance": "it takes the variance as E[x^2] - E[x]^2, which cancels or overflows",
    "negated-comparison": "it negates the opposite comparison, so a NaN operand gives true",
    "dropped-nan": "a NaN input is treated as a number",
    "early-exp-overflow": "its exp overflows half a binade early, where x / ln 2 rounds up to 128",
    "clamped-infinity": "infinity is clamped to the largest finite value",
    "truncation": "it drops the fraction where it should round to the nearest integer",
    "ties-away-from-zero": "it rounds a tie away from zero, and not to even",
    "saturation": "it saturates where it should wrap",
    "int32-narrowing": "wider integers are narrowed to int32",
    "signed-low-half": "it compares the low 32 bits of an int64 as a signed number",
    "integer-in-float32": "integers are computed in float32",
    "integer-in-float64": "integers are computed in float64",
    "float64-in-float32": "float64 is computed in float32",
    "left-to-right-sum": "it adds a long sum from left to right, so the rounding errors pile up",
    comparison.OVERFLOW: "a value overflows its type",
    comparison.UNDERFLOW: "values are too small for their type",
    comparison.CLIPPING: "values are clipped to a quantized range",
    comparison.COARSE_STEPS: "the steps between values are too coarse",
    comparison.OTHER_RESULT: "it computes another result altogether",
    THREADS: "its threads, as the fault is gone on one thread",
    LATER_CALL: "an earlier call of the same session, as a fresh session's first call is right",
    SESSION_OPTION: "a session option, as the fault is gone without it",
    SHARED_INPUT: "the output shares the fed array's memory, so it changes when the caller reuses that array",
    OVERWRITTEN: "the session's next call writes over an output that it has already returned",
    OPTIMIZER: "the graph optimizer, as the fault is gone when that is off",
}


def explain_cause(cause: str) -> str:
    if cause.startswith("naive-"):
        flushed = ", with subnormals flushed to zero" if cause.endswith("-ftz") else ""
        return f"it computes the naive formula in {cause.split('-')[1]}{flushed}"
    return _CAUSES.get(cause, cause)
