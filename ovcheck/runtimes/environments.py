"""What `--env` names: ovcheck's own Python, another one, or requirements to install. Light to import."""

import contextlib
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from ovcheck.errors import InputError
from ovcheck.results.kinds import DEFAULT_ENV, LATEST_ENV
from ovcheck.runtimes.env_cache import cached_python, in_use, python_in
from ovcheck.runtimes.registry import RUNTIMES, Runtime
from ovcheck.runtimes.rewriters import REWRITERS
from ovcheck.runtimes.worker.packages import PLUGIN_PREFIX
from ovcheck.text import without_passwords

_LABELLED = re.compile(r"([\w.+-]+)=(?!=)(.*)", re.DOTALL)
_AROUND_OPERATOR = re.compile(r"\s*(===?|[<>!~]=|[<>,])\s*")


class Environment(NamedTuple):
    label: str
    python: str

    def has(self, package: str) -> bool:
        """Whether a package with this import name is installed in it."""
        root = Path(self.python).parent.parent
        folders = [*root.glob("lib/python*/site-packages"), root / "Lib" / "site-packages"]
        return any((folder / package / "__init__.py").exists() for folder in folders)


@dataclass(frozen=True)
class _Wanted:
    """One --env as it was read, before anything is installed."""

    label: str
    labelled: bool  # by the user
    python: str = ""
    requirements: tuple[str, ...] = ()  # with neither, it is `latest`


def choose_environments(
    texts: Sequence[str], announce: Callable[[str], None], asked: Sequence[Runtime] = ()
) -> list[Environment]:
    """The environment of each --env text, installed for the runtimes that are `asked` for.

    Every text is checked before anything is installed.
    """
    try:
        wanted = [_parse(text, asked) for text in texts or [DEFAULT_ENV]]
        wanted = _distinctly_labelled(list(dict.fromkeys(wanted)))
    except InputError as error:
        raise InputError(without_passwords(str(error))) from None
    environments = []
    with contextlib.ExitStack() as held:  # so that no prune removes one while the next is being installed
        for item in wanted:
            python = item.python or str(_installed(item, announce))
            held.enter_context(in_use(python))
            environments.append(Environment(item.label, python))
    return environments


def _installed(wanted: _Wanted, announce: Callable[[str], None]) -> Path:
    if wanted.requirements:
        return cached_python(wanted.requirements, announce)
    from ovcheck.runtimes.latest import latest_python

    return latest_python(announce)


def _parse(text: str, asked: Sequence[Runtime] = ()) -> _Wanted:
    label, spec = _label_and_spec(text)
    if spec == DEFAULT_ENV:
        return _Wanted(label or DEFAULT_ENV, labelled=True, python=sys.executable)
    if label == DEFAULT_ENV:
        raise InputError(f"--env '{text}': the label '{DEFAULT_ENV}' is ovcheck's own. Choose another.")
    if python := _find_python(spec):
        return _Wanted(label or _python_label(python, spec), labelled=bool(label), python=str(python))
    if spec == LATEST_ENV:
        return _Wanted(label or LATEST_ENV, labelled=True)
    requirements = _requirements(spec, asked)
    completed = _completed(requirements, asked)
    return _Wanted(label or _short_label(requirements), labelled=bool(label), requirements=completed)


def _label_and_spec(text: str) -> tuple[str, str]:
    """Splits LABEL=SPEC. The label is empty if there is none."""
    match = _LABELLED.fullmatch(text.strip())
    if not match or os.path.lexists(text):
        return "", text.strip()
    label = match[1]
    spec = match[2].strip()
    if _is_runtime(label) and re.fullmatch(r"[\d.]+", spec) and not os.path.lexists(spec):
        raise InputError(f"--env '{text}': a version takes two equals signs, as in '{label}=={spec}'.")
    return label, spec


def _python_label(python: Path, spec: str) -> str:
    """The name of the Python's virtual environment, or else of the Python's file."""
    root = python.parent.parent
    is_venv = (root / "pyvenv.cfg").exists() or not Path(spec).expanduser().is_file()
    name = root.name if is_venv else python.name
    return f"{name}-env" if name == DEFAULT_ENV else name


def _find_python(spec: str) -> Path | None:
    """The Python that `spec` names, as a file or by its environment's folder. None if it names none."""
    # Not resolved: a virtual environment's Python is a link to one outside it.
    path = Path(os.path.abspath(os.path.expanduser(spec)))  # noqa: PTH100, PTH111
    python = python_in(path) if os.path.isdir(path) else path  # noqa: PTH112 - never raises
    return python if spec and os.path.isfile(python) and os.access(python, os.X_OK) else None  # noqa: PTH113


def _requirements(spec: str, asked: Sequence[Runtime] = ()) -> tuple[str, ...]:
    """Splits `spec` into requirements. One must name a runtime, so that no mistyped folder is installed."""
    items = _AROUND_OPERATOR.sub(r"\1", spec).split()
    for item in items:
        if item.startswith("-"):
            fix = "Give uv its options in UV_ variables."
            raise InputError(f"--env '{spec}': {item} is no requirement. {fix}")
    for item in items:
        if item.endswith(".whl") and "://" not in item and not Path(item).is_file():
            raise InputError(f"--env '{spec}': there is no wheel {item}.")
    has_path = any(re.search(r"[/\\]", item) and not item.endswith(".whl") for item in items)
    known = any(item.any_package for item in asked) or any(_is_runtime(_name(item)) for item in items)
    if has_path or not items or not known:
        raise InputError(
            f"--env '{spec}' is neither a virtual environment, nor a Python, nor requirements that name a "
            "runtime, such as 'onnxruntime-openvino==1.23.0'."
        )
    return tuple(items)


def _completed(requirements: Sequence[str], asked: Sequence[Runtime]) -> tuple[str, ...]:
    """The requirements, with a package for each runtime's name, plus packages that they need undeclared."""
    items = [_with_package_name(requirement) for requirement in requirements]
    names = {_name(item) for item in items}
    plugins = {name for name in names if name.startswith(PLUGIN_PREFIX)}
    # Without ONNX Runtime, these tools fold fewer constants than they do for most users.
    folding = {tool.installs for tool in REWRITERS if "cpu" in tool.folds_with}
    if (plugins or names & folding) and not any(name.startswith("onnxruntime") for name in names - plugins):
        items.insert(0, "onnxruntime")
    needed = {name for item in asked for name in item.needs}
    return (*sorted(needed - names), *items)


def _with_package_name(requirement: str) -> str:
    """Turns a runtime's name into its package, as `opencv>=4` into `opencv-python-headless>=4`."""
    name = _name(requirement)
    packages = {item.name: item.installs for item in RUNTIMES if item.installs}
    if name not in packages or requirement.endswith(".whl"):
        return requirement
    return packages[name] + requirement[len(name) :]


def _is_runtime(package: str) -> bool:
    """Whether it is a runtime's name, or a package that gives a runtime."""
    names = (name for item in RUNTIMES if item.installs for name in (item.name, *item.packages))
    return _is_build(package) or package.lower() in names


def _is_build(package: str) -> bool:
    """Whether the package is one of a runtime's many builds, whose names all start alike."""
    names = (name for item in RUNTIMES if not item.installs for name in item.packages)
    return package.lower().startswith(tuple(names))


def _name(requirement: str) -> str:
    """The normalized name of a requirement's or a wheel's package."""
    text = Path(requirement).name.split("-")[0] if requirement.endswith(".whl") else requirement
    return re.split(r"[^\w.-]", text)[0].lower().replace("_", "-")


def _short_label(requirements: Sequence[str]) -> str:
    """The version or the name of the last runtime, as a label heads a column."""
    builds = [item for item in requirements if _is_build(_name(item))]
    runtimes = [item for item in requirements if _is_runtime(_name(item))]
    last = (builds or runtimes or requirements)[-1]
    version = "" if last.endswith(".whl") else last.partition("==")[2]
    return version or _name(last)


def _distinctly_labelled(wanted: list[_Wanted]) -> list[_Wanted]:
    """Gives longer labels to those whose made-up labels clash. Raises InputError if a clash is left."""
    uses = Counter(item.label for item in wanted)
    clashing = [item for item in wanted if uses[item.label] > 1 and not item.labelled]
    result = [replace(item, label=_long_label(item)) if item in clashing else item for item in wanted]
    for label, count in Counter(item.label for item in result).items():
        if count > 1:
            raise InputError(f"two environments have the label '{label}'. Name each: --env LABEL=SPEC.")
    return result


def _long_label(item: _Wanted) -> str:
    if item.requirements:
        return "+".join(Path(requirement).name for requirement in item.requirements)
    return f"{Path(item.python).parent.parent.parent.name}/{item.label}"
