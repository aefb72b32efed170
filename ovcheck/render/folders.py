"""The files of each finding: a case that `ovcheck run` reproduces, and a folder with a script."""

from ovcheck.casefile.saved_fault import SavedFault
from ovcheck.casefile.write import case_files
from ovcheck.render.finding import FindingText
from ovcheck.render.redact import without_home
from ovcheck.repro.plainest import without_optimizer
from ovcheck.repro.script import input_archive, repro_script
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.report import Finding, Report, Run


def finding_case(
    stem: str, run: Run, finding: Finding, call: Counterexample, fault_id: str = ""
) -> dict[str, bytes]:
    """The files of a case that shows the finding, by name. With its fault's id, the case keeps that."""
    description = FindingText(finding).sentence([run], with_example=False)
    fault = SavedFault.of(fault_id, run, finding) if fault_id else None
    return case_files(stem, description, run.dtype, call, finding.graph, fault)


def shared_options(report: Report, run: Run) -> dict[str, str]:
    """The provider options, fit to publish."""
    return {key: without_home(value) for key, value in report.provider_options.get(run.provider, {}).items()}


def script_of(report: Report, run: Run, finding: Finding, call: Counterexample) -> str:
    text = FindingText(finding)
    comment = without_home(f"{text.subject(run)}: {text.sentence([run], with_example=False)}")
    if fault_id := report.fault_id(finding):
        comment += f" Found by ovcheck, as fault {fault_id}."
    return repro_script(report, run, finding, call, comment, shared_options(report, run))


def repro_files(
    stem: str, report: Report, run: Run, finding: Finding, call: Counterexample
) -> dict[str, bytes]:
    """The files of the finding's repro folder, by name."""
    script = script_of(report, run, finding, call).encode(errors="backslashreplace")
    return {
        **finding_case(stem, run, finding, call, report.fault_id(finding)),
        "model.onnx": without_optimizer(call).model.SerializeToString(),
        "inputs.npz": input_archive(finding, call),
        "repro.py": script,  # last, so that a folder with a script is whole
    }
