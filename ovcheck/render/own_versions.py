"""Labels a provider with the version of its package, if its environment is named after another package."""

from typing import TypeVar

from msgspec.structs import replace

from ovcheck.results.kinds import target_label
from ovcheck.results.report import Change, Fault, FaultChange, FuzzedTarget, Report, Run
from ovcheck.text import grouped

T = TypeVar("T")
Placed = TypeVar("Placed", Run, Fault, Change, FaultChange, FuzzedTarget)


def _is_named_after(label: str, requirement: str) -> bool:
    """Whether the label is the package's name, or the start of its version, as 1.22 and 1.22.* are."""
    name, _, version = requirement.partition("==")
    if label == name:
        return True
    return "." in label and f"{version}.".startswith(label.removesuffix(".*") + ".")


def _targets_in(report: Report, env: str) -> list[str]:
    return [target for target in report.requirements if target.partition("@")[2] == env]


def _better_labels(report: Report) -> dict[str, str]:
    """A new label for each target whose environment is named after another target's package."""
    labels: dict[str, str] = {}
    for env in report.environments:
        targets = _targets_in(report, env)
        misnamed = [
            target
            for target in targets
            if not any(_is_named_after(env, requirement) for requirement in report.requirements[target])
        ]
        if misnamed == targets:  # the label names no package, so it misleads nobody
            continue
        taken = {*report.environments, *labels.values()}
        for target in misnamed:
            if requirements := report.requirements[target]:
                version = requirements[-1].partition("==")[2]
                labels[target] = f"{version}+{env}" if version in taken else version
    return labels


def _versions(report: Report, targets: list[str]) -> set[str]:
    return {item.partition("==")[2] for target in targets for item in report.requirements[target]}


def _split_environments(report: Report, labels: dict[str, str]) -> dict[str, dict[str, str]]:
    """The versions under each label: those of its environment, less those that only other labels use."""
    environments: dict[str, dict[str, str]] = {}
    for env, versions in report.environments.items():
        targets = _targets_in(report, env)
        if not any(target in labels for target in targets):
            environments[env] = versions
            continue
        for same in grouped(targets, labels.get):
            of_others = _versions(report, targets) - _versions(report, same)
            label = labels.get(same[0], env)
            environments[label] = {
                name: version for name, version in versions.items() if version not in of_others
            }
    return environments


def with_own_versions(report: Report) -> Report:
    """The report with each target labelled by the version of its package.

    This is only for showing: ids, baselines and the JSON report keep the environment's label.
    """
    labels = _better_labels(report)
    if not labels:
        return report

    def relabelled(items: list[Placed]) -> list[Placed]:
        return [replace(item, env=labels.get(item.target, item.env)) for item in items]

    def new_name(target: str) -> str:
        return target_label(target.partition("@")[0], labels[target]) if target in labels else target

    def rekeyed(by_target: dict[str, T]) -> dict[str, T]:
        return {new_name(target): value for target, value in by_target.items()}

    faults, changes, fuzzing = report.faults, report.changes, report.fuzzing
    if faults:
        faults = relabelled(faults)
    if changes:
        changes = replace(changes, items=relabelled(changes.items), faults=relabelled(changes.faults))
    if fuzzing:
        fuzzing = replace(fuzzing, targets=relabelled(fuzzing.targets))
    return replace(
        report,
        environments=_split_environments(report, labels),
        runs=relabelled(report.runs),
        faults=faults,
        requirements=rekeyed(report.requirements),
        precision=rekeyed(report.precision),
        tables=[
            replace(table, rows=[replace(row, cells=rekeyed(row.cells)) for row in table.rows])
            for table in report.tables
        ],
        changes=changes,
        fuzzing=fuzzing,
    )
