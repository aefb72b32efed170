"""Finds case files, and loads them so that one bad file does not stop the others."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ovcheck.casefile.case import Case
from ovcheck.casefile.expand import plan
from ovcheck.casefile.load import load_cases
from ovcheck.errors import InputError, Mistakes, SourceLocation, suggest
from ovcheck.plan.variant import Variant

_SUFFIXES = (".yaml", ".yml")
_SHOWN_MISTAKES = 30  # of one file; more would push the first ones off the screen


@dataclass
class Suite:
    cases: dict[str, Case] = field(default_factory=dict)
    variants: list[Variant] = field(default_factory=list)
    timed: list[Any] = field(default_factory=list)  # the plans of timing cases
    errors: list[str] = field(default_factory=list)  # the lines to show
    mistakes: list[InputError] = field(default_factory=list)  # all of them
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def bundled_folder() -> Path:
    package = Path(__file__).parents[1]
    installed = package / "bundled_cases"
    return installed if installed.is_dir() else package.parent / "cases"


def _files_under(folder: Path) -> list[Path]:
    """The YAML files at any depth. A folder that cannot be listed counts as a file, to fail when read."""
    files: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=lambda error: files.append(Path(error.filename))):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        files.extend(path for path in paths if path.suffix.lower() in _SUFFIXES)
    return sorted(files)


def _bundled_paths() -> dict[str, Path]:
    """The bundled files and folders, by each name that they go by."""
    root = bundled_folder()
    files = _files_under(root)
    folders = {path.parent for path in files} - {root}
    paths = [*files, *folders]
    by_stem = {path.stem: path for path in paths}
    by_path = {path.relative_to(root).with_suffix("").as_posix(): path for path in paths}
    return by_stem | by_path | {"cases": root}


def find_files(argument: str) -> list[Path]:
    """The case files that a file, a folder or a bundled case's name stands for. Raises InputError."""
    path = Path(argument)
    place = SourceLocation(argument)
    try:
        exists = path.exists()
    except OSError as error:
        raise place.error(f"cannot read it: {error.strerror}.") from error
    if not exists:
        bundled = _bundled_paths()
        name = argument.lower().removeprefix("cases/").removesuffix(".yaml").rstrip("/") or "cases"
        if name not in bundled:
            raise place.error(f"no such file, folder or bundled case. {suggest(path.stem, bundled)}")
        path = bundled[name]
    if path.suffix.lower() == ".onnx":
        raise place.error(f"this is a model, not a case file. Use: ovcheck model {argument}")
    files = _files_under(path) if path.is_dir() else [path]
    if not files:
        raise place.error("the folder holds no .yaml file. 'ovcheck new OP' writes a starter.")
    return files


def load_suite(
    arguments: Iterable[str | Case],
    plan_timed: Callable[[Case], list[Any]] = lambda case: [],
    skip: Path | None = None,
) -> Suite:
    """Loads and plans the cases that the arguments name, and keeps their mistakes in the suite.

    `skip` is a YAML file that is no case, and that a folder or a glob may bring along.
    """
    suite = Suite()
    named: dict[str, Case] = {}
    for source in _sources(suite, arguments, skip):
        with _noting(suite, str(source if isinstance(source, Path) else source.place)):
            mistakes = Mistakes()
            cases = load_cases(source) if isinstance(source, Path) else [source]
            warnings = dict.fromkeys(warning for case in cases for warning in case.warnings)
            suite.warnings += list(warnings)[:_SHOWN_MISTAKES]
            for case in cases:
                with mistakes:
                    _add_case(suite, case, named.setdefault(case.name, case), plan_timed)
            mistakes.check()
    return suite


def _sources(suite: Suite, arguments: Iterable[str | Case], skip: Path | None) -> list[Path | Case]:
    """The given cases, and each file once. What cannot be found is noted in the suite."""
    sources: dict[Path | int, Path | Case] = {}
    for number, argument in enumerate(arguments):
        if isinstance(argument, Case):
            sources[number] = argument
            continue
        with _noting(suite, argument):
            sources |= {path.resolve(): path for path in find_files(argument)}
            if argument.lower().endswith(_SUFFIXES) and "/" not in argument and not Path(argument).exists():
                suite.notes.append(
                    f"there is no {argument} in this folder, so the bundled case of that name runs."
                )
    if skip and len(sources) > 1:
        sources.pop(skip.resolve(), None)
    return list(sources.values())


@contextlib.contextmanager
def _noting(suite: Suite, file: str) -> Iterator[None]:
    """Keeps an InputError from the block in the suite, and goes on."""
    try:
        yield
    except InputError as error:
        suite.mistakes += error.mistakes
        suite.errors += map(str, error.mistakes[:_SHOWN_MISTAKES])
        if hidden := error.mistakes[_SHOWN_MISTAKES:]:
            suite.errors.append(f"{file}: and {len(hidden):,} more. Correct these first.")


def _add_case(suite: Suite, case: Case, first: Case, plan_timed: Callable[[Case], list[Any]]) -> None:
    """Plans the case into the suite, or raises InputError. `first` is the first case of that name."""
    mistakes = Mistakes(case.mistakes)
    if case.name and first is not case:
        taken = f"the name '{case.name}' is taken by {first.place}"
        mistakes.add(case.place_of("name").error(f"{taken}. Set another with 'name'."))
    with mistakes:
        planned = plan_timed(case) if case.timed else plan(case)
    mistakes.check()
    if case.timed:
        suite.timed += planned
    else:
        suite.variants += planned
    suite.cases[case.name] = case
