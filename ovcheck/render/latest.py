"""What a bug report says about the newest release."""

from ovcheck.baseline.presence import presence
from ovcheck.results.kinds import LATEST_ENV, OPTIMIZER, Presence
from ovcheck.results.report import Fault, Report
from ovcheck.runtimes.registry import runtime
from ovcheck.text import grouped, listed


def in_latest(report: Report, fault: Fault) -> tuple[str, str]:
    """Words for the title, and advice for whoever files it. Either may be empty."""
    if runtime(fault.provider).vendor is None:
        return "", ""
    if LATEST_ENV not in report.environments:
        return "", "Before you file this, add --env default --env latest to see whether it is fixed."
    # `latest` has no OpenVINO provider, but it has the same kernels without ONNX Runtime.
    kernels = runtime(fault.provider).kernels or fault.provider
    newest = (run for run in report.runs if run.env == LATEST_ENV and run.target in report.requirements)
    by_provider = {runs[0].provider: runs for runs in grouped(newest, lambda run: run.provider)}
    alike = [
        name
        for name in by_provider
        if runtime(name).kernels == kernels and fault.cause != OPTIMIZER
        # Options go to one provider, and may be what causes the fault or hides it.
        if not any(map(report.provider_options.get, (name, fault.provider)))
    ]
    if provider := next((name for name in (fault.provider, *alike) if name in by_provider), None):
        runs = by_provider[provider]
        release = listed(report.requirements[runs[0].target]).replace("==", " ")
        status, _ = presence(report.members(fault), runs)
        if status is Presence.FAILS:
            return f"still in {release}", ""
        if status is Presence.PASSES:
            return f"not in {release}" + ", run without ONNX Runtime" * (provider != fault.provider), ""
    return "not checked in the newest release", ""
