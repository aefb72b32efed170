"""Public bug reports and what the fuzzer found, on the real providers."""

import sys

import pytest

from tests.support import KNOWN, SATURATES, read_table, verdict

VERDICTS = {row["case"]: row for row in read_table("known-verdicts.csv")}
if not SATURATES:
    VERDICTS["qgemm-pair-saturation"]["cpu"] = "ok"


def assert_known_verdicts(runs):
    got = {(run["case"], run["provider"]): verdict(run) for run in runs}
    assert len(VERDICTS) == 63
    assert got == {(name, side): row[side] for name, row in VERDICTS.items() for side in ("cpu", "openvino")}


def test_each_known_fault_gets_its_verdict_with_no_expect(ovcheck, tmp_path, no_triggers):
    for path in KNOWN.glob("*.yaml"):
        text = path.read_text()
        (tmp_path / path.name).write_text(text[: text.index("expect:")])
    result = ovcheck("run", tmp_path)
    assert_known_verdicts(result.runs())
    assert all(info["description"] for info in result.report["cases"].values())


@pytest.mark.skipif(sys.platform != "linux", reason="only glibc marks fresh memory")
def test_an_unwritten_output_reads_the_same_each_time(run_case):
    (finding,) = run_case("op: Sum\ninputs: [[1.5]]", "--provider", "openvino").findings()
    assert finding["example"]["got_value"] == 3.3961514e38
