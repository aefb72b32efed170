"""Faults that only a caller who keeps its outputs meets."""

import subprocess
import sys

CPU = ("--provider", "cpu")


def test_an_output_that_is_an_input_lies_in_the_fed_array(run_case, tmp_path):
    case = """
        graph: "g (float[4] x) => (float[4] y, float[4] x) { y = Neg(x) }"
        inputs: [[1, 2, 3, 4]]
    """
    (finding,) = run_case(case, *CPU, "--repro", "repro").findings()
    assert (finding["cause"], finding["output"]) == ("shared-input", "x")
    (script,) = tmp_path.glob("repro/*/repro.py")
    assert subprocess.run([sys.executable, script], capture_output=True).returncode == 1
