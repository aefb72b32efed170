"""Takes the files that `fuzz --from` named out of a report that is meant for others."""

from msgspec.structs import replace

from ovcheck.render.next_steps import with_next_steps
from ovcheck.results.coverage import PassedOverFile
from ovcheck.results.report import Fuzzing, Report

_OPTION = "--from "
_HIDDEN = "--from MODELS"


def without_model_paths(report: Report) -> Report:
    """The report with no name of a model's file or folder. Any other report is returned as it is."""
    arguments = [*report.arguments, *(item for part in report.parts for item in part.arguments)]
    naming = sorted((item for item in arguments if item.startswith(_OPTION)), key=len, reverse=True)
    if not naming:
        return report

    def hidden(texts: list[str]) -> list[str]:
        for argument in naming:
            texts = [text.replace(argument, _HIDDEN) for text in texts]
        return texts

    parts = [
        replace(part, arguments=hidden(part.arguments), fuzzing=_without_files(part.fuzzing))
        for part in report.parts
    ]
    report = replace(
        report,
        arguments=hidden(report.arguments),
        errors=hidden(report.errors),  # that of a missing shard quotes the arguments
        fuzzing=_without_files(report.fuzzing),
        parts=parts,
    )
    return with_next_steps(report)  # anew, as the next command would repeat the paths


def _without_files(fuzzing: Fuzzing | None) -> Fuzzing | None:
    if fuzzing is None or fuzzing.from_models is None:
        return fuzzing
    nameless = [PassedOverFile("", "") for _ in fuzzing.from_models.passed_over]
    return replace(fuzzing, from_models=replace(fuzzing.from_models, passed_over=nameless))
