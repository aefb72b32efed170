"""How a timing case is read."""

import pytest

from ovcheck.api.checker import read_suite
from ovcheck.casefile.discover import bundled_folder

RELU = "op: Relu\ninputs: {X: {shape: [n], random: {}}}\n"
SIZES = "timing: {n: [1000, 2000, 4000], growth: linear}\n"


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (RELU + "timing: {n: [1, 2, 2], growth: linear}", 3, "three different sizes, not 2"),
        (RELU + "timing: {growth: linear}", 3, "three different sizes, not 0"),
        (RELU + "timing: {n: [1, 2, 4], growth: liner}", 3, "Did you mean linear"),
        (RELU + "timing: {n: [1, 2, 4], growth: nan}", 3, "from 0 to 10"),
        (RELU + "timing: {n: [0, 2, 4]}", 3, "at least 1"),
        (RELU + "timing: {n: [1e12]}", 2, "over the limit"),
        (RELU + "timing: linear", 3, "expected sizes"),
        (RELU + "timing: {}", 2, "n has no values"),
        ("op: Relu\ninputs: [[1, 2]]\n" + SIZES, 3, "nothing depends on n"),
        ("op: Relu\n" + SIZES, 1, "needs its inputs"),
        ("op: Relu\nshape: [n]\nsweep: [1, 2]\n" + SIZES, 3, "one point at each size"),
        (SIZES, 1, "needs an op"),
        (RELU + SIZES + "alternatives: {a: {python: 'gone.py:f'}}", 4, "cannot read"),
        (RELU + SIZES + "alternatives: {a: {python: f}}", 4, "name the file"),
        (RELU + SIZES + "alternatives: {a: {}}", 4, "exactly one of"),
        (
            RELU + SIZES + "alternatives: {a: {graph: 'g (int32[n] x) => (int32[n] y) {y = Abs(x)}'}}",
            4,
            "int32",
        ),
    ],
)
def test_bad_timing_cases_name_the_line_and_the_fix(tmp_path, text, line, message):
    (tmp_path / "case.yaml").write_text(text)
    (error,) = read_suite([str(tmp_path / "case.yaml")]).errors
    assert f"case.yaml:{line}" in error
    assert message in error


def test_the_bundled_cases_load():
    suite = read_suite([str(bundled_folder() / "timing")])
    assert not suite.errors
    assert list(suite.cases) == ["jagged-unbind", "resize-round", "sequenceinsert"]
