"""Which seeded input sets may be left out of a verdict."""

import pytest

from ovcheck.engine.scheduler import CheckResult
from ovcheck.localize.input_sets import check_input_sets
from ovcheck.results.evidence import is_pass
from ovcheck.results.kinds import Status
from ovcheck.results.remarks import Reason, Remark, quoted
from ovcheck.results.report import CaseInfo, Host, Report, Run

WRONG = Remark(Reason.NO_NODE_TO_BLAME)
BLANK = Remark(Reason.TENSOR_NAN, "x")


def result(reason):
    status = Status.UNJUDGED if reason else Status.OK
    run = Run("net", "graph", 18, "float32", "cpu", "default", status, 2, [], reason)
    report = Report(1, "", True, Host("", "", ""), {}, [run], cases={"net": CaseInfo(quoted("a model"))})
    return CheckResult(report, {})


@pytest.mark.parametrize(
    ("reason", "seeded", "passes"),
    [
        (BLANK, True, True),
        (BLANK, False, False),
        (WRONG, True, False),
        (Remark(Reason.IN_DEFAULT_SESSION, WRONG), True, False),
    ],
)
def test_only_a_seeded_set_that_shows_nothing_wrong_is_left_out(reason, seeded, passes):
    results = {1: result(None), 2: result(reason)}
    assert is_pass(check_input_sets(results.get, 2, seeded=seeded).report) is passes
