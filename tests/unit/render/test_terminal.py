"""The report in a terminal."""

import subprocess
import sys


def test_a_table_too_wide_for_the_screen_loses_no_digit(ovcheck, monkeypatch, plant_in):
    for provider in ("cpu", "openvino"):
        plant_in(provider, "y[...] = 10**18")
    monkeypatch.setenv("COLUMNS", "60")
    result = ovcheck("run", "pow-int64")
    lines = [line for line in result.out.splitlines() if "Next: " not in line]  # a command is never wrapped
    assert max(map(len, lines)) <= 60
    assert "stable=4052555153018976267" in result.out


def test_printing_a_run_loads_no_renderer_of_another_command():
    script = "import sys, ovcheck.render.terminal.run; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "ovcheck.render.terminal.run" in loaded
    for name in ("accuracy", "fuzzing", "model", "timing"):
        assert f"ovcheck.render.{name}" not in loaded
