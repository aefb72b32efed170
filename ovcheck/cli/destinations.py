"""Where a report goes. Every path is checked before the work starts."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ovcheck import files
from ovcheck.baseline.accepted_file import Entry, read_accepted
from ovcheck.cli.options import Options
from ovcheck.cli.replaceable import is_replaceable
from ovcheck.errors import InputError, MeasurementError, own_failure
from ovcheck.input_files import InputFiles
from ovcheck.render import render
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.report import Changes, Report
from ovcheck.results.stored import read_report

if TYPE_CHECKING:
    from ovcheck.cli.finding_files import FindingFiles
    from ovcheck.repro.disguise import Disguise

Calls = Mapping[str, Counterexample]  # by finding id

STANDARD_OUTPUT = "-"
_PUBLISHED = {"markdown", "html"}  # JSON and JUnit are for the owner's own tools
_MOST_ERRORS = 10  # a full disk fails every repro


@dataclass(frozen=True)
class Destinations:
    formats: Mapping[str, str]  # a path, or "-", by the format's name
    repro: Path | None
    baseline: Report | None
    baseline_to_write: Path | None
    cases: Path | None
    inputs: InputFiles
    accepted: list[Entry] | None
    accepted_to_write: Path | None
    disguise: "Disguise | None" = None  # for a check of the user's own models

    @property
    def printed_format(self) -> str | None:
        return next((name for name, path in self.formats.items() if path == STANDARD_OUTPUT), None)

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
    def publishes(self) -> bool:
        """Whether something is written that is meant for others."""
        return bool(self.repro or self.cases or self.formats.keys() & _PUBLISHED)

    @cached_property
    def _finding_files(self) -> "FindingFiles":
        from ovcheck.cli.finding_files import FindingFiles

        return FindingFiles(self.repro, self.cases, self.inputs)

    def render(self, name: str, report: Report, calls: Calls, fault: str | None = None) -> str:
        # With real data the page is the owner's, who needs the names.
        is_owners_page = name == "html" and self.disguise and self.disguise.real_data
        if name in _PUBLISHED and not is_owners_page:
            report, calls = self._public(report, calls)
        return render(name, report, calls, fault)

    def _public(self, report: Report, calls: Calls) -> tuple[Report, Calls]:
        if self.disguise is None:
            return report, calls
        from ovcheck.render.public import published

        return published(report, calls, self.disguise)

    def write(self, report: Report, calls: Calls) -> list[str]:
        """Writes the files, and returns what went wrong: one failure does not cost the other files."""
        errors = list(self.disguise.errors) if self.disguise else []
        for name, path in self.formats.items():
            if path != STANDARD_OUTPUT:
                with _collecting(errors, path):
                    files.write_whole(Path(path), self.render(name, report, calls))
        return [*errors, *self.save_findings(report, calls)][:_MOST_ERRORS]

    def save_findings(self, report: Report, calls: Calls) -> list[str]:
        """Writes their cases and repro folders, and returns what went wrong."""
        if not (self.repro or self.cases):
            return []
        errors: list[str] = []
        report, calls = self._public(report, calls)
        for run, finding in report.findings():
            if finding.id in calls:
                with _collecting(errors, f"the files of finding {finding.id}"):
                    self._finding_files.save(report, run, finding, calls[finding.id])
        return errors

    @property
    def to_update(self) -> dict[str, Path]:
        paths = {"accepted list": self.accepted_to_write, "baseline": self.baseline_to_write}
        return {name: path for name, path in paths.items() if path}

    @property
    def creates_accepted(self) -> bool:
        return self.accepted_to_write is not None and not self.accepted_to_write.exists()

    def once_updated(self, report: Report) -> Report:
        """As the next run would give it, once the baseline and the accepted list are updated."""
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
            from ovcheck.baseline.accepted import updated_entries
            from ovcheck.baseline.accepted_edit import update_accepted

            verb = "Created" if self.creates_accepted else "Updated"
            counts = update_accepted(path, lambda entries: updated_entries(report, entries))
            parts = (
                f"{n:,} {word}" for n, word in zip(counts, ("added", "changed", "dropped"), strict=True) if n
            )
            done.append(f"{verb} the accepted list {path}: {', '.join(parts) or 'no change'}.")
        if path := self.baseline_to_write:
            files.write_whole(path, render("json", replace(report, changes=None, accepted=None), {}))
            done.append(f"{'Updated' if report.changes else 'Created'} the baseline {path}.")
        return done


@contextlib.contextmanager
def _collecting(errors: list[str], what: str) -> Iterator[None]:
    try:
        yield
    except MeasurementError as error:
        errors.append(str(error))
    except Exception as error:
        errors.append(own_failure(f" to write {what}", error))


def check_report_path(name: str, path: str, inputs: InputFiles) -> None:
    """For a command that writes one file, and has read its inputs."""
    _check_distinct({name: path})
    files.check_writable(Path(path))
    _refuse_input(name, Path(path), inputs)


def _refuse_input(name: str, path: Path, inputs: InputFiles) -> None:
    if source := inputs.find(path):
        which = "an input" if source == path else f"the input {source}"
        raise InputError(f"--{name} would overwrite {path}, which is {which}. Name another file.")
    if not is_replaceable(path):
        fix = "Name another file, or remove it."
        raise InputError(f"--{name} would overwrite {path}, which is no report of ovcheck. {fix}")


def check_destinations(options: Options, cases: Path | None, inputs: InputFiles) -> Destinations:
    formats = options.formats
    stored = {"baseline": options.baseline, "accepted": options.accepted}
    _check_distinct({**formats, **stored, "repro": options.repro})
    baseline, accepted = _read_baseline(options), _read_accepted(options)
    inputs.read.update(Path(path) for path in stored.values() if path)
    inputs.read.update(Path(value) for *_, value in options.provider_options)  # such as load_config
    for path in formats.values():
        if path != STANDARD_OUTPUT:
            files.check_writable(Path(path))
    to_write = Path(options.baseline) if options.baseline and options.update_baseline else None
    list_to_write = Path(options.accepted) if options.accepted and options.update_accepted else None
    for file in filter(None, (to_write, list_to_write)):
        files.check_writable(file)
    repro = Path(options.repro) if options.repro else None
    return Destinations(formats, repro, baseline, to_write, cases, inputs, accepted, list_to_write)


def _check_distinct(paths: Mapping[str, str | None]) -> None:
    owners: dict[str, str] = {}
    for name, path in paths.items():
        if path == "" or (path == STANDARD_OUTPUT and name in ("baseline", "accepted", "repro")):
            raise InputError(f"--{name} needs a path.")
        if path is None or path == os.devnull:
            continue
        place = "standard output" if path == STANDARD_OUTPUT else os.path.realpath(path)
        if owners.setdefault(place, name) != name:
            raise InputError(f"--{owners[place]} and --{name} both name {place}. Give each its own path.")


def _read_accepted(options: Options) -> list[Entry] | None:
    if options.accepted is None:
        if options.update_accepted:
            raise InputError("--update-accepted needs --accepted FILE.")
        return None
    if os.path.exists(options.accepted):  # noqa: PTH110 - never raises
        return read_accepted(Path(options.accepted))
    if options.update_accepted:
        return []
    raise InputError(f"there is no accepted list {options.accepted}. Add --update-accepted to create it.")


def _read_baseline(options: Options) -> Report | None:
    if options.baseline is None:
        if options.update_baseline:
            raise InputError("--update-baseline needs --baseline FILE.")
        return None
    if not os.path.exists(options.baseline):  # noqa: PTH110 - never raises
        if options.update_baseline:
            return None
        raise InputError(f"there is no baseline {options.baseline}. Add --update-baseline to create it.")
    return read_report(Path(options.baseline), "Restore it, or remove it and run with --update-baseline.")
