"""Runs cases on one release after another, until each fault's first and last release are known."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from ovcheck import __version__
from ovcheck.api.checker import Checker, read_suite, start_runners
from ovcheck.api.requests import BisectRequest
from ovcheck.baseline.timelines import next_release, timelines
from ovcheck.casefile.case import Case
from ovcheck.casefile.discover import Suite
from ovcheck.engine.scheduler import CheckResult
from ovcheck.errors import InputError, MeasurementError
from ovcheck.ir.graph import Graph
from ovcheck.render.remarks import sentence
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.host import describe_host
from ovcheck.results.kinds import Presence, Severity
from ovcheck.results.remarks import Reason, Remark, quoted
from ovcheck.results.report import FORMAT, Report, Run
from ovcheck.results.timeline import Releases, TriedRelease
from ovcheck.runtimes.index import Unreachable
from ovcheck.runtimes.registry import runtime


def read_bisected_suite(request: BisectRequest) -> Suite:
    """Reads the cases. Raises InputError for any mistake, before anything is installed."""
    suite = read_suite(request.cases)
    if suite.errors:
        raise InputError("\n".join(suite.errors))
    if suite.timed:
        raise InputError("a timing case cannot be bisected. Compare releases with ovcheck run and --env.")
    cases = {name: _for_providers(case, request.check.providers) for name, case in suite.cases.items()}
    return dataclasses.replace(suite, cases=cases)


def _for_providers(case: Case, providers: Sequence[str]) -> Case:
    """The case, whose saved fault passes to a provider with the same kernels if its own is not run.

    That way, a fault of OpenVINO keeps its id through the releases of OpenVINO itself.
    """
    if case.fault is None or case.fault.provider in providers:
        return case
    kernels = runtime(case.fault.provider).kernels or case.fault.provider
    for provider in providers:
        if (runtime(provider).kernels or provider) == kernels:
            return dataclasses.replace(case, fault=case.fault._replace(provider=provider))
    return case


class Bisection:
    """One search through the `listed` releases, oldest first. `announce` is told of each install."""

    def __init__(
        self,
        request: BisectRequest,
        suite: Suite,
        listed: Sequence[str],
        announce: Callable[[str], None] = lambda text: None,
    ) -> None:
        self._request = request
        self._suite = suite
        self._listed = listed
        self._announce = announce
        self._tried: dict[str, Report | Remark] = {}  # by version: its report, or why it has none
        self._calls: dict[str, Counterexample] = {}
        self._models: Mapping[str, Sequence[Graph]] = {}
        self._ovcheck_failures: list[str] = []
        self._installs = 0

    def run(self) -> CheckResult:
        """Searches to the end. If it is cut short, the report holds the releases that were finished."""
        errors = []
        interrupted = False
        oldest_early = self._request.first is not None
        try:
            while version := next_release(self._listed, self._tried, oldest_early=oldest_early):
                self._tried[version] = self._check_release(version)
        except KeyboardInterrupt:
            interrupted = True
        except Unreachable as error:  # every other release would fail alike
            errors.append(str(error))
        errors += dict.fromkeys(self._ovcheck_failures)
        return CheckResult(self._report(errors, interrupted), self._calls, interrupted, models=self._models)

    def _announce_install(self, requirement: str) -> None:
        self._installs += 1
        self._announce(f"installing {requirement} (release {len(self._tried) + 1} of this search)...")

    def _check_release(self, version: str) -> Report | Remark:
        """Runs the cases on one release. Gives its report, or why it could not run them."""
        check = self._request.check._replace(envs=[f"{self._request.package}=={version}"])
        try:
            targets = check.targets(self._announce_install)
        except Unreachable:
            raise
        except (InputError, MeasurementError) as error:
            return quoted(str(error))
        settings = dataclasses.replace(check.settings, tables=False)
        with start_runners(targets, check.timeout) as pool:
            result = Checker(pool, settings).run(self._suite, allow_code=False)
        if result.interrupted:
            raise KeyboardInterrupt
        if any(run.reason and run.reason.code is Reason.OVCHECK_FAILED for run in result.report.runs):
            self._ovcheck_failures += result.report.errors
        # The search's report lists no broken providers, so why one is broken goes into its runs' reason.
        broken = {target.label: quoted(why) for target, why in pool.broken.items()}
        runs = [replace(run, reason=broken.get(run.target, run.reason)) for run in result.report.runs]
        report = replace(result.report, runs=runs)
        if not any(map(_ran, runs)):
            return _why_nothing_ran(report)
        self._calls.update(result.counterexamples)
        self._models = result.models
        return report

    def _report(self, errors: list[str], interrupted: bool) -> Report:
        """One report of all the releases that were tried."""
        package = self._request.package
        tried = {version: self._tried[version] for version in self._listed if version in self._tried}
        reports = []
        unchecked = []
        for version, outcome in tried.items():
            if isinstance(outcome, Report):
                reports.append(outcome)
            else:
                unchecked.append(TriedRelease(version, Presence.UNCHECKED, outcome))
        complete = not errors and not interrupted
        if complete and not reports:
            newest = f"{unchecked[-1].version}: {sentence(unchecked[-1].reason).rstrip('.')}"
            errors = [f"no release of {package} ran the case, so this is no pass. {newest}."]
        return replace(
            _joined(reports),
            command="bisect",
            complete=complete,
            errors=errors,
            bisect=timelines(self._listed, tried),
            releases=Releases(package, list(self._listed), list(tried), self._installs, unchecked),
        )


def _joined(reports: Sequence[Report]) -> Report:
    """The runs, faults and environments of all the reports, oldest first, with the rest from the newest."""
    newest = reports[-1] if reports else Report(FORMAT, __version__, True, describe_host(), {}, [])
    faults = [fault for report in reversed(reports) for fault in report.faults or ()]
    return replace(
        newest,
        environments={env: item for report in reports for env, item in report.environments.items()},
        requirements={target: item for report in reports for target, item in report.requirements.items()},
        precision={target: item for report in reports for target, item in report.precision.items()},
        runs=[run for report in reports for run in report.runs],
        faults=sorted(faults, key=lambda fault: fault.severity.rank),
        tables=[],
    )


def _ran(run: Run) -> bool:
    """Whether it was judged, and did more than say that the case is not supported."""
    return run.judged and {finding.severity for finding in run.findings} != {Severity.UNSUPPORTED}


def _why_nothing_ran(report: Report) -> Remark:
    """The first of a finding's message, a run's reason and an error."""
    remarks = [finding.message for _, finding in report.findings()]
    remarks += [run.reason for run in report.runs]
    remarks += [quoted(error) for error in report.errors]
    return next(remark for remark in remarks if remark)
