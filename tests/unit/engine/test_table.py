"""Which rows the table holds."""


def test_alike_nan_inputs_share_one_row(run_case):
    result = run_case("op: Exp\ndtype: float16\nsweep: all")
    assert [row["input"] for row in result.report["tables"][0]["rows"]].count("nan") == 1
    assert "nan to nan" not in result.out
