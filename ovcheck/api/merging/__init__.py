"""Merges stored reports into one (docs/judging/merging.md)."""

from collections.abc import Mapping

from msgspec.structs import replace

from ovcheck.api.merging.commands import merged_commands
from ovcheck.api.merging.settings import check_alike
from ovcheck.api.merging.shards import merged_shards
from ovcheck.errors import InputError
from ovcheck.render.evidence import without_reasons
from ovcheck.render.fault import with_faults
from ovcheck.results.parts import MERGED
from ovcheck.results.report import Report
from ovcheck.text import grouped

# The others each answer one question about a user's model or a package, which a list of faults would lose.
_MERGEABLE = ("scan", "fuzz", "run", MERGED)


def merged(reports: Mapping[str, Report]) -> Report:
    """One report that holds all those given, in any order. Their keys name them in an InputError.

    A lone report that is no shard stays as it is. Otherwise the faults are made anew, and nothing is held
    against a baseline or an accepted list. If a shard is lacking, the result is incomplete.
    """
    first, *others = reports.values()
    if first.shard is None and all(other == first for other in others):
        return first
    distinct: dict[str, Report] = {}
    for name, report in sorted(reports.items()):
        if report.command not in _MERGEABLE:
            raise InputError(
                f"{name} is no report of scan, fuzz or run, so it cannot be merged. Give it alone."
            )
        as_measured = replace(without_reasons(report), faults=None, changes=None, accepted=None)
        if as_measured not in distinct.values():
            distinct[name] = as_measured
    check_alike(distinct)
    wholes = {name: report for name, report in distinct.items() if report.shard is None}
    shards = [name for name in distinct if name not in wholes]
    for names in grouped(shards, lambda name: _plan(distinct[name])):
        wholes[names[0]] = merged_shards({name: distinct[name] for name in names})
    return with_faults(merged_commands(wholes))


def _plan(report: Report) -> tuple[str, int]:
    """What the shards of one run have in common."""
    assert report.shard is not None
    return report.shard.plan, report.shard.count
