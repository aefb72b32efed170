"""What reports must have in common to be merged, and the versions, settings and hosts of the result."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations

from ovcheck.errors import InputError
from ovcheck.results.kinds import DEFAULT_ENV
from ovcheck.results.report import FORMAT, Host, HostRuns, Report, Run
from ovcheck.runtimes.session_options import spelled
from ovcheck.runtimes.worker.session_settings import DEFAULT_SESSION

_PYTHON = "python"  # among an environment's versions; it computes no result, and differs between CI hosts

RunOnHosts = tuple[Run, list[Host]]  # only the passing graphs of a fuzz run have several hosts


def check_alike(reports: Mapping[str, Report]) -> None:
    """Raises InputError if two of the reports were made with different versions or settings."""
    for (name, report), (other_name, other) in combinations(reports.items(), 2):
        other_settings = dict(_settings(other))
        for key, value in _settings(report):
            if other_settings.get(key, value) != value:
                raise InputError(
                    f"{name} and {other_name} cannot be merged, as they differ in {key}: {value} and "
                    f"{other_settings[key]}. Run them alike, or compare them with 'ovcheck diff'."
                )


def _settings(report: Report) -> Iterator[tuple[str, str]]:
    """The name and value of each thing that decides the results of the report's runs."""
    yield "the version of ovcheck", report.ovcheck
    for env, versions in report.environments.items():
        where = "" if env == DEFAULT_ENV else f" in the environment {env}"
        for package, version in versions.items():
            if package != _PYTHON:
                yield f"the version of {package}{where}", version
    session = report.default_session or DEFAULT_SESSION
    yield "--strict", "on" if report.strict else "off"
    yield "--optimizer", session.optimizer
    yield "--threads", str(session.threads)
    yield "--session-option", " ".join(sorted(spelled(report.session_options))) or "none"
    yield "--custom-ops", " ".join(report.custom_ops) or "none"
    for provider in sorted({*report.provider_options, *(run.provider for run in report.runs)}):
        options = sorted(report.provider_options.get(provider, {}).items())
        text = " ".join(f"{key}={value}" for key, value in options)
        yield f"--provider-option for {provider}", text or "none"


def joined_report(reports: Sequence[Report], runs: Sequence[RunOnHosts]) -> Report:
    """A report with those runs, and with the versions and settings of reports that are alike."""
    first = reports[0]
    sessions = [report.default_session for report in reports if report.default_session]
    envs = dict.fromkeys(env for report in reports for env in report.environments)
    hosts = _hosts(runs) or [HostRuns(first.host, [])]
    return Report(
        format=FORMAT,
        ovcheck=first.ovcheck,
        complete=all(report.complete for report in reports),
        host=_any_of([item.host for item in hosts]),
        hosts=hosts if len(hosts) > 1 else [],
        environments={env: _joined([item.environments.get(env, {}) for item in reports]) for env in envs},
        runs=[run for run, _ in runs],
        fail_on=max((report.fail_on for report in reports), key=lambda severity: severity.rank),
        strict=first.strict,
        cases={name: info for report in reports for name, info in report.cases.items()},
        provider_options={key: item for report in reports for key, item in report.provider_options.items()},
        session_options=first.session_options,
        custom_ops=first.custom_ops,
        requirements={key: item for report in reports for key, item in report.requirements.items()},
        default_session=sessions[0] if sessions else None,
        precision=_joined([report.precision for report in reports]),
    )


def runs_on_hosts(report: Report) -> list[RunOnHosts]:
    """Each of the report's runs, with the hosts that made it."""
    if not report.hosts:
        return [(run, [report.host]) for run in report.runs]
    runs: list[RunOnHosts] = [(run, []) for run in report.runs]
    for item in report.hosts:
        for position in item.runs:
            runs[position][1].append(item.host)
    return runs


def _hosts(runs: Sequence[RunOnHosts]) -> list[HostRuns]:
    positions: dict[Host, list[int]] = {}
    for position, (_, hosts) in enumerate(runs):
        for host in dict.fromkeys(hosts):
            positions.setdefault(host, []).append(position)
    return [HostRuns(host, items) for host, items in positions.items()]


def _any_of(hosts: Sequence[Host]) -> Host:
    """A description that is true of each of the hosts."""
    return Host(
        os=_either(host.os for host in hosts),
        cpu=_either(host.cpu for host in hosts),
        isa=_either(host.isa for host in hosts),
        distribution=_either(host.distribution for host in hosts),
    )


def _joined(tables: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """Each key of the tables, with all the values that it has in them."""
    keys = dict.fromkeys(key for table in tables for key in table)
    return {key: _either(table.get(key, "") for table in tables) for key in keys}


def _either(texts: Iterable[str]) -> str:
    return " or ".join(sorted(set(filter(None, texts))))
