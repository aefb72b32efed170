"""Writes each finding's case and repro folder, and never over a file that the user changed."""

import contextlib
import hashlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ovcheck import files
from ovcheck.input_files import InputFiles
from ovcheck.render.folders import finding_case, repro_files
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.report import Finding, Report, Run

# A case's last line lists the digests of its files, so that a later run can tell which were edited since.
_STAMP = b"# ovcheck replaces these files only while they are unchanged. digests:"
_STAMP_LINE = re.compile(rb"^#.* digests:((?: [0-9a-f]{12})+)\n", re.MULTILINE)

Contents = dict[Path, bytes]  # the case comes first


class _Saved(NamedTuple):
    finding: Finding
    call: Counterexample
    fault_id: str


@dataclass
class FindingFiles:
    """Saves findings to the two folders. A finding may be saved when found, and again at the end."""

    repro: Path | None
    cases: Path | None
    inputs: InputFiles
    _saved: dict[str, _Saved] = field(default_factory=dict)  # by id

    def save(self, report: Report, run: Run, finding: Finding, call: Counterexample) -> None:
        """Writes the finding's files, and removes those of an earlier form. Raises MeasurementError."""
        fault_id = report.fault_id(finding)
        earlier = self._saved.get(finding.id)
        if earlier and (earlier.finding, earlier.fault_id) == (finding, fault_id) and earlier.call is call:
            return
        older = self._case_files.get(finding.id, [])
        name = files.file_name(
            *filter(None, [fault_id]), run.case, run.provider, run.dtype, finding.kind, finding.id
        )
        written = []
        if folder := self.cases:
            case = self._under_free_name(
                name, lambda stem: _under(folder, finding_case(stem, run, finding, call, fault_id))
            )
            written.append(_write(case, durable=True))
        if parent := self.repro:
            repro = self._under_free_name(
                name,
                lambda stem: _under(parent / stem, repro_files(stem, report, run, finding, call)),
            )
            written.append(_write(repro, durable=False))
        self._saved[finding.id] = _Saved(finding, call, fault_id)
        self._case_files[finding.id] = written
        # The name has changed if the fault's id has, or if a fuzz run has found a plainer graph.
        for path in set(older).difference(written):
            if not self.inputs.find(path):
                _remove(path, with_folder=path.parent != self.cases)

    @cached_property
    def _case_files(self) -> dict[str, list[Path]]:
        """The case files in the two folders, by the finding's id with which each one's name ends."""
        paths = list(self.cases.glob("*.yaml")) if self.cases else []
        if self.repro:
            paths += [folder / f"{folder.name}.yaml" for folder in self.repro.glob("*")]
        by_id: dict[str, list[Path]] = {}
        for path in paths:
            by_id.setdefault(path.stem.rpartition("-")[2], []).append(path)
        return by_id

    def _under_free_name(self, name: str, contents_of: Callable[[str], Contents]) -> Contents:
        """The files under the first name at which they replace no input and no edited file."""
        contents = contents_of(name)
        number = 1
        while not self._may_write(contents):
            number += 1
            contents = contents_of(f"{name}-{number}")
        return contents

    def _may_write(self, contents: Contents) -> bool:
        ours = _stamped_digests(next(iter(contents)))
        for path, content in contents.items():
            if self.inputs.find(path):
                return False
            if path.is_file() and _digest(path.read_bytes()) not in (*ours, _digest(content)):
                return False
        return True


def _under(folder: Path, contents: Mapping[str, bytes]) -> Contents:
    return {folder / name: content for name, content in contents.items()}


def _digest(content: bytes) -> bytes:
    """A short hash of a file, less its stamp."""
    return hashlib.sha256(_STAMP_LINE.sub(b"", content)).hexdigest()[:12].encode()


def _stamped_digests(case: Path) -> list[bytes]:
    """The digests that a case's stamp lists. Empty if there is no such file or no stamp."""
    stamp = _STAMP_LINE.search(case.read_bytes()) if case.is_file() else None
    return stamp[1].split() if stamp else []


def _write(contents: Contents, *, durable: bool) -> Path:
    """Writes the files, with a stamp in the case, and returns the case's path."""
    case = next(iter(contents))
    stamp = b" ".join([_STAMP, *map(_digest, contents.values())]) + b"\n"
    files.make_folder(case.parent)
    for path, content in contents.items():
        files.write_whole(path, content + stamp if path == case else content, durable=durable)
    return case


def _remove(case: Path, *, with_folder: bool) -> None:
    """Removes the case and the files that were written with it, unless one has been edited."""
    with contextlib.suppress(OSError):
        ours = _stamped_digests(case)
        paths = list(case.parent.glob("*" if with_folder else f"{case.stem}[-.]*"))
        if ours and all(_digest(path.read_bytes()) in ours for path in paths):
            for path in paths:
                path.unlink()
            if with_folder:
                case.parent.rmdir()
