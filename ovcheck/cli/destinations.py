"""Where a report goes. Every path is checked before the work starts."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from ovcheck import files
from ovcheck.cli.options import Options
from ovcheck.errors import InputError, MeasurementError, own_failure
from ovcheck.input_files import InputFiles
from ovcheck.render import render
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.report import Report
from ovcheck.results.stored import read_report

STANDARD_OUTPUT = "-"
_MOST_ERRORS = 10  # a full disk fails every repro
_INPUT_SUFFIXES = (".yaml", ".yml", ".onnx", ".data", ".npy", ".npz", ".pb", ".py")
_CASE_KEY = re.compile(rb'"(?:op|graph|model)"\s*:')
_REPORT_STARTS = (b'{\n "format":', b"<!doctype html", b"<?xml")


@dataclass(frozen=True)
class Destinations:
    formats: Mapping[str, str]  # a path, or "-", by the format's name
    repro: Path | None
    baseline: Report | None
    baseline_to_write: Path | None
    cases: Path | None
    inputs: InputFiles

    @property
    def printed_format(self) -> str | None:
        return next((name for name, path in self.formats.items() if path == STANDARD_OUTPUT), None)

    def prepare(self) -> None:
        """Once the inputs are read: refuses to overwrite one, and makes the folders."""
        from ovcheck.ir.external_data import external_files_of

        for unread in self.inputs.named - self.inputs.read:
            self.inputs.named |= external_files_of(unread)
        paths = {name: Path(path) for name, path in self.formats.items() if path != STANDARD_OUTPUT}
        for name, path in paths.items():
            if source := self.inputs.find(path):
                which = "an input" if source == path else f"the input {source}"
                raise InputError(f"--{name} would overwrite {path}, which is {which}. Name another file.")
            if _looks_like_input(path):
                fix = "Name another file, or remove it."
                raise InputError(f"--{name} would overwrite {path}, which looks like an input. {fix}")
        for folder in filter(None, (self.repro, self.cases)):
            files.prepare_folder(folder)

    def write(self, report: Report, counterexamples: Mapping[str, Counterexample]) -> list[str]:
        """Writes the files, and returns what went wrong: one failure does not cost the other files."""
        errors: list[str] = []
        for name, path in self.formats.items():
            if path != STANDARD_OUTPUT:
                with _collecting(errors, path):
                    files.write_whole(Path(path), render(name, report, counterexamples))
        for run, finding in report.findings() if self.repro or self.cases else ():
            from ovcheck.render.folders import save_case, write_repro

            if (call := counterexamples.get(finding.id)) is not None:
                with _collecting(errors, f"the files of finding {finding.id}"):
                    if self.repro:
                        write_repro(self.repro, report, run, finding, call, self.inputs)
                    if self.cases:
                        save_case(self.cases, run, finding, call, self.inputs)
        return errors[:_MOST_ERRORS]

    def write_baseline(self, report: Report) -> None:
        assert self.baseline_to_write is not None
        files.write_whole(self.baseline_to_write, render("json", replace(report, changes=None), {}))


@contextlib.contextmanager
def _collecting(errors: list[str], what: str) -> Iterator[None]:
    try:
        yield
    except MeasurementError as error:
        errors.append(str(error))
    except Exception as error:
        errors.append(own_failure(f" to write {what}", error))


def _looks_like_input(path: Path) -> bool:
    """A file can be meant as an input and never be read: `run --json *.yaml` takes a case for the report."""
    spellings = (str(path), os.path.realpath(path))
    is_json = path.suffix.lower() == ".json"
    if not (
        (is_json or any(item.lower().endswith(_INPUT_SUFFIXES) for item in spellings)) and path.is_file()
    ):
        return False
    with contextlib.suppress(OSError), path.open("rb") as file:
        start = file.read(4096).lower()
        if is_json:
            return bool(_CASE_KEY.search(start)) and b'"format"' not in start
        return bool(start) and not start.startswith(_REPORT_STARTS)
    return True


def check_destinations(options: Options, cases: Path | None, inputs: InputFiles) -> Destinations:
    formats = options.formats
    _check_distinct({**formats, "baseline": options.baseline, "repro": options.repro})
    baseline = _read_baseline(options)
    if options.baseline:
        inputs.read.add(Path(options.baseline))
    inputs.read.update(Path(value) for *_, value in options.provider_options)  # such as load_config
    for path in formats.values():
        if path != STANDARD_OUTPUT:
            files.check_writable(Path(path))
    to_write = Path(options.baseline) if options.baseline and options.update_baseline else None
    if to_write:
        files.check_writable(to_write)
    repro = Path(options.repro) if options.repro else None
    return Destinations(formats, repro, baseline, to_write, cases, inputs)


def _check_distinct(paths: Mapping[str, str | None]) -> None:
    owners: dict[str, str] = {}
    for name, path in paths.items():
        if path == "" or (path == STANDARD_OUTPUT and name in ("baseline", "repro")):
            raise InputError(f"--{name} needs a path.")
        if path is None or path == os.devnull:
            continue
        place = "standard output" if path == STANDARD_OUTPUT else os.path.realpath(path)
        if owners.setdefault(place, name) != name:
            raise InputError(f"--{owners[place]} and --{name} both name {place}. Give each its own path.")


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
