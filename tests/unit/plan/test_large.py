"""A scan finds faults that only a large call has."""

import pytest

from ovcheck.cli.main import invoke
from ovcheck.ir.schemas import default_opset
from ovcheck.operators.probe import LARGE

ON_THREADS = "self._session.get_session_options().intra_op_num_threads > 1"
KEEPS_FIRST_SHAPE = "self.__dict__.setdefault('first_shape', x.shape) != x.shape"


@pytest.mark.parametrize(
    ("op", "fault", "cause"),
    [
        ("Xor", "y.reshape(-1)[100_000:] = False", None),
        ("Flatten", f"if x.size > 100_000 and {ON_THREADS}: y.reshape(-1)[-1] += 1", "threads"),
        ("Trilu", f"if x.size > 10_000 and {KEEPS_FIRST_SHAPE}: y += 1", "later-call"),
    ],
)
def test_a_fault_of_size_of_threads_or_of_a_second_shape_is_found(ovcheck, plant_in_cpu, op, fault, cause):
    plant_in_cpu(fault)
    dtype = "bool" if op == "Xor" else "float32"
    findings = ovcheck("scan", op, "--dtype", dtype, "--opset", default_opset(op), "--jobs", 1).findings()
    assert {(LARGE in item["probe"], item["cause"], item["severity"]) for item in findings} == {
        (True, cause, "serious")
    }


def test_an_export_leaves_large_probes_out_and_says_so(capfd, tmp_path):
    assert invoke(["scan", "StringSplit", "--opset", "20", "--export", str(tmp_path / "probes")]) == 0
    names = [path.name for path in (tmp_path / "probes").iterdir()]
    assert "test_stringsplit_opset20_string_ordinary" in names
    assert not [name for name in names if "large" in name]
    assert "too large" in capfd.readouterr().out
