"""Where a report goes. Every path is checked before the work starts."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ovcheck import files
from ovcheck.cli.options import STANDARD_OUTPUT, OutputOptions
from ovcheck.errors import InputError, MeasurementError, own_failure
from ovcheck.input_files import InputFiles
from ovcheck.render import render
from ovcheck.results.report import Changes, Finding, Report, Run

if TYPE_CHECKING:
    from ovcheck.api.finding_files import FindingFiles
    from ovcheck.api.publishing import Calls, Publisher
    from ovcheck.baseline.accepted_file import Entry
    from ovcheck.engine.scheduler import CheckResult

_MOST_ERRORS = 10  # a full disk fails every repro


@dataclasses.dataclass(frozen=True)
class Destinations:
    """The files and folders that a command writes, and the baseline and accepted list that it has read."""

    formats: Mapping[str, str]  # a path, or "-", by the format's name
    repro: Path | None
    baseline: Report | None
    baseline_to_write: Path | None
    cases: Path | None
    inputs: InputFiles
    accepted: list[Entry] | None
    accepted_to_write: Path | None
    publisher: Publisher | None = None  # for a check of the user's own models

    @property
    def printed_format(self) -> str | None:
        """The name of the format that goes to standard output, if one does."""
        for name, path in self.formats.items():
            if path == STANDARD_OUTPUT:
                return name
        return None

    def prepare(self) -> None:
        """Once the inputs are read: refuses to overwrite one, and makes the folders."""
        from ovcheck.ir.external_data import external_files_of

        for unread in self.inputs.named - self.inputs.read:
            self.inputs.named |= external_files_of(unread)
        for name, path in self.formats.items():
            if path != STANDARD_OUTPUT:
                _refuse_input(name, Path(path), self.inputs)
        for folder in filter(None, (self.repro, self.cases)):
            files.prepare_folder(folder)

    @property
    def saves_findings(self) -> bool:
        return bool(self.repro or self.cases)

    @property
    def publishes(self) -> bool:
        """Whether something is written that is meant for others."""
        from ovcheck.api.publishing import PUBLISHED_FORMATS

        return self.saves_findings or not PUBLISHED_FORMATS.isdisjoint(self.formats)

    @cached_property
    def _finding_files(self) -> FindingFiles:
        from ovcheck.api.finding_files import FindingFiles

        return FindingFiles(self.repro, self.cases, self.inputs)

    def render(self, name: str, result: CheckResult, fault: str | None = None) -> str:
        """The report in the named format, with a model's names and values hidden if it is for others."""
        report, calls = result.report, result.counterexamples
        if name == "json":
            from ovcheck.api.storing import stored_report

            report = stored_report(result, self.publisher)
        elif self.publisher:
            report, calls = self.publisher.for_format(name, report, calls)
        return render(name, report, calls, fault)

    def write(self, result: CheckResult) -> list[Exception]:
        """Writes the files, and returns what went wrong: after a failure, the rest are still written."""
        errors: list[Exception] = []
        if self.publisher:
            errors += map(MeasurementError, self.publisher.errors)
        for name, path in self.formats.items():
            if path != STANDARD_OUTPUT:
                with _collecting(errors, path):
                    files.write_whole(Path(path), self.render(name, result))
        return [*errors, *self.save_findings(result.report, result.counterexamples)][:_MOST_ERRORS]

    def save_findings(self, report: Report, calls: Calls) -> list[Exception]:
        """Writes each finding's case and repro folder, and returns what went wrong."""
        if not self.saves_findings:
            return []
        if self.publisher:
            report, calls = self.publisher.public(report, calls)
        return self._save(report, report.findings(), calls)

    def save_early(self, report: Report, calls: Calls) -> None:
        """Saves findings as they are made, in case the run is killed.

        Their faults are not known yet, so all are written again at the end, and any failure is told then.
        One finding of those that look alike is enough until then.
        """
        from ovcheck.triage.alike import alike_groups

        self._save(report, [group.members[0] for group in alike_groups(report)], calls)

    def _save(self, report: Report, members: Iterable[tuple[Run, Finding]], calls: Calls) -> list[Exception]:
        errors: list[Exception] = []
        for run, finding in members:
            if finding.id in calls:
                with _collecting(errors, f"the files of finding {finding.id}"):
                    self._finding_files.save(report, run, finding, calls[finding.id])
        return errors

    @property
    def to_update(self) -> dict[str, Path]:
        """The stored files that this run is to write, by what a message calls them."""
        paths = {"accepted list": self.accepted_to_write, "baseline": self.baseline_to_write}
        return {name: path for name, path in paths.items() if path}

    @property
    def creates_accepted(self) -> bool:
        return self.accepted_to_write is not None and not self.accepted_to_write.exists()

    def once_updated(self, report: Report) -> Report:
        """The report as the next run would give it, once the baseline and the accepted list are updated."""
        if self.baseline_to_write:
            return replace(report, changes=Changes([]), accepted=None)
        if not self.accepted_to_write:
            return report
        faults = [replace(fault, accepted=True) for fault in report.faults or ()]
        changes = report.changes
        if changes:  # no entry can accept lost coverage, or a slowdown since the baseline
            ids = {finding.id for _, finding in report.findings()}
            changes = replace(changes, items=[item for item in changes.items if item.finding not in ids])
        return replace(report, faults=faults, changes=changes)

    def update(self, report: Report) -> list[str]:
        """Writes the accepted list and the baseline where that was asked for, and says what it did."""
        done = []
        if path := self.accepted_to_write:
            done.append(_update_accepted_list(path, report))
        if path := self.baseline_to_write:
            from ovcheck.api.storing import without_calls

            baseline = without_calls(replace(report, changes=None, accepted=None))
            files.write_whole(path, render("json", baseline, counterexamples={}))
            done.append(f"{'Updated' if report.changes else 'Created'} the baseline {path}.")
        return done


def _update_accepted_list(path: Path, report: Report) -> str:
    """Writes the list, and returns the sentence that says what changed."""
    from ovcheck.baseline.accepted import updated_entries
    from ovcheck.baseline.accepted_edit import update_accepted

    verb = "Updated" if path.exists() else "Created"
    added, changed, dropped = update_accepted(path, lambda entries: updated_entries(report, entries))
    counts = {"added": added, "changed": changed, "dropped": dropped}
    parts = [f"{count:,} {word}" for word, count in counts.items() if count]
    return f"{verb} the accepted list {path}: {', '.join(parts) or 'no change'}."


@contextlib.contextmanager
def _collecting(errors: list[Exception], what: str) -> Iterator[None]:
    """Adds a failure to write `what` to the errors, and goes on after the block."""
    try:
        yield
    except (InputError, MeasurementError) as error:
        errors.append(error)
    except Exception as error:
        errors.append(MeasurementError(own_failure(f" to write {what}", error)))


def check_report_path(name: str, path: str, inputs: InputFiles) -> None:
    """Refuses a path that a report must not go to, for a command that has read its inputs already."""
    _check_distinct({name: path})
    files.check_writable(Path(path))
    _refuse_input(name, Path(path), inputs)


def _refuse_input(name: str, path: Path, inputs: InputFiles) -> None:
    """Refuses to let the option `name` overwrite an input, or any file that is no report."""
    from ovcheck.cli.replaceable import is_replaceable

    if source := inputs.find(path):
        which = "an input" if source == path else f"the input {source}"
        raise InputError(f"--{name} would overwrite {path}, which is {which}. Name another file.")
    if not is_replaceable(path):
        fix = "Name another file, or remove it."
        raise InputError(f"--{name} would overwrite {path}, which is no report of ovcheck. {fix}")


def check_destinations(output: OutputOptions, inputs: InputFiles) -> Destinations:
    """Reads the baseline and the accepted list, and refuses any path that cannot be written."""
    stored = {"baseline": output.baseline, "accepted": output.accepted}
    _check_distinct({**output.formats, **stored, "repro": output.repro})
    destinations = Destinations(
        formats=output.formats,
        repro=Path(output.repro) if output.repro else None,
        baseline=_read_baseline(output),
        baseline_to_write=Path(output.baseline) if output.baseline and output.update_baseline else None,
        cases=output.save_cases,
        inputs=inputs,
        accepted=_read_accepted(output),
        accepted_to_write=Path(output.accepted) if output.accepted and output.update_accepted else None,
    )
    inputs.read.update(Path(path) for path in stored.values() if path)
    for path in output.formats.values():
        if path != STANDARD_OUTPUT:
            files.check_writable(Path(path))
    for file in (destinations.baseline_to_write, destinations.accepted_to_write):
        if file:
            files.check_writable(file)
    return destinations


def _check_distinct(paths: Mapping[str, str | None]) -> None:
    """Refuses an empty path, and two options that name one place. `paths` is by the option's name."""
    owners: dict[str, str] = {}
    for name, path in paths.items():
        if path == "" or (path == STANDARD_OUTPUT and name in ("baseline", "accepted", "repro")):
            raise InputError(f"--{name} needs a path.")
        if path is None or path == os.devnull:
            continue
        place = "standard output" if path == STANDARD_OUTPUT else os.path.realpath(path)
        if owners.setdefault(place, name) != name:
            raise InputError(f"--{owners[place]} and --{name} both name {place}. Give each its own path.")


def _read_accepted(output: OutputOptions) -> list[Entry] | None:
    if output.accepted is None:
        if output.update_accepted:
            raise InputError("--update-accepted needs --accepted FILE.")
        return None
    if os.path.exists(output.accepted):  # noqa: PTH110 - never raises
        from ovcheck.baseline.accepted_file import read_accepted

        return read_accepted(Path(output.accepted))
    if output.update_accepted:
        return []
    raise InputError(f"there is no accepted list {output.accepted}. Add --update-accepted to create it.")


def _read_baseline(output: OutputOptions) -> Report | None:
    if output.baseline is None:
        if output.update_baseline:
            raise InputError("--update-baseline needs --baseline FILE.")
        return None
    if not os.path.exists(output.baseline):  # noqa: PTH110 - never raises
        if output.update_baseline:
            return None
        raise InputError(f"there is no baseline {output.baseline}. Add --update-baseline to create it.")
    from ovcheck.results.stored import read_report

    return read_report(Path(output.baseline), "Restore it, or remove it and run with --update-baseline.")
