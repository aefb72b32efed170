"""Reads from click how the running command was called, so that a report can name the next command."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from ovcheck.cli.options import STANDARD_OUTPUT, OutputOptions
from ovcheck.render import FORMATS

if TYPE_CHECKING:
    from ovcheck.casefile.discover import Suite
    from ovcheck.render.next_command import Invocation

_CASE_FILES = "ovcheck.case_files"  # a key of click's `meta`
_NO_EFFECT_ON_FAULTS = {*FORMATS, *OutputOptions._fields, "fail_on", "jobs", "min_coverage"}


def note_case_files(suite: Suite) -> None:
    """Keeps each case's file for `invocation`, if the suite has several. A bundled one goes by its name."""
    from ovcheck.casefile.discover import bundled_folder

    bundled = bundled_folder()
    files = {}
    for name, case in suite.cases.items():
        path = Path(case.place.file)
        if path.is_relative_to(bundled):
            path = path.relative_to(bundled).with_suffix("")
        files[name] = path.as_posix()
    if len(set(files.values())) > 1:
        click.get_current_context().meta[_CASE_FILES] = files


def invocation(output: OutputOptions) -> Invocation:
    """How the running command was called."""
    from ovcheck.render.next_command import Invocation

    context = click.get_current_context()
    operands: list[str] = []
    options = {}
    for parameter in context.command.params:
        name = str(parameter.name)
        if context.get_parameter_source(name) is not ParameterSource.COMMANDLINE:
            continue
        if isinstance(parameter, click.Argument):
            operands += _words(context.params[name])
        elif name not in _NO_EFFECT_ON_FAULTS:
            options[parameter.opts[0]] = _words(context.params[name])
    written = output.formats.get("json", STANDARD_OUTPUT)
    reports = operands if context.command.name == "report" else []
    if written != STANDARD_OUTPUT and _is_kept(Path(written)):
        reports = [written]
    return Invocation(operands, options, reports, context.meta.get(_CASE_FILES, {}))


def _is_kept(path: Path) -> bool:
    """Whether what is written there can be read again, unlike in /dev/null or a pipe."""
    return path.is_file() or not path.exists()


def _words(value: Any) -> list[str]:
    """A parameter's values as the command line spells them. A switch has none."""
    if isinstance(value, bool):
        return []
    return [str(item) for item in value] if isinstance(value, tuple) else [str(value)]
