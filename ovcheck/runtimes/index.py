"""Asks uv about the user's package index, so that what is listed is what can be installed."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion

from ovcheck.errors import InputError, MeasurementError
from ovcheck.text import without_passwords

_UNREACHABLE = (
    "error sending request",
    "Request failed after",
    "network was disabled",
    "Network connectivity is disabled",
    "could not be queried",
    "HTTP status server error",
)
_REFUSED = re.compile(r"401 Unauthorized|403 Forbidden")
_UNSATISFIABLE = "No solution found"
_USER_MISTAKES = (_UNSATISFIABLE, "Failed to parse", "is not compatible", "incompatible")
_UNKNOWN = re.compile(r"(\S+) was not found in the (?:package registry|provided package locations)")
_WHERE = "uv takes the index from UV_DEFAULT_INDEX or uv.toml."


class Unreachable(MeasurementError):
    """The index did not answer, or refused to."""


class _Offline(Unreachable):
    """uv was told not to ask the index."""


class NoRelease(InputError):
    """The index answered, and has nothing that fits."""


@contextlib.contextmanager
def _settings_folder() -> Iterator[str]:
    """Where uv finds the nearest uv.toml, and no pyproject.toml: a project's pins are not meant for us."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        if os.path.isfile(folder / "uv.toml"):  # noqa: PTH113 - never raises
            yield str(folder)
            return
    with tempfile.TemporaryDirectory() as empty:
        Path(empty, "uv.toml").touch()  # it ends uv's search
        yield empty


def misfits(requirements: Sequence[str], versions: Mapping[str, str]) -> list[str]:
    """Each package whose version is not one that its requirement allows, as "NAME VERSION"."""
    found = []
    for text in requirements:
        with contextlib.suppress(InvalidRequirement, InvalidVersion):  # a wheel names no version
            wanted = Requirement(text)
            version = versions.get(canonicalize_name(wanted.name))
            if version and not wanted.specifier.contains(version, prereleases=True):
                found.append(f"{wanted.name} {version}")
    return found


def check_fit(requirements: Sequence[str], versions: Mapping[str, str], doing: str) -> None:
    """An override in uv's settings makes it choose another release without a word."""
    if wrong := misfits(requirements, versions):
        fix = "Remove the override of that package from UV_OVERRIDE or uv.toml."
        raise InputError(f"cannot {doing}: uv chose {', '.join(wrong)}. {fix}")


def uv(arguments: Sequence[str], stdin: str, doing: str) -> str:
    """Its output. `doing` completes "cannot ..." in an error."""
    from uv import find_uv_bin

    with _settings_folder() as folder:
        result = subprocess.run(
            [find_uv_bin(), "--quiet", "--color", "never", "--project", folder, *arguments],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    if not result.returncode:
        return result.stdout
    said = " ".join(result.stderr.encode("ascii", "ignore").decode().split()).removeprefix("error: ")
    said = without_passwords(said)
    if "offline" in said.lower() and "cannot be used with" in said and "--refresh" in said:
        raise _Offline(f"cannot {doing}: uv is offline, by UV_OFFLINE or uv.toml. Run it once without that.")
    if refusal := _REFUSED.search(said):
        fix = "Check its credentials, and whether it lets this package through."
        raise Unreachable(f"cannot {doing}: the server refuses access ({refusal[0]}). {fix} {_WHERE}")
    if any(sign in said for sign in _UNREACHABLE):
        cause = re.split(r"(?i)cause(?:d by)?: |hint: ", said)[-1].strip(" .")[:300]
        raise Unreachable(f"cannot {doing}: the package index cannot be reached ({cause}). {_WHERE}")
    if unknown := _UNKNOWN.search(said):
        raise NoRelease(f"cannot {doing}: the index has no package {unknown[1]}. Check its name. {_WHERE}")
    mistake = InputError if any(sign in said for sign in _USER_MISTAKES) else MeasurementError
    raise (NoRelease if _UNSATISFIABLE in said else mistake)(f"cannot {doing}. uv says: {said[:800]}")


def newest(requirements: Sequence[str], doing: str, *, refresh: bool = True) -> list[str]:
    """Each as NAME==VERSION: the newest final release that fits it and has a wheel for this Python.

    With `refresh`, it is never from uv's memory of an index.
    """
    options = ["--no-deps", "--no-header", "--no-annotate", "--only-binary", ":all:"]
    options += ["--prerelease", "disallow", "--resolution", "highest", "--python", sys.executable]
    output = uv(["pip", "compile", "-", *options, *["--refresh"] * refresh], "\n".join(requirements), doing)
    versions = dict(re.findall(r"^([\w.-]+)==(\S+)", output, re.MULTILINE))
    check_fit(requirements, versions, doing)
    return [f"{name}=={version}" for name, version in versions.items()]


def releases(package: str, first: str | None = None, last: str | None = None) -> list[str]:
    """Oldest first. uv has no command that lists them, so it is asked for the one before each."""
    doing, lowest = f"list the releases of {package}", [f">={first}"] if first else []
    found: list[str] = []
    refresh = True
    while True:
        highest = [f"<{found[-1].partition('+')[0]}"] if found else [f"<={last}"] if last else []
        try:
            (pin,) = newest([package + ",".join(lowest + highest)], doing, refresh=refresh and not found)
        except _Offline:
            refresh = False
            warnings.warn("uv is offline, so newer releases may be missing from the list.", stacklevel=1)
            continue
        except NoRelease:
            if found:
                return found[::-1]
            if not (first or last):
                raise
            (pin,) = newest([package], doing, refresh=False)
            span = f" from {first}" * bool(first) + f" up to {last}" * bool(last)
            fix = f"The newest is {pin.partition('==')[2]}. Change --from or --to."
            raise InputError(f"the index has no release of {package}{span} for this Python. {fix}") from None
        found.append(pin.partition("==")[2])
