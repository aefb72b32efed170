"""The key `fault` of a saved case, by which a later run gives the same fault the same id."""

import hashlib
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from ovcheck.casefile.yaml_tree import YamlNode
from ovcheck.results.errors import are_alike, error_words
from ovcheck.results.kinds import FindingKind
from ovcheck.results.report import Finding, Report, Run, stable_id

_NEEDED = ("id", "provider", "kind", "digest")
_KEYS = (*_NEEDED, "env", "output", "cause", "got", "error")
_NOT_CHECKED = ("name", "description", "link", "fault")  # no change to these keys changes what is run
_FILE_KEYS = ("model", "file")
_MOST_WORDS = 40  # of an error; they tell it from another, and keep the case short
_FIX = "--save-cases and --repro write this key. Restore it, or remove it."


class SavedFault(NamedTuple):
    """A fault's id, and what tells its finding from any other that the case may have."""

    id: str
    provider: str  # the one that is to blame
    kind: str
    env: str = ""
    output: str = ""
    cause: str = ""
    got: str = ""  # the wrong value that the cause explains
    error: str = ""  # the words of the runtime's message

    @classmethod
    def of(cls, fault_id: str, run: Run, finding: Finding) -> "SavedFault":
        quote = finding.message.first_quote if finding.message else ""
        words = error_words(quote) if finding.kind is FindingKind.ERROR else []
        got = finding.example.got_value if finding.cause and finding.example else None
        return cls(
            fault_id,
            provider=finding.blamed or run.provider,
            kind=str(finding.kind),
            env=run.env,
            output=finding.output,
            cause=finding.cause or "",
            got="" if got is None else str(got),
            error=" ".join(words[:_MOST_WORDS]),
        )

    def is_shown_by(self, run: Run, finding: Finding) -> bool:
        """Whether the finding is of this provider, with this symptom. Its environment does not count."""
        seen = SavedFault.of(self.id, run, finding)
        if (seen.provider, seen.kind, seen.output) != (self.provider, self.kind, self.output):
            return False
        # Several causes may explain a lone point, so the same wrong value outweighs another cause.
        has_same_value = bool(self.got) and seen.got == self.got
        if seen.cause and self.cause and seen.cause != self.cause and not has_same_value:
            return False
        return are_alike(seen.error.split(), self.error.split())

    def keys(self, digest: str) -> dict[str, str]:
        """What a case with that digest holds under `fault`."""
        return {key: value for key, value in self._asdict().items() if value} | {"digest": digest}


def case_digest(fields: Mapping[str, YamlNode], read_file: Callable[[str], bytes]) -> str:
    """A digest of all that a case runs, with the files that it names. Layout and comments do not count."""

    def content(key: str, item: YamlNode) -> Any:
        if isinstance(item.value, dict):
            return {name: content(name, inner) for name, inner in sorted(item.value.items())}
        if isinstance(item.value, list):
            return [content("", inner) for inner in item.value]
        if isinstance(item.value, str) and key in _FILE_KEYS:
            return hashlib.sha256(read_file(item.value)).hexdigest()
        return item.uncleaned or item.value

    return stable_id({key: content(key, fields[key]) for key in sorted(fields) if key not in _NOT_CHECKED})


def read_saved_fault(item: YamlNode) -> tuple[SavedFault, str]:
    """The fault that the key holds, and the digest of the case as it was saved. Raises InputError."""
    if not isinstance(item.value, dict):
        raise item.error(f"expected the keys {', '.join(_NEEDED)}. {_FIX}")
    fields = item.fields(_KEYS)
    if missing := [key for key in _NEEDED if key not in fields]:
        raise item.error(f"'{missing[0]}' is missing. {_FIX}")
    values = {key: field.string() for key, field in fields.items()}
    if not re.fullmatch(r"[0-9a-f]{12}", values["id"]):
        raise fields["id"].error(f"this is no id of a fault. {_FIX}")
    if values["kind"] not in list(FindingKind):
        raise fields["kind"].error(f"this is no kind of finding. {_FIX}")
    digest = values.pop("digest")
    return SavedFault(**values), digest


def with_saved_faults(report: Report, by_case: Mapping[str, SavedFault | None]) -> Report:
    """The report in which each finding that a saved case is about has that case's id as its fault.

    A fault is of one environment. Of several, only the one in which it was saved gets the id.
    """
    has_one_env = len({run.env for run in report.runs}) == 1
    runs = []
    for run in report.runs:
        saved = by_case.get(run.case)
        if saved and (has_one_env or run.env == saved.env):
            findings = [
                replace(finding, fault=saved.id) if saved.is_shown_by(run, finding) else finding
                for finding in run.findings
            ]
            run = replace(run, findings=findings)
        runs.append(run)
    return replace(report, runs=runs)
