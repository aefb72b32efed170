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
_USER_MISTAKES = ("Failed to parse", "is not compatible", "incompatible")
_UNKNOWN = re.compile(r"(\S+) was not found in the (?:package registry|provided package locations)")
_WHERE = "uv takes the index from UV_DEFAULT_INDEX or uv.toml."
# The most characters that an error quotes of uv's cause, and of all that it said, to stay readable.
_LONGEST_CAUSE = 300
_LONGEST_QUOTE = 800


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
    """Raises InputError if a version misfits, which an override in uv's settings causes silently."""
    if wrong := misfits(requirements, versions):
        fix = "Remove the override of that package from UV_OVERRIDE or uv.toml."
        raise InputError(f"cannot {doing}: uv chose {', '.join(wrong)}. {fix}")


def uv(arguments: Sequence[str], stdin: str, doing: str) -> str:
    """Runs uv, and returns its output. `doing` completes "cannot ..." in an error."""
    from uv import find_uv_bin

    with _settings_folder() as folder:
        result = subprocess.run(
            [find_uv_bin(), "--quiet", "--color", "never", "--project", folder, *arguments],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    if result.returncode:
        raise _uv_error(result.stderr, doing)
    return result.stdout


def _uv_error(stderr: str, doing: str) -> Exception:
    """The exception that fits what uv said as it failed."""
    said = " ".join(stderr.encode("ascii", "ignore").decode().split()).removeprefix("error: ")
    said = without_passwords(said)
    if "offline" in said.lower() and "cannot be used with" in said and "--refresh" in said:
        return _Offline(f"cannot {doing}: uv is offline, by UV_OFFLINE or uv.toml. Run it once without that.")
    if refusal := _REFUSED.search(said):
        fix = "Check its credentials, and whether it lets this package through."
        return Unreachable(f"cannot {doing}: the server refuses access ({refusal[0]}). {fix} {_WHERE}")
    if any(sign in said for sign in _UNREACHABLE):
        cause = re.split(r"(?i)cause(?:d by)?: |hint: ", said)[-1].strip(" .")[:_LONGEST_CAUSE]
        return Unreachable(f"cannot {doing}: the package index cannot be reached ({cause}). {_WHERE}")
    if unknown := _UNKNOWN.search(said):
        return NoRelease(f"cannot {doing}: the index has no package {unknown[1]}. Check its name. {_WHERE}")
    message = f"cannot {doing}. uv says: {said[:_LONGEST_QUOTE]}"
    if _UNSATISFIABLE in said:
        return NoRelease(message)
    if any(sign in said for sign in _USER_MISTAKES):
        return InputError(message)
    return MeasurementError(message)


def newest(requirements: Sequence[str], doing: str, *, refresh: bool = True) -> list[str]:
    """Each as NAME==VERSION: the newest final release that fits it and has a wheel for this Python.

    With `refresh`, uv asks the index and ignores its cached answers.
    """
    options = ["--no-deps", "--no-header", "--no-annotate", "--only-binary", ":all:"]
    options += ["--prerelease", "disallow", "--resolution", "highest", "--python", sys.executable]
    if refresh:
        options.append("--refresh")
    output = uv(["pip", "compile", "-", *options], "\n".join(requirements), doing)
    versions = dict(re.findall(r"^([\w.-]+)==(\S+)", output, re.MULTILINE))
    check_fit(requirements, versions, doing)
    return [f"{name}=={version}" for name, version in versions.items()]


def releases(package: str, first: str | None = None, last: str | None = None) -> list[str]:
    """The package's versions from `first` to `last`, oldest first.

    uv has no command that lists them, so it is asked again and again for the next older version.
    """
    doing = f"list the releases of {package}"
    found: list[str] = []
    refresh = True
    while True:
        bounds = [f">={first}"] if first else []
        if found:
            bounds.append(f"<{found[-1].partition('+')[0]}")
        elif last:
            bounds.append(f"<={last}")
        try:
            found.append(_newest_version(package + ",".join(bounds), doing, refresh=refresh and not found))
        except _Offline:
            refresh = False
            warnings.warn("uv is offline, so newer releases may be missing from the list.", stacklevel=1)
        except NoRelease:
            if found:
                return found[::-1]
            if not (first or last):
                raise
            span = f" from {first}" if first else ""
            if last:
                span += f" up to {last}"
            fix = f"The newest is {_newest_version(package, doing, refresh=False)}. Change --from or --to."
            raise InputError(f"the index has no release of {package}{span} for this Python. {fix}") from None


def _newest_version(requirement: str, doing: str, *, refresh: bool) -> str:
    (pin,) = newest([requirement], doing, refresh=refresh)
    return pin.partition("==")[2]
