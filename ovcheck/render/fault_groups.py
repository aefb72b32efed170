"""The faults by provider, then by the optimizer's pass, then by symptom, as the page lists them."""

from collections.abc import Sequence
from typing import NamedTuple

from ovcheck.results.kinds import OPTIMIZER, FindingKind, Severity
from ovcheck.results.report import Fault, Report
from ovcheck.text import grouped

_SYMPTOMS = {
    FindingKind.CRASH: "Crashes",
    FindingKind.TIMEOUT: "Hangs",
    FindingKind.SHAPE: "Wrong shape or dtype",
    FindingKind.NAN: "NaN or infinity",
    FindingKind.INF: "NaN or infinity",
    FindingKind.VALUE: "Wrong values",
    FindingKind.MASKED: "Lost NaN or infinity",
    FindingKind.ERROR: "Errors",
    FindingKind.DISAGREE: "Disagreements",
    FindingKind.GROWTH: "Slowness",
    FindingKind.SLOW: "Slowness",
}


class SymptomGroup(NamedTuple):
    """The faults of one target that share a pass and a symptom."""

    symptom: str
    faults: list[Fault]

    @property
    def severities(self) -> list[tuple[Severity, int]]:
        """Each severity with its number of faults, worst first."""
        worst_first = sorted(self.faults, key=lambda fault: fault.severity.rank)
        return [(same[0].severity, len(same)) for same in grouped(worst_first, lambda fault: fault.severity)]


def fault_groups(report: Report, faults: Sequence[Fault]) -> dict[str, dict[str, list[SymptomGroup]]]:
    """The groups by target and by pass. At each level, the one whose first fault is earliest leads."""

    def place(fault: Fault) -> tuple[str, str, str]:
        return fault.target, _pass(report, fault), _symptom(report, fault)

    groups: dict[str, dict[str, list[SymptomGroup]]] = {}
    for same in grouped(faults, place):
        target, optimizer_pass, symptom = place(same[0])
        groups.setdefault(target, {}).setdefault(optimizer_pass, []).append(SymptomGroup(symptom, same))
    return groups


def _pass(report: Report, fault: Fault) -> str:
    _, finding = report.members(fault)[0]
    if finding.cause != OPTIMIZER or finding.only_exposed:
        return "No optimizer pass"
    return finding.optimizer_pass or "The optimizer, with no pass named"


def _symptom(report: Report, fault: Fault) -> str:
    _, finding = report.members(fault)[0]
    return _SYMPTOMS.get(finding.kind, finding.kind)
