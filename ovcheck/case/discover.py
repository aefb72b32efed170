"""Finds case files, and loads them so that one bad file does not stop the others."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ovcheck.case.load import load_cases
from ovcheck.case.plan import plan
from ovcheck.case.schema import Case
from ovcheck.case.variant import Variant
from ovcheck.errors import InputError, Place, suggest

if TYPE_CHECKING:
    from ovcheck.case.timing import Ladder

_SUFFIXES = (".yaml", ".yml")


@dataclass
class Suite:
    cases: dict[str, Case] = field(default_factory=dict)
    variants: list[Variant] = field(default_factory=list)
    ladders: list[Ladder] = field(default_factory=list)  # the variants of timing cases
    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def bundled_folder() -> Path:
    package = Path(__file__).parents[1]
    installed = package / "bundled_cases"
    return installed if installed.is_dir() else package.parent / "cases"


def _files_under(folder: Path) -> list[Path]:
    """A folder that cannot be listed counts as a file, so that reading it gives the error."""
    files: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=lambda error: files.append(Path(error.filename))):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        files.extend(path for path in paths if path.suffix.lower() in _SUFFIXES)
    return sorted(files)


def _bundled() -> dict[str, Path]:
    root = bundled_folder()
    files = _files_under(root)
    paths = [*files, *{path.parent for path in files} - {root}]
    by_stem = {path.stem: path for path in paths}
    return (
        by_stem
        | {path.relative_to(root).with_suffix("").as_posix(): path for path in paths}
        | {"cases": root}
    )


def find_files(argument: str) -> list[Path]:
    path = Path(argument)
    try:
        exists = path.exists()
    except OSError as error:
        raise Place(argument).error(f"cannot read it: {error.strerror}.") from error
    if not exists:
        bundled = _bundled()
        name = argument.lower().removeprefix("cases/").removesuffix(".yaml").rstrip("/") or "cases"
        if name not in bundled:
            raise Place(argument).error(
                f"no such file, folder or bundled case. {suggest(path.stem, bundled)}"
            )
        path = bundled[name]
    if path.suffix.lower() == ".onnx":
        raise Place(argument).error(f"this is a model, not a case file. Use: ovcheck model {argument}")
    files = _files_under(path) if path.is_dir() else [path]
    if not files:
        raise Place(argument).error("the folder holds no .yaml file. 'ovcheck new OP' writes a starter.")
    return files


def load_suite(arguments: Iterable[str]) -> Suite:
    suite = Suite()
    files: dict[Path, Path] = {}
    for argument in arguments:
        try:
            files |= {path.resolve(): path for path in find_files(argument)}
            if argument.lower().endswith(_SUFFIXES) and "/" not in argument and not Path(argument).exists():
                suite.notes.append(
                    f"there is no {argument} in this folder, so the bundled case of that name runs."
                )
        except InputError as error:
            suite.errors.append(str(error))
    for path in files.values():
        try:
            for case in load_cases(path):
                _add(suite, case)
        except InputError as error:
            suite.errors.append(str(error))
    return suite


def _add(suite: Suite, case: Case) -> None:
    try:
        if other := suite.cases.get(case.name):
            raise case.place_of("name").error(
                f"the name '{case.name}' is taken by {other.place.file}:{other.place.line}. "
                "Set another with 'name'."
            )
        if case.timed:
            from ovcheck.case.timing import plan_ladders

            suite.ladders += plan_ladders(case)
        else:
            suite.variants += plan(case)
        suite.cases[case.name] = case
    except InputError as error:
        suite.errors.append(str(error))
