"""Runs cases on one release after another, until each fault's first and last release are known."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from ovcheck import __version__
from ovcheck.api.checker import Checker, start_runners
from ovcheck.baseline.timelines import next_release, timelines
from ovcheck.casefile.discover import Suite
from ovcheck.engine.scheduler import CheckResult
from ovcheck.engine.settings import Settings
from ovcheck.errors import InputError, MeasurementError
from ovcheck.render.remarks import sentence
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.host import describe_host
from ovcheck.results.kinds import Presence, Severity
from ovcheck.results.remarks import Reason, Remark, quoted
from ovcheck.results.report import FORMAT, Report, Run
from ovcheck.results.timeline import Releases, TriedRelease
from ovcheck.runtimes.index import Unreachable
from ovcheck.runtimes.target import Target

# Gives the targets of one release, and tells its second argument before it installs.
TargetsOf = Callable[[str, Callable[[str], None]], Sequence[Target]]


@dataclass
class Bisection:
    suite: Suite
    package: str
    listed: Sequence[str]
    targets_of: TargetsOf
    settings: Settings
    timeout: float
    announce: Callable[[str], None]
    _tried: dict[str, Report | Remark] = field(default_factory=dict)
    _calls: dict[str, Counterexample] = field(default_factory=dict)
    _own_failures: list[str] = field(default_factory=list)
    _installs: int = 0

    def run(self, *, oldest_early: bool) -> CheckResult:
        """If it is cut short, the report holds the releases that were finished."""
        errors, interrupted = [], False
        try:
            while version := next_release(self.listed, self._tried, oldest_early=oldest_early):
                self._tried[version] = self._check(version)
        except KeyboardInterrupt:
            interrupted = True
        except Unreachable as error:  # every other release would fail alike
            errors.append(str(error))
        errors += dict.fromkeys(self._own_failures)
        return CheckResult(self._report(errors, interrupted), self._calls, interrupted)

    def _installing(self, requirement: str) -> None:
        self._installs += 1
        self.announce(f"installing {requirement} (release {len(self._tried) + 1} of this search)...")

    def _check(self, version: str) -> Report | Remark:
        try:
            targets = self.targets_of(version, self._installing)
        except Unreachable:
            raise
        except (InputError, MeasurementError) as error:
            return quoted(str(error))
        with start_runners(targets, self.timeout) as pool:
            result = Checker(pool, self.settings).run(self.suite, allow_code=False)
        if result.interrupted:
            raise KeyboardInterrupt
        if any(run.reason and run.reason.code is Reason.OVCHECK_FAILED for run in result.report.runs):
            self._own_failures += result.report.errors
        # A timeline quotes the run's reason, and no report of the search lists the broken providers.
        broken = {target.label: quoted(why) for target, why in pool.broken.items()}
        runs = [replace(run, reason=broken.get(run.target, run.reason)) for run in result.report.runs]
        report = replace(result.report, runs=runs)
        if any(map(_ran, runs)):
            self._calls.update(result.counterexamples)
            return report
        said = [*(item.message for _, item in report.findings()), *(run.reason for run in runs)]
        return next(filter(None, [*said, *map(quoted, report.errors)]))

    def _report(self, errors: list[str], interrupted: bool) -> Report:
        tried = {version: self._tried[version] for version in self.listed if version in self._tried}
        reports = [item for item in tried.values() if isinstance(item, Report)]
        unchecked = [
            TriedRelease(version, Presence.UNCHECKED, item)
            for version, item in tried.items()
            if not isinstance(item, Report)
        ]
        complete = not errors and not interrupted
        if complete and not reports:
            newest = f"{unchecked[-1].version}: {sentence(unchecked[-1].reason).rstrip('.')}"
            errors = [f"no release of {self.package} ran the case, so this is no pass. {newest}."]
        runs, found = [run for report in reports for run in report.runs], timelines(self.listed, tried)
        empty = Report(FORMAT, __version__, complete, describe_host(), {}, [])
        faults = [fault for report in reversed(reports) for fault in report.faults or ()]
        return replace(
            reports[-1] if reports else empty,
            command="bisect",
            complete=complete,
            errors=errors,
            environments={key: own for report in reports for key, own in report.environments.items()},
            requirements={key: own for report in reports for key, own in report.requirements.items()},
            precision={key: own for report in reports for key, own in report.precision.items()},
            runs=runs,
            faults=sorted(faults, key=lambda fault: fault.severity.rank),
            tables=[],
            bisect=found,
            releases=Releases(self.package, list(self.listed), list(tried), self._installs, unchecked),
        )


def _ran(run: Run) -> bool:
    return run.judged and {finding.severity for finding in run.findings} != {Severity.UNSUPPORTED}
