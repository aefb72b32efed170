"""The files of each finding: a case that `ovcheck run` reproduces, and a folder with a script."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

from ovcheck import files
from ovcheck.casefile.write import case_files
from ovcheck.input_files import InputFiles
from ovcheck.render.finding import FindingText
from ovcheck.render.redact import without_home
from ovcheck.repro.script import input_archive, repro_script
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.report import Finding, Report, Run


def _stems(run: Run, finding: Finding) -> Iterator[str]:
    """The later ones serve when a finding's files from an earlier run are this run's inputs."""
    yield (stem := files.file_name(run.case, run.provider, run.dtype, finding.kind, finding.id))
    yield from (f"{stem}-{number}" for number in count(2))


def finding_case(stem: str, run: Run, finding: Finding, call: Counterexample) -> dict[str, bytes]:
    return case_files(
        stem, FindingText(finding).sentence([run], with_example=False), run.dtype, call, finding.graph
    )


def save_case(folder: Path, run: Run, finding: Finding, call: Counterexample, inputs: InputFiles) -> None:
    choices = (finding_case(stem, run, finding, call) for stem in _stems(run, finding))
    contents = next(item for item in choices if not any(inputs.find(folder / name) for name in item))
    for name, content in contents.items():
        files.write_whole(folder / name, content)


def shared_options(report: Report, run: Run) -> dict[str, str]:
    """The provider options, fit to publish."""
    return {key: without_home(value) for key, value in report.provider_options.get(run.provider, {}).items()}


def script_of(report: Report, run: Run, finding: Finding, call: Counterexample) -> str:
    text = FindingText(finding)
    comment = without_home(f"{text.subject(run)}: {text.sentence([run], with_example=False)}")
    return repro_script(report, run, finding, call, comment, shared_options(report, run))


def write_repro(
    parent: Path, report: Report, run: Run, finding: Finding, call: Counterexample, inputs: InputFiles
) -> None:
    own: dict[str, str | bytes] = {
        "model.onnx": call.model.SerializeToString(),
        "inputs.npz": input_archive(finding, call),
        "repro.py": script_of(report, run, finding, call),  # last, so that a folder with a script is whole
    }
    for stem in _stems(run, finding):
        contents = {**finding_case(stem, run, finding, call), **own}
        if not any(inputs.find(parent / stem / name) for name in contents):
            break
    files.make_folder(parent / stem)
    for name, content in contents.items():
        files.write_whole(parent / stem / name, content, durable=False)
