"""Whether the newest release has a fault."""

from typing import NamedTuple

from ovcheck.baseline.presence import presence
from ovcheck.render.next_steps import latest_text
from ovcheck.results.kinds import LATEST_ENV, ONNXRUNTIME_CAUSES, OVERWRITTEN, Presence
from ovcheck.results.report import Fault, Report, Run
from ovcheck.runtimes.registry import ONNXRUNTIME, OPENVINO, runtime
from ovcheck.text import grouped, listed


class Newest(NamedTuple):
    presence: Presence
    release: str = ""  # its packages, each with its version


def _is_in_latest(fault: Fault) -> bool:
    return runtime(fault.provider).vendor in (ONNXRUNTIME, OPENVINO)


def newest(report: Report, fault: Fault) -> Newest | None:
    """Whether the newest release has the fault. None if that was not run, or `latest` lacks its runtime."""
    if LATEST_ENV not in report.environments or not _is_in_latest(fault):
        return None
    runs = _newest_runs(report, fault)
    if not runs:
        return Newest(Presence.UNCHECKED)
    release = listed(report.requirements[runs[0].target]).replace("==", " ")
    members = report.members(fault)
    cases = {run.case for run, _ in members}
    is_fuzzed = any(finding.root for _, finding in members)
    # Only the same case can have the same finding, but for fuzzed graphs. A scan has thousands of others.
    status, _ = presence(members, [run for run in runs if is_fuzzed or run.case in cases])
    if status is Presence.PASSES and runs[0].provider != fault.provider:
        release += ", run without ONNX Runtime"
    return Newest(status, release)


def in_latest(report: Report, fault: Fault) -> tuple[str, str]:
    """Words for the title on whether the newest release has the fault, and advice for whoever files it.

    Either may be empty.
    """
    if found := newest(report, fault):
        return latest_text(*found), ""
    if not _is_in_latest(fault):
        return "", ""
    options = "add --env default --env latest to the check, or to ovcheck run of its saved case"
    return "", f"Before you file this, see whether it is fixed: {options}."


def _newest_runs(report: Report, fault: Fault) -> list[Run]:
    """The runs in `latest` of the fault's provider, or else of one that can stand in for it."""
    newest = [run for run in report.runs if run.env == LATEST_ENV and run.target in report.requirements]
    if same_provider := [run for run in newest if run.provider == fault.provider]:
        return same_provider
    for runs in grouped(newest, lambda run: run.provider):
        if _can_stand_in(runs[0].provider, report, fault):
            return runs
    return []


def _can_stand_in(provider: str, report: Report, fault: Fault) -> bool:
    """Whether the provider runs the same kernels as the fault's provider.

    A stand-in is needed because `latest` has OpenVINO itself, but not ONNX Runtime's provider for it.
    """
    if fault.cause in (*ONNXRUNTIME_CAUSES, OVERWRITTEN):
        return False
    # Options go to one provider, and may be what causes the fault or hides it.
    if report.provider_options.get(provider) or report.provider_options.get(fault.provider):
        return False
    return runtime(provider).kernels == (runtime(fault.provider).kernels or fault.provider)
