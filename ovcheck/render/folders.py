"""The files of each finding: a case that `ovcheck run` reproduces, and a folder with a script."""

from pathlib import Path

from ovcheck import files
from ovcheck.casefile.write import case_files
from ovcheck.render.finding import FindingText
from ovcheck.render.redact import without_home
from ovcheck.repro.script import input_archive, repro_script
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.report import Finding, Report, Run


def _stem(run: Run, finding: Finding) -> str:
    return files.file_name(run.case, run.provider, run.dtype, finding.kind, finding.id)


def save_case(folder: Path, run: Run, finding: Finding, call: Counterexample, durable: bool = True) -> None:
    description = FindingText(finding).sentence([run], with_example=False)
    for name, content in case_files(_stem(run, finding), description, run.dtype, call).items():
        files.write_whole(folder / name, content, durable=durable)


def script_of(report: Report, run: Run, finding: Finding, call: Counterexample, inline: bool = False) -> str:
    text = FindingText(finding)
    comment = without_home(f"{text.subject(run)}: {text.sentence([run], with_example=False)}")
    given = report.provider_options.get(run.provider, {})
    options = {key: without_home(value) for key, value in given.items()}
    return repro_script(report, run, finding, call, comment, options, inline=inline)


def write_repro(parent: Path, report: Report, run: Run, finding: Finding, call: Counterexample) -> None:
    folder = parent / _stem(run, finding)
    files.make_folder(folder)
    save_case(folder, run, finding, call, durable=False)
    files.write_whole(folder / "model.onnx", call.model.SerializeToString(), durable=False)
    files.write_whole(folder / "inputs.npz", input_archive(finding, call), durable=False)
    # Last, so that a folder with a script is a whole one.
    files.write_whole(folder / "repro.py", script_of(report, run, finding, call), durable=False)
