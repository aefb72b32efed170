"""Gives crashes their native backtraces, where gdb is installed."""

import contextlib
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace

from msgspec import structs

from ovcheck.engine.scheduler import CheckResult
from ovcheck.ir.graph import Graph
from ovcheck.ir.weights import external_size
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.kinds import FindingKind
from ovcheck.results.report import Finding, Report
from ovcheck.runtimes.backtrace import Backtrace
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import ModelFiles, Request
from ovcheck.runtimes.debugger import Debugger, find_gdb
from ovcheck.runtimes.pool import Pool
from ovcheck.runtimes.target import Target
from ovcheck.runtimes.worker.session_settings import SessionSettings
from ovcheck.time_limit import OutOfTime, TimeLimit
from ovcheck.triage.faults import group_findings

# For all of a command's backtraces. Each takes about a second, and a broken build may have hundreds.
_MOST_SECONDS = 60.0


def with_backtraces(
    result: CheckResult, pool: Pool, jobs: int, limit: TimeLimit | None = None
) -> CheckResult:
    """The result in which the plainest crash of each fault has its backtrace and its place.

    The worst faults come first, until the time is over. A crash that gives no backtrace stays as it is.
    """
    crashes = _plainest_crashes(result, pool)
    if result.interrupted or not crashes or not (gdb := find_gdb()):
        return result
    futures: dict[str, Future[Backtrace | None]] = {}
    with ThreadPoolExecutor(jobs) as threads, contextlib.closing(Debugger(gdb)) as debugger:
        try:
            for id_, target in crashes.items():
                futures[id_] = threads.submit(
                    debugger.backtrace, target, _request(result.counterexamples[id_])
                )
            (limit or TimeLimit()).run(lambda: wait(futures.values(), _MOST_SECONDS))
        except OutOfTime:
            pass
        except KeyboardInterrupt:
            result = replace(result, interrupted=True)
    backtraces = {id_: found for id_, future in futures.items() if (found := future.result())}
    return replace(result, report=_with_frames(result.report, backtraces))


def _plainest_crashes(result: CheckResult, pool: Pool) -> dict[str, Target]:
    """One crash of each fault that has any: its target, by its finding's id."""
    if not any(finding.kind is FindingKind.CRASH for _, finding in result.report.findings()):
        return {}
    targets = {target.label: target for target in pool.working}
    crashes = {}
    for fault in group_findings(result.report):
        for run, finding in fault.members:
            can_run = finding.id in result.counterexamples and run.target in targets
            if finding.kind is FindingKind.CRASH and can_run:
                crashes[finding.id] = targets[run.target]
                break
    return crashes


def _request(call: Counterexample) -> Request:
    """The request that makes the counterexample's call once, in the kind of session that showed it."""
    feeds = {name: tensor[None] for name, tensor in call.inputs.items() if name not in call.constants}
    settings = SessionSettings(call.optimizer, call.threads, options=call.session_options)
    calls = Calls(settings, call.default_session, earlier=call.earlier, repeats=call.repeats, retry=False)
    files = None
    if isinstance(call.subject, Graph) and call.subject.folder and (size := external_size(call.model)):
        files = ModelFiles(str(call.subject.folder.path), size)
    return Request(call.model.SerializeToString(), feeds, 1, call.mixed, calls, files=files)


def _with_frames(report: Report, backtraces: Mapping[str, Backtrace]) -> Report:
    """The report with these backtraces, which are given by finding id."""

    def completed(finding: Finding) -> Finding:
        if backtrace := backtraces.get(finding.id):
            frames = [str(frame) for frame in backtrace.frames]
            return structs.replace(finding, backtrace=frames, crash_place=backtrace.place)
        return finding

    runs = [structs.replace(run, findings=list(map(completed, run.findings))) for run in report.runs]
    return structs.replace(report, runs=runs)
