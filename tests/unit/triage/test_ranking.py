"""Within a severity, the faults that users are likeliest to meet unawares come first."""

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ovcheck.render.fault import with_faults
from ovcheck.results.kinds import FindingKind, SessionKind, Severity, Status
from ovcheck.results.report import Example, Finding, Host, Report, Run


def run_with(name, kind="value", *, op="Add", dtype="float32", shape=(2,), got=None, **fields):
    """A run whose one finding is a fault with the id `name`."""
    example = Example({"x": None}, {"y": got}, {}, {"x": list(shape), "y": list(shape)}, {"x": dtype})
    fields = {"severity": Severity.SERIOUS, **fields}
    finding = Finding(name, FindingKind(kind), None, 1, example, output="y", fault=name, **fields)
    return Run(name, op, 18, dtype, "cpu", "default", Status.DIVERGED, 1, [finding])


def order(runs):
    report = Report(1, "0", True, Host("", "", ""), {}, list(runs))
    return [fault.id for fault in with_faults(report).faults]


WORST_FIRST = [
    replace(run_with("crash in a graph", "crash", ops=["Pow", "ReduceMean", "Sqrt"]), provider="openvino"),
    run_with("a wrong value"),
    run_with("b wrong value"),
    run_with("wrong value with a feature", probe="axis=1"),
    run_with("vendor's operator", op="com.microsoft.Gelu"),
    run_with("float16", dtype="float16"),
    run_with("refusal", "error"),
    run_with("empty", "crash", shape=(0, 2)),
    run_with("scalars", shape=()),
    run_with("scalar becomes [1]", "shape", shape=(), got=[1.0]),
    run_with("isolated", "crash", only_in=SessionKind.ISOLATED),
    run_with("extreme", severity=Severity.EXTREME),
]


@given(st.permutations(WORST_FIRST))
def test_the_order_does_not_depend_on_that_of_the_runs(runs):
    assert order(runs) == [run.case for run in WORST_FIRST]


def test_a_fault_ranks_as_the_likeliest_of_its_worst_findings():
    def of_fault(run, fault):
        return replace(run, findings=[replace(run.findings[0], fault=fault)])

    isolated = run_with("1", only_in=SessionKind.ISOLATED)
    both_sessions = [of_fault(isolated, "both"), of_fault(run_with("2", dtype="int8"), "both")]
    lesser = run_with("3", severity=Severity.ACCURACY)
    refusal = [of_fault(lesser, "refusal"), of_fault(run_with("4", "error"), "refusal")]
    runs = [*refusal, run_with("a float16", dtype="float16"), *both_sessions]
    assert order(runs) == ["both", "a float16", "refusal"]


def test_in_a_model_a_fault_that_leaves_the_outputs_right_comes_later():
    assert order([run_with("harmless", affects=[]), run_with("wrong", affects=["y"])]) == [
        "wrong",
        "harmless",
    ]
