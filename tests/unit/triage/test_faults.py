"""Findings with one root are one fault, and two faults of one operator stay two."""

import random

import pytest
from msgspec.structs import replace

from ovcheck.render.fault import with_faults
from ovcheck.render.overview import matrix
from ovcheck.results.kinds import FindingKind, Severity, Status
from ovcheck.results.remarks import quoted
from ovcheck.results.report import Finding, Host, Report, Run, stable_id
from ovcheck.results.trigger import Trigger


def found(
    probe, op="Pad", dtype="float32", *, opset=23, cause=None, severity="serious", said=None, provider="cpu"
):
    """A run with one finding: an error if the runtime `said` something, and else a wrong value."""
    kind = FindingKind.ERROR if said else FindingKind.VALUE
    message = quoted(said) if said else None
    id_ = stable_id(probe, op, dtype, opset, provider)
    finding = Finding(id_, kind, cause, 1, probe=probe, message=message, severity=Severity(severity))
    return Run(op, op, opset, dtype, provider, "default", Status.DIVERGED, 1, [finding])


def report_of(*runs):
    return with_faults(Report(1, "0", True, Host("", "", ""), {}, list(runs)))


def groups(*runs):
    """The probes of each fault."""
    report = report_of(*runs)
    return sorted(sorted(finding.probe for _, finding in report.members(fault)) for fault in report.faults)


def test_probes_that_add_a_feature_or_vary_its_value_are_one_fault():
    runs = [found("mode=wrap"), found("mode=wrap,axes"), found("mode=edge"), found("empty")]
    assert groups(*runs) == [["empty"], ["mode=edge", "mode=wrap", "mode=wrap,axes"]]
    assert groups(found("mode=wrap"), found("mode=edge,axes")) == [["mode=edge,axes"], ["mode=wrap"]]


@pytest.mark.parametrize(("second", "count"), [("fusion=1", 1), ("fusion=2", 2)])
def test_two_values_of_one_setting_that_no_call_can_drop_are_two_faults(second, count):
    def traced(probe, settings):
        run = found(probe)
        keys = [setting.partition("=")[0] for setting in settings]
        trigger = Trigger(["Pad"], 23, settings=settings, keys=keys, untested=keys)
        return replace(run, findings=[replace(run.findings[0], trigger=trigger, fault=stable_id(probe))])

    assert len(groups(traced("first", ["fusion=1"]), traced("second", ["bits=8", second]))) == count


def test_a_plain_probe_explains_only_its_own_variant():
    runs = [found("ordinary", dtype="float16"), found("ties", dtype="float16"), found("axes")]
    assert groups(*runs) == [["axes"], ["ordinary", "ties"]]
    assert groups(found("ordinary", opset=11), found("real-size")) == [["ordinary"], ["real-size"]]


def test_errors_go_by_the_runtimes_words():
    runs = [
        found(f"mode={mode}", said=f"pad.cc:{line} no mode {mode}")
        for mode, line in (("wrap", 7), ("edge", 9))
    ]
    assert groups(*runs, found("axes", said="rank mismatch")) == [["axes"], ["mode=edge", "mode=wrap"]]


def test_a_provider_wide_fault_is_one_and_leaves_the_matrix_to_each_operators_own():
    wide = [
        found("large-integers", op, "int64", cause="int32-narrowing", severity="extreme")
        for op in ("Abs", "Pad")
    ]
    report = report_of(*wide, found("mode=wrap", said="not supported", severity="unsupported"))
    assert [(fault.severity, fault.ops) for fault in report.faults] == [
        ("extreme", ["Abs", "Pad"]),
        ("unsupported", ["Pad"]),
    ]
    assert matrix(report) == {"Abs": {"cpu": "int32-narrowing"}, "Pad": {"cpu": "unsupported"}}
    assert report_of(wide[0]).faults[0].id == report.faults[0].id


def test_each_finding_is_in_one_fault_whatever_the_order_and_the_other_operators():
    rng = random.Random(0)
    probes = ["ordinary", "axes", "axes,mode=a", "mode=b", "nan", "empty,fed"]
    for _ in range(50):
        runs = [
            found(
                probe,
                op,
                dtype,
                cause=rng.choice([None, None, "naive-float32"]),
                severity=rng.choice(["serious", "extreme"]),
                provider=provider,
            )
            for op in ("Abs", "Pad")
            for provider in ("cpu", "openvino")
            for dtype in ("float16", "float32")
            for probe in rng.sample(probes, 3)
        ]
        faults = report_of(*runs).faults
        assert sorted(id_ for fault in faults for id_ in fault.findings) == sorted(
            run.findings[0].id for run in runs
        )
        assert [fault.severity.rank for fault in faults] == sorted(fault.severity.rank for fault in faults)
        some = [run for run in runs if run.op == "Pad"]
        rng.shuffle(some)
        assert {fault.id for fault in report_of(*some).faults} == {
            fault.id for fault in faults if fault.ops == ["Pad"]
        }
