"""A runtime's errors are cut down to their cause."""

from ovcheck.runtimes.messages import tidy_native


def test_native_errors_lose_their_signatures():
    message = (
        "[ONNXRuntimeError] : 1 : FAIL : Exception during initialization: /src/ops.cc:1012 "
        "ort::Status ort::Max_6<T>::Compute(ort::Context*) const [with T = float] "
        "a.Shape() == b was false. Why"
    )
    assert tidy_native(message) == "ops.cc:1012 a.Shape() == b was false. Why"


def test_the_cause_of_a_failed_conversion_outlives_its_summary():
    cause = "Unsupported padding mode: [wrap]"
    assert tidy_native(f"{cause}\n\nSummary:\n-- Conversion is failed for: Pad-19\n") == cause
