"""Writes each finding's case and repro folder, and never over a file that the user changed."""

import contextlib
import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from ovcheck import files
from ovcheck.input_files import InputFiles
from ovcheck.render.folders import finding_case, repro_files
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.report import Finding, Report, Run

# A case's last line lists the digests of its files, so that a later run can tell its own from edited ones.
_STAMP = b"# ovcheck replaces these files only while they are unchanged. digests:"
_STAMP_LINE = re.compile(rb"^#.* digests:((?: [0-9a-f]{12})+)\n", re.MULTILINE)

Contents = dict[Path, bytes]  # the case comes first


@dataclass
class FindingFiles:
    """A finding may be saved when it is found, and again at the end."""

    repro: Path | None
    cases: Path | None
    inputs: InputFiles
    _saved: dict[str, tuple[Finding, Counterexample, list[Path]]] = field(default_factory=dict)  # by id

    def save(self, report: Report, run: Run, finding: Finding, call: Counterexample) -> None:
        """Raises MeasurementError."""
        earlier, earlier_call, earlier_cases = self._saved.get(finding.id, (None, None, []))
        if earlier == finding and earlier_call is call:
            return
        written = []
        if folder := self.cases:
            case = self._free(
                run, finding, lambda stem: _under(folder, finding_case(stem, run, finding, call))
            )
            written.append(_write(case, durable=True))
        if parent := self.repro:
            repro = self._free(
                run,
                finding,
                lambda stem: _under(parent / stem, repro_files(stem, report, run, finding, call)),
            )
            written.append(_write(repro, durable=False))
        self._saved[finding.id] = finding, call, written
        for path in set(earlier_cases).difference(written):  # a fuzz run has found a plainer graph since
            _remove(path, own_folder=path.parent != self.cases)

    def _free(self, run: Run, finding: Finding, contents_of: Callable[[str], Contents]) -> Contents:
        """Under the first name at which they replace no input and no edited file."""
        choices = map(contents_of, _stems(run, finding))
        return next(contents for contents in choices if self._may_write(contents))

    def _may_write(self, contents: Contents) -> bool:
        ours = _stamped_digests(next(iter(contents)))
        for path, content in contents.items():
            if self.inputs.find(path):
                return False
            if path.is_file() and _digest(path.read_bytes()) not in (*ours, _digest(content)):
                return False
        return True


def _stems(run: Run, finding: Finding) -> Iterator[str]:
    yield (stem := files.file_name(run.case, run.provider, run.dtype, finding.kind, finding.id))
    yield from (f"{stem}-{number}" for number in count(2))


def _under(folder: Path, contents: Mapping[str, bytes]) -> Contents:
    return {folder / name: content for name, content in contents.items()}


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(_STAMP_LINE.sub(b"", content)).hexdigest()[:12].encode()


def _stamped_digests(case: Path) -> list[bytes]:
    stamp = _STAMP_LINE.search(case.read_bytes()) if case.is_file() else None
    return stamp[1].split() if stamp else []


def _write(contents: Contents, *, durable: bool) -> Path:
    """Returns the case's path."""
    case = next(iter(contents))
    stamp = b" ".join([_STAMP, *map(_digest, contents.values())]) + b"\n"
    files.make_folder(case.parent)
    for path, content in contents.items():
        files.write_whole(path, content + stamp if path == case else content, durable=durable)
    return case


def _remove(case: Path, *, own_folder: bool) -> None:
    """The case and the files beside it that were written with it, unless one has been edited."""
    with contextlib.suppress(OSError):
        ours = _stamped_digests(case)
        paths = list(case.parent.glob("*" if own_folder else f"{case.stem}[-.]*"))
        if all(_digest(path.read_bytes()) in ours for path in paths):
            for path in paths:
                path.unlink()
            if own_folder:
                case.parent.rmdir()
