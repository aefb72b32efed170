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
from ovcheck.errors import InputError, SourceLocation, suggest
from ovcheck.plan.variant import Variant

_SUFFIXES = (".yaml", ".yml")


@dataclass
class Suite:
    cases: dict[str, Case] = field(default_factory=dict)
    variants: list[Variant] = field(default_factory=list)
    timed: list[Any] = field(default_factory=list)  # the plans of timing cases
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
    by_path = {path.relative_to(root).with_suffix("").as_posix(): path for path in paths}
    return by_stem | by_path | {"cases": root}


def find_files(argument: str) -> list[Path]:
    path, place = Path(argument), SourceLocation(argument)
    try:
        exists = path.exists()
    except OSError as error:
        raise place.error(f"cannot read it: {error.strerror}.") from error
    if not exists:
        bundled = _bundled()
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
    arguments: Iterable[str | Case], plan_timed: Callable[[Case], list[Any]] = lambda case: []
) -> Suite:
    suite = Suite()
    sources: dict[Path | int, Path | Case] = {}
    for number, argument in enumerate(arguments):
        if isinstance(argument, Case):
            sources[number] = argument
            continue
        with _noting(suite.errors):
            sources |= {path.resolve(): path for path in find_files(argument)}
            if argument.lower().endswith(_SUFFIXES) and "/" not in argument and not Path(argument).exists():
                suite.notes.append(
                    f"there is no {argument} in this folder, so the bundled case of that name runs."
                )
    for source in sources.values():
        with _noting(suite.errors):
            for case in load_cases(source) if isinstance(source, Path) else [source]:
                with _noting(suite.errors):
                    _add(suite, case, plan_timed)
    return suite


@contextlib.contextmanager
def _noting(errors: list[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        errors.append(str(error))


def _add(suite: Suite, case: Case, plan_timed: Callable[[Case], list[Any]]) -> None:
    if other := suite.cases.get(case.name):
        taken = f"the name '{case.name}' is taken by {other.place}"
        raise case.place_of("name").error(f"{taken}. Set another with 'name'.")
    if case.timed:
        suite.timed += plan_timed(case)
    else:
        suite.variants += plan(case)
    suite.cases[case.name] = case
