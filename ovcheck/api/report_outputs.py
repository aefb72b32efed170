"""The pages and files of a report of the Python API, which holds its calls as a stored report does."""

import os
import warnings
from pathlib import Path

from ovcheck import files
from ovcheck.api.arguments import Arguments
from ovcheck.api.finding_files import FindingFiles
from ovcheck.api.publishing import PUBLISHED_FORMATS
from ovcheck.api.stored_reports import as_published, missing_calls
from ovcheck.api.storing import StoredCalls
from ovcheck.engine.scheduler import CheckResult
from ovcheck.errors import InputError
from ovcheck.input_files import InputFiles
from ovcheck.render import render
from ovcheck.results.report import Report

_CALLER = 3  # the stack level of the user's code: past this module's function, and the Report's method


def page(name: str, report: Report, fault: str | None = None) -> str:
    """The report in the named format, or the bug report on a `fault`."""
    result = _with_calls(report)
    if fault is not None:
        fault = Arguments({"fault": fault}).text("fault", "")
        if not fault.strip() or report.comparison:
            raise InputError("fault= needs the id of a provider's fault, as a report shows it.")
        for note in missing_calls(result, fault, ["--fault", fault]):
            warnings.warn(note, stacklevel=_CALLER)
    shown, calls = as_published(result) if name in PUBLISHED_FORMATS else (report, result.counterexamples)
    return render(name, shown, calls, fault)


def save_findings(report: Report, folder: str | os.PathLike[str], *, as_repros: bool) -> None:
    """Writes each finding's repro folder, or else its case, into the folder."""
    path: Path = Arguments({"folder": folder}).path("folder")
    files.prepare_folder(path)
    if as_repros:
        flag, finding_files = "--repro", FindingFiles(repro=path, cases=None, inputs=InputFiles())
    else:
        flag, finding_files = "--save-cases", FindingFiles(repro=None, cases=path, inputs=InputFiles())
    result = _with_calls(report)
    public, calls = as_published(result)
    for run, finding in public.findings():
        if finding.id in calls:
            finding_files.save(public, run, finding, calls[finding.id])
    for note in missing_calls(result, None, [flag, str(path)]):
        warnings.warn(note, stacklevel=_CALLER)


def _with_calls(report: Report) -> CheckResult:
    return CheckResult(report, StoredCalls(report, files={}))
