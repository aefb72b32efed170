"""Shows each provider under its own version, where its environment is labelled after another package."""

from typing import TypeVar

from msgspec.structs import replace

from ovcheck.results.kinds import target_label
from ovcheck.results.report import Change, Fault, FaultChange, FuzzedTarget, Report, Run
from ovcheck.text import grouped

T = TypeVar("T")
Placed = TypeVar("Placed", Run, Fault, Change, FaultChange, FuzzedTarget)


def _is_named_after(label: str, requirement: str) -> bool:
    name, _, version = requirement.partition("==")
    return label == name or ("." in label and f"{version}.".startswith(f"{label.removesuffix('.*')}."))


def _own_labels(report: Report) -> dict[str, str]:
    """By target, for those whose label misleads."""
    labels: dict[str, str] = {}
    for env in report.environments:
        packages = {key: own for key, own in report.requirements.items() if key.partition("@")[2] == env}
        named = [key for key, own in packages.items() if any(_is_named_after(env, item) for item in own)]
        taken = {*report.environments, *labels.values()}
        for target, own in packages.items():
            if named and own and target not in named:
                version = own[-1].partition("==")[2]
                labels[target] = f"{version}+{env}" if version in taken else version
    return labels


def _versions(report: Report, targets: list[str]) -> set[str]:
    return {item.partition("==")[2] for target in targets for item in report.requirements[target]}


def with_own_versions(report: Report) -> Report:
    """Only for showing: ids, baselines and the JSON report keep the environment's label."""
    if not (labels := _own_labels(report)):
        return report

    def moved(items: list[Placed]) -> list[Placed]:
        return [replace(item, env=labels.get(item.target, item.env)) for item in items]

    def rekeyed(by_target: dict[str, T]) -> dict[str, T]:
        return {
            target_label(key.partition("@")[0], labels[key]) if key in labels else key: value
            for key, value in by_target.items()
        }

    environments: dict[str, dict[str, str]] = {}
    for env, versions in report.environments.items():
        targets = [key for key in report.requirements if key.partition("@")[2] == env]
        if labels.keys().isdisjoint(targets):
            environments[env] = versions
            continue
        for same in grouped(targets, labels.get):
            # Each label gets the versions of the environment, less those that only the others use.
            others = _versions(report, targets) - _versions(report, same)
            own = {name: version for name, version in versions.items() if version not in others}
            environments[labels.get(same[0], env)] = own
    changes, fuzzing = report.changes, report.fuzzing
    return replace(
        report,
        environments=environments,
        runs=moved(report.runs),
        faults=report.faults and moved(report.faults),
        requirements=rekeyed(report.requirements),
        precision=rekeyed(report.precision),
        tables=[
            replace(table, rows=[replace(row, cells=rekeyed(row.cells)) for row in table.rows])
            for table in report.tables
        ],
        changes=changes and replace(changes, items=moved(changes.items), faults=moved(changes.faults)),
        fuzzing=fuzzing and replace(fuzzing, targets=moved(fuzzing.targets)),
    )
