"""The errors of a sweep, by size and by band."""

import numpy as np

from ovcheck.numerics.dtypes import FLOAT32
from ovcheck.numerics.ulp import ordinal


def rank(value):
    return ordinal(value, FLOAT32)


def test_the_error_histogram_agrees_with_measuring_each_point(run_case, plant_in_cpu):
    """The sweep falls, crosses many binades, and has results that are off by 0 to 1,000 ULP."""
    plant_in_cpu("y.view(np.int32)[...] += x.view(np.int32) % 1001 * (np.abs(x) > 1)")
    result = run_case("op: Neg\nsweep: {from: 1000, to: 0.001, scale: bits, count: 1200000}")
    accuracy = result.run()["accuracy"]
    ranks = np.rint(np.linspace(rank(1000), rank(0.001), 1_200_000)).astype(np.int32)
    x = ranks.view(np.float32)
    got = (ranks + ranks % 1001 * (x > 1)).astype(np.int32).view(np.float32)
    errors = (got.astype(float) - x) / np.spacing(x)
    assert accuracy["worst_ulp"] == errors.max()
    assert errors[x == np.float32(accuracy["worst_input"])] == errors.max()
    limits = [-1, *(item["ulp"] for item in accuracy["histogram"])]
    counts = np.diff([np.count_nonzero(errors <= limit) for limit in limits])
    assert [item["count"] for item in accuracy["histogram"]] == counts.tolist()
    assert sum(band["points"] for band in accuracy["bands"]) == len(x) == counts.sum()
    for band in accuracy["bands"]:
        inside = errors[(x >= np.float32(band["low"])) & (x <= np.float32(band["high"]))]
        assert (band["points"], band["worst_ulp"]) == (len(inside), inside.max())
        assert band.get("failing", 0) == np.count_nonzero(inside)


def test_a_small_sweep_has_a_band_for_each_value_and_no_extra_table(run_case, plant_in):
    plant_in("openvino", "y[x == -100] = 0; y.view(np.int32)[x == 1] += 8; y[x == 80.5] = np.inf")
    result = run_case("op: Exp\nsweep: [-100, 1, 80.5, nan]\n")
    accuracy = result.run(provider="openvino")["accuracy"]
    assert [band["low"] for band in accuracy["bands"]] == [-100, 1, 80.5]
    assert [band["worst_ulp"] == "inf" for band in accuracy["bands"]] == [False, False, True]
    assert (accuracy["worst_input"], accuracy["bands"][1]["budget_ulp"]) == (1, 32)
    assert "Errors of" not in result.out
