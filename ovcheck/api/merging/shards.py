"""Merges the shards of one scan or fuzz run into the report of the whole run."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from msgspec.structs import replace

from ovcheck.api.merging.settings import joined_report, runs_on_hosts
from ovcheck.errors import InputError
from ovcheck.render.evidence import idle_providers
from ovcheck.results.report import Host, Report, Run, Shard
from ovcheck.text import some_of

_NAMED_SHARDS = 10  # in one error


def merged_shards(named_reports: Mapping[str, Report]) -> Report:
    """The report of the run that has these shards. If any is lacking, it is incomplete and says so."""
    _check_pairs(named_reports)
    reports = sorted(named_reports.values(), key=lambda report: _shard(report).number)
    first = reports[0]
    lacking = list(_lacking(reports))
    if first.fuzzing:
        whole = _merged_fuzz_shards(reports, complete=not lacking)
    else:
        whole = _merged_scan_shards(reports)
    whole = replace(
        whole,
        command=first.command,
        arguments=_shard(first).arguments,
        excluded=first.excluded,
        complete=not lacking,
    )
    errors = [*lacking, *(error for report in reports for error in _shard(report).errors)]
    if not lacking:
        named = [provider for report in reports for provider in _shard(report).named_providers]
        errors += idle_providers(whole, named)
    return replace(whole, errors=list(dict.fromkeys(errors)))


def _shard(report: Report) -> Shard:
    assert report.shard is not None
    return report.shard


def _check_pairs(reports: Mapping[str, Report]) -> None:
    """Raises InputError if one shard has two reports, or if two shards did not have the same providers."""
    for (name, report), (other_name, other) in combinations(reports.items(), 2):
        shard = _shard(report)
        if shard.number == _shard(other).number:
            raise InputError(
                f"{name} and {other_name} are different reports of shard {shard.number}/{shard.count}. "
                "Give only one of them."
            )
        if not (report.complete and other.complete) or shard.errors or _shard(other).errors:
            continue  # the merged report is no pass, and tells why
        if targets := sorted(report.requirements.keys() ^ other.requirements.keys()):
            raise InputError(
                f"{name} and {other_name} cannot be merged, as only one of them had {some_of(targets)}. "
                "Install the same runtimes for every shard."
            )


def _lacking(reports: Sequence[Report]) -> Iterator[str]:
    """An error for the shards that are missing, and one for those that did not finish."""
    first = reports[0]
    count = _shard(first).count
    given = {_shard(report).number for report in reports}
    missing = [number for number in range(1, count + 1) if number not in given]
    unfinished = [_shard(report).number for report in reports if not report.complete]
    words = [first.command, *_shard(first).arguments]
    run = f"'{' '.join(words)}' (plan {_shard(first).plan})"  # the digest tells a foreign shard's run apart
    if missing:
        verb = "is" if len(missing) == 1 else "are"
        yield f"{_shards_text(missing, count)} of {run} {verb} missing. Give every shard of one command."
    if unfinished:
        yield f"{_shards_text(unfinished, count)} of {run} did not finish. Run that again."


def _shards_text(numbers: Sequence[int], count: int) -> str:
    noun = "shard" if len(numbers) == 1 else "shards"
    return f"{noun} {some_of([f'{number}/{count}' for number in numbers], _NAMED_SHARDS)}"


def _merged_scan_shards(reports: Sequence[Report]) -> Report:
    order = {op: position for position, op in enumerate(_shard(reports[0]).operators)}
    runs = [item for report in reports for item in runs_on_hosts(report)]
    whole = joined_report(reports, sorted(runs, key=lambda item: order.get(item[0].case, len(order))))
    return replace(whole, cases={op: whole.cases[op] for op in order if op in whole.cases})


def _merged_fuzz_shards(reports: Sequence[Report], *, complete: bool) -> Report:
    from ovcheck.fuzzing.totals import add_up_shards  # late, as it loads all of the fuzzer

    runs, fuzzing = add_up_shards(reports, complete=complete)
    # A fault keeps the host of its example, and the graphs that passed ran on every host.
    every_host = [report.host for report in reports if report.runs]
    placed = [(run, [_host_of_example(reports, run)] if run.findings else every_host) for run in runs]
    return replace(joined_report(reports, placed), fuzzing=fuzzing)


def _host_of_example(reports: Sequence[Report], run: Run) -> Host:
    """The host of the first shard that has the graph which stands for a fault."""
    (finding,) = run.findings
    shown = finding.id, finding.graph, finding.example
    for report in reports:
        if any((item.id, item.graph, item.example) == shown for _, item in report.findings()):
            return report.host
    raise AssertionError(f"no shard has the finding {finding.id}")
