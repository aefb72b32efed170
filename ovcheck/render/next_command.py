"""The command that writes a fault's bug report: from a stored report, or else by finding the fault again."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ovcheck.results.kinds import FindingKind
from ovcheck.results.report import Fault, Report

_ANY_REPORT = "RUN.json"  # stands for a JSON report whose name is not known, or not to be published
# With these options, what runs depends on which providers are named.
_FOR_ALL_PROVIDERS = ("--env", "--provider-option", "--session-option", "--custom-ops")
_SCAN_SELECTORS = ("--shard", "--exclude")


@dataclass(frozen=True)
class Invocation:
    """The command line that made a report."""

    operands: Sequence[str] = ()
    # By flag, the values of the options that decide what is found. A switch has none.
    options: Mapping[str, Sequence[str]] = field(default_factory=dict)
    reports: Sequence[str] = ()  # the JSON files that it wrote or read
    case_files: Mapping[str, str] = field(default_factory=dict)  # by case, where several files were run


UNKNOWN_INVOCATION = Invocation(reports=[_ANY_REPORT])


def next_command(report: Report, fault: Fault, invocation: Invocation) -> str:
    """The command for a POSIX shell."""
    if invocation.reports:
        words = ["report", *map(_as_operand, invocation.reports)]
    else:
        words = [report.command, *_narrowest_arguments(report, fault, invocation)]
    return shlex.join(["ovcheck", *words, "--fault", fault.id])


def _as_operand(path: str) -> str:
    """The path, spelled so that it cannot be taken for an option."""
    return f"./{path}" if path.startswith("-") else path


def _narrowest_arguments(report: Report, fault: Fault, invocation: Invocation) -> list[str]:
    """The invocation's arguments, less all that one finding with the fault's own id does not need."""
    members = report.members(fault)
    run, finding = next((member for member in members if member[1].fault == fault.id), members[0])
    operands = invocation.operands
    options = dict(invocation.options)
    if report.command == "scan":
        operands = [run.op]
        options = {flag: values for flag, values in options.items() if flag not in _SCAN_SELECTORS}
        if finding.fault == fault.id:  # an id that rests on looks may depend on other variants
            options |= {"--dtype": [run.dtype], "--opset": [str(run.opset)]}
    elif report.fuzzing and "--shard" not in options:
        options.pop("--time", None)
        (tried,) = (item for item in report.fuzzing.targets if item.target == run.target)
        options["--graphs"] = [str(report.fuzzing.graphs_on(tried))]
    elif run.case in invocation.case_files:
        operands = [invocation.case_files[run.case]]
    named = options.get("--provider")
    needs_others = finding.kind is FindingKind.DISAGREE or any(flag in options for flag in _FOR_ALL_PROVIDERS)
    if not needs_others and (named is None or run.provider in named):
        options["--provider"] = [run.provider]
    words = [_as_operand(operand) for operand in operands]
    for flag, values in options.items():
        if not values:
            words.append(flag)
        for value in values:
            words += [flag, value]
    return words
