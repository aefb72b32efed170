"""The report in a terminal."""


def test_a_table_too_wide_for_the_screen_loses_no_digit(ovcheck, monkeypatch, plant_in):
    for provider in ("cpu", "openvino"):
        plant_in(provider, "y[...] = 10**18")
    monkeypatch.setenv("COLUMNS", "60")
    result = ovcheck("run", "pow-int64")
    assert max(map(len, result.out.splitlines())) <= 60
    assert "stable=4052555153018976267" in result.out
