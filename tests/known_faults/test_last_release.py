"""The accepted list and the baselines that commit 5206a95 wrote, against the real providers."""

from pathlib import Path

import pytest
import yaml

from tests.support import DATA, KNOWN

STORED = DATA / "release-5206a95"
VARIANT = "--dtype", "float32", "--opset", 18
OPERATORS = "Max", "Min", "Sum", "Einsum", "LpNormalization", "NonMaxSuppression"
CASES = (
    "pad-maxpool-fusion",
    "transpose-matmul-vector",
    "rmsnorm-fusion-epsilon",
    "qdq-three-pairs",
    "abs-int64",
)
COMMANDS = {"scan": [*OPERATORS, *VARIANT], "run": [KNOWN / f"{name}.yaml" for name in CASES]}


@pytest.fixture
def entries(tmp_path):
    """The stored entries, each with a reason of its own."""
    found = yaml.safe_load((STORED / "accepted.yaml").read_text())
    return [entry | {"reason": f"why {entry['id']}"} for entry in found]


@pytest.mark.parametrize("command", COMMANDS)
def test_the_same_faults_are_accepted_and_keep_their_reasons(ovcheck, entries, command):
    path = Path("accepted.yaml")
    path.write_text(yaml.safe_dump(entries))
    stored = "--accepted", path, "--baseline", STORED / f"{command}.json"
    result = ovcheck(command, *COMMANDS[command], *stored, "--update-accepted")
    assert {fault.get("accepted") for fault in result.report["faults"]} == {True}
    assert (result.code, result.report["changes"]["items"]) == (0, [])
    assert result.report["accepted"].keys() == {"unchecked"}
    updated = {entry["id"]: entry for entry in yaml.safe_load(path.read_text())}
    for fault in result.report["faults"]:
        old_ids = fault.get("other_ids") or [fault["id"]]
        assert all(f"why {id_}" in str(updated[fault["id"]]["reason"]) for id_ in old_ids)
    assert all(entry["reason"] in path.read_text() for entry in entries)


def test_an_operator_that_was_not_accepted_still_fails(ovcheck, entries):
    others = [entry for entry in entries if not entry["fault"]["title"].startswith("Min gives a wrong")]
    Path("accepted.yaml").write_text(yaml.safe_dump(others))
    options = "--provider", "openvino", "--accepted", "accepted.yaml", "--quiet", "--fail-on", "serious"
    result = ovcheck("scan", "Max", "Min", *VARIANT, *options)
    (fault,) = [fault for fault in result.report["faults"] if not fault.get("accepted")]
    assert (result.code, "Min" in fault["ops"]) == (1, True)
