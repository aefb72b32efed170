"""The Report: all that any format shows. Its JSON form is format 1 (docs/reference/report.md).

Fields are only ever added, with defaults, so that stored reports keep opening. The records of its lesser
parts have modules of their own, and this module gives them all.
"""

import hashlib
import json
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import msgspec

from ovcheck.results.accuracy import Accuracy, Band, ErrorBin
from ovcheck.results.changes import Acceptance, Change, Changes, FaultChange, GoneFault, WorseFault
from ovcheck.results.comparison import ModelComparison
from ovcheck.results.coverage import CommandRuns, FuzzedTarget, Fuzzing, Shard
from ovcheck.results.kinds import (
    FindingKind,
    Presence,
    Region,
    SessionKind,
    Severity,
    Status,
    target_label,
)
from ovcheck.results.record import Number, Record
from ovcheck.results.remarks import Remark
from ovcheck.results.tables import Cell, Row, Table
from ovcheck.results.timeline import Releases, Timeline
from ovcheck.results.timing import Comparison, NodeChange, SizeTiming, TimedNode, Timing
from ovcheck.results.trigger import Trigger
from ovcheck.text import grouped

__all__ = [
    "FORMAT",
    "GRAPH",
    "TOO_LARGE",
    "Acceptance",
    "Accuracy",
    "Band",
    "CaseInfo",
    "Cell",
    "Change",
    "Changes",
    "CommandRuns",
    "Comparison",
    "DefaultSession",
    "ErrorBin",
    "Example",
    "Fault",
    "FaultChange",
    "Finding",
    "FuzzedTarget",
    "Fuzzing",
    "GoneFault",
    "Host",
    "HostRuns",
    "NodeChange",
    "Number",
    "PublishedParts",
    "Report",
    "Row",
    "Run",
    "Shard",
    "SizeTiming",
    "Span",
    "Table",
    "TimedNode",
    "Timing",
    "WorseFault",
    "any_judged",
    "stable_id",
    "timing_of",
]

FORMAT = 1  # a reader refuses a higher format, so it rises only if a field changes its meaning
TOO_LARGE = "too-large"  # a finding's `call`, if there was no room for it
GRAPH = "graph"  # the `op` of a graph or a model


def stable_id(*parts: object) -> str:
    """The id of a finding or a fault: a digest of the parts.

    Keep versions and onsets out of them, and a finding's cause, so that an id lasts from night to night.
    """
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]


class Example(Record, frozen=True):
    """One call that shows a finding. A tensor too large to print is null; `shapes` has its shape."""

    inputs: dict[str, Any]
    got: dict[str, Any]
    expected: dict[str, Any]
    shapes: dict[str, list[int]] = {}
    dtypes: dict[str, str] = {}
    attributes: dict[str, Any] = {}
    constants: list[str] = []
    index: list[int] | None = None  # the output element that is wrong
    got_value: Number | None = None
    expected_value: Number | None = None
    ulp: Number | None = None
    steps: Number | None = None  # the error of a quantized value
    leading: dict[str, list[Number]] = {}  # the first values of each input that is null
    operands: dict[str, Number] = {}  # each input's value at `index`, for an elementwise operator


class Span(Record, frozen=True):
    """`count` failing points lie between two swept values, or two point numbers."""

    first: Number = msgspec.field(name="from")
    last: Number = msgspec.field(name="to")
    count: int


class Finding(Record, frozen=True):
    id: str
    kind: FindingKind
    cause: str | None
    count: int
    example: Example | None = None
    first: Number | None = msgspec.field(default=None, name="from")
    last: Number | None = msgspec.field(default=None, name="to")
    refined: list[str] = []  # which of "from" and "to" bisection made exact
    output: str = ""
    region: Region = Region.NONE
    probe: str = ""  # the hazard that a built-in probe was after
    ranges: list[Span] = []  # of the swept value
    failing_points: list[Span] = []  # of point numbers, where nothing is swept
    budget: str = ""
    message: Remark | None = None  # the runtime's error, or what is special about this finding
    error_words: str = ""  # those of the last line of the runtime's error, by which errors look alike
    nodes: list[str] = []
    ops: list[str] = []  # the operator of each of the nodes
    also_at: list[list[str]] = []  # for `ovcheck model`: other such nodes, which give the same error
    affects: list[str] | None = None  # for `ovcheck model`: the model's outputs that it makes wrong
    input_sets: list[int] = []  # of several, those that show it, from 1; the first gives the example
    identities_before: int = 0  # Identity nodes on each input, behind which the example's call ran
    identities_after: int = 0  # and on each output
    link: str = ""  # to the upstream issue, if it is a known fault
    only_in: SessionKind = SessionKind.ANY  # where the other kind of session is known to be right
    # Whether a default session has it with other nodes for the Identity ones. None if that is not known.
    in_larger_graph: bool | None = None
    optimizer_pass: str = ""  # switching it off cures the fault; several are joined by ", "
    rewriter: str = ""  # the provider, if it is a tool that rewrites models
    safe_optimizer: str = ""  # where no pass cures the fault, an optimizer level that does
    session_options: dict[str, str] = {}  # for the cause `session-option`: leaving these out cures it
    severity: Severity = Severity.UNKNOWN
    convention: str = ""  # for the severity `convention`: why the spec does not settle it
    graph: str = ""  # for `ovcheck fuzz`: as ONNX text
    root: str = ""  # for `ovcheck fuzz`: a digest of what all the graphs with this fault share
    trigger: Trigger | None = None  # of one finding of each kind in a fault
    fault: str = ""  # its fault's id, where experiments or its case tell that; else its looks decide
    blamed: str = ""  # the provider whose project is at fault, if that is not the run's provider
    only_exposed: bool = False  # the cause, a part of ONNX Runtime, only exposes a fault of the provider
    ruled_out: str = ""  # a session cause without which the call is only wrong in another way
    ruled_out_pass: str = ""  # as `optimizer_pass`, for that cause
    backtrace: list[str] = []  # of a crash, innermost frame first; one finding of a fault has it
    crash_place: str = ""  # a digest of that crash's signal and innermost frames, where they are telling
    lowered_from: Severity = Severity.UNKNOWN  # its severity but for the rules that triage/migration.py names
    call: str = ""  # in a stored report: its counterexample, as repro/stored_call.py writes it

    @property
    def passes(self) -> tuple[str, ...]:
        """The names in `optimizer_pass`, which the stored format holds as one text."""
        return tuple(self.optimizer_pass.split(", ")) if self.optimizer_pass else ()


class Fault(Record, frozen=True):
    """The findings that have one root, across opsets, dtypes and probes."""

    id: str
    severity: Severity  # the worst of its findings'
    provider: str
    env: str
    ops: list[str]
    cause: str | None
    title: str  # without the provider
    example: Example | None
    findings: list[str]  # their ids; the example comes from the first finding
    # `render.next_steps.with_next_steps` fills in these six.
    providers: list[str] = []  # on which it shows, if that is not just `provider`
    only_isolated: bool = False  # a default session has none of its findings
    links: list[str] = []  # to the upstream issues of its findings
    latest: Presence | None = None  # whether the newest release has it, if that was run
    latest_release: str = ""
    next_command: str = ""  # writes its bug report
    accepted: bool = False  # --accepted lists it, so it does not fail the run
    other_ids: list[str] = []  # that some of its findings have when they are grouped by their looks alone

    @property
    def target(self) -> str:
        return target_label(self.provider, self.env)


class Run(Record, frozen=True):
    case: str
    op: str
    opset: int
    dtype: str
    provider: str
    env: str
    status: Status
    points: int  # for `ovcheck model`, one for each node, and one for the whole in the model's run
    findings: list[Finding]
    reason: Remark | None = None
    notes: list[Remark] = []
    swept: str = ""  # the swept input, when there is exactly one
    unchecked: int = 0  # points that were declined, not run or not judged
    imprecise: int = 0
    flushed: int = 0
    undefined: int = 0
    batched: bool = False
    identities: int = 0  # Identity nodes added to get the provider to take the model
    nodes_on_provider: list[str] = []  # both are empty unless a graph ran mixed
    nodes_on_cpu: list[str] = []
    accuracy: Accuracy | None = None  # for one swept input
    exponent: float | None = None  # this and the next two are for timing runs
    sizes: list[SizeTiming] = []
    timing: Timing | None = None
    default_session: bool = False  # it was also judged in a default session
    allowance: float = 0.0  # for the rounding inside a graph, as a share of its output
    coverage: float | None = None  # for `ovcheck model`, the share of the nodes that was judged
    # These two are only in a stored report.
    public: bool = False  # its graph is known to come from no model file of the user's
    published: "Run | None" = None  # for a user's model: this run in disguise, with made-up calls

    @property
    def target(self) -> str:
        return target_label(self.provider, self.env)

    @property
    def alternative(self) -> str:
        return self.timing.alternative if self.timing else ""

    @property
    def label(self) -> str:
        """The target, and in a timing case the alternative that it ran."""
        return f"{self.target} ({self.alternative})" if self.alternative else self.target

    @property
    def subject(self) -> str:
        """The operator, or for a graph the case."""
        return self.case if self.op == GRAPH else self.op

    @property
    def judged(self) -> bool:
        return self.status in (Status.OK, Status.DIVERGED)

    def may_be_a_model(self, command: str) -> bool:
        """Whether this run of that command may be of a user's model file.

        Any graph or alternative of a case may be, unless its stored report says that it is not.
        """
        if self.public or command in ("scan", "fuzz"):
            return False
        return command in ("model", "compare") or self.op == GRAPH or bool(self.alternative)


def any_judged(runs: Iterable[Run]) -> bool:
    return any(run.judged for run in runs)


class CaseInfo(Record, frozen=True):
    description: Remark | None = None
    link: str = ""
    session_options: dict[str, str] = {}  # the case's own, less those that the report's replace


class Host(Record, frozen=True):
    os: str
    cpu: str
    isa: str
    distribution: str = ""  # of Linux

    def __eq__(self, other: object) -> bool:
        """Compares all but the distribution, which a stored baseline of this very host may lack."""
        return isinstance(other, Host) and (self.os, self.cpu, self.isa) == (other.os, other.cpu, other.isa)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.os, self.cpu, self.isa))


class DefaultSession(Record, frozen=True):
    optimizer: str
    threads: int


class HostRuns(Record, frozen=True):
    """One of the hosts of a merged report."""

    host: Host
    runs: list[int]  # positions in the report's runs


class PublishedParts(Record, frozen=True):
    """The parts of a report on a user's model, other than its runs, in disguise."""

    cases: dict[str, CaseInfo] = {}
    errors: list[str] = []
    changes: Changes | None = None
    accepted: Acceptance | None = None


class Report(Record, frozen=True, dict=True):
    format: int
    ovcheck: str
    complete: bool
    host: Host
    environments: dict[str, dict[str, str]]
    runs: list[Run]
    faults: list[Fault] | None = None  # worst first; None until `render.fault.with_faults` has made them
    fail_on: Severity = Severity.UNSUPPORTED  # the least severity that fails the run
    command: str = ""
    arguments: list[str] = []  # the options of `scan`, `model` and `fuzz` that decide what is tried
    strict: bool = False
    cases: dict[str, CaseInfo] = {}  # those that were asked for by name, so each must be judged
    tables: list[Table] = []
    provider_options: dict[str, dict[str, str]] = {}
    session_options: dict[str, str] = {}
    custom_ops: list[str] = []  # the libraries' file names
    errors: list[str] = []  # why something could not be loaded or measured
    only_unjudged: bool = False  # the errors only say what was not judged, which a baseline may accept
    requirements: dict[str, list[str]] = {}  # by target: what to install to get it
    changes: Changes | None = None  # against --baseline
    accepted: Acceptance | None = None  # against --accepted
    default_session: DefaultSession | None = None  # when one ran, or the user chose its settings
    precision: dict[str, str] = {}  # by target: what it was seen to compute float32 in
    fuzzing: Fuzzing | None = None
    comparison: ModelComparison | None = None
    keep_float32: list[str] | None = None  # for `compare --as`: the nodes that bring it within the tolerance
    bisect: list[Timeline] | None = None
    releases: Releases | None = None  # for `bisect`
    excluded: list[str] = []  # the operators that --exclude left out
    shard: Shard | None = None
    parts: list[CommandRuns] = []  # if it was merged from the reports of several commands
    hosts: list[HostRuns] = []  # if it was merged from several hosts; `host` then names them all
    # These three are only in a stored report.
    interrupted: bool = False
    bad_input: bool = False  # a case did not load
    published: PublishedParts | None = None

    def findings(self) -> list[tuple[Run, Finding]]:
        return [(run, finding) for run in self.runs for finding in run.findings]

    def members(self, fault: Fault) -> list[tuple[Run, Finding]]:
        """The fault's findings, the plainest first."""
        return [self._by_id[id_] for id_ in fault.findings]

    @cached_property
    def _by_id(self) -> dict[str, tuple[Run, Finding]]:
        return {finding.id: (run, finding) for run, finding in self.findings()}

    def fault_id(self, finding: Finding) -> str:
        """The id of the finding's fault, or "" while the faults are not made yet."""
        return self._fault_ids.get(finding.id, "")

    @cached_property
    def _fault_ids(self) -> dict[str, str]:
        return {id_: fault.id for fault in self.faults or () for id_ in fault.findings}

    def fails_on(self, severity: Severity) -> bool:
        return severity.rank <= self.fail_on.rank

    def accepted_findings(self) -> set[str]:
        """The ids of the findings of the accepted faults, and of the accepted parts of other faults."""
        ids = {id_ for fault in self.faults or () if fault.accepted for id_ in fault.findings}
        if self.accepted:
            ids.update(*(fault.still_accepted for fault in self.accepted.worse))
        return ids

    def failing_findings(self) -> set[str]:
        """The ids of the findings that fail the run. With a baseline, only new or worse ones do."""
        ids = {finding.id for _, finding in self.findings() if self.fails_on(finding.severity)}
        if self.changes:
            changed = {change.finding for change in self.changes.items if change.alarming}
            ids &= changed | self._findings_worse_than_accepted()
        return ids - self.accepted_findings()

    def _findings_worse_than_accepted(self) -> set[str]:
        if not self.accepted:
            return set()
        worse = {fault.id for fault in self.accepted.worse}
        ids = {id_ for fault in self.faults or () if fault.id in worse for id_ in fault.findings}
        return ids.difference(*(fault.unlisted for fault in self.accepted.worse))

    def unjudged_cases(self) -> list[list[Run]]:
        """The runs of each case of `ovcheck run` of which nothing was judged, for a short report to name.

        Whether a report is a pass rests on the stricter `evidence.unjudged`, which asks each target.
        """
        if self.command != "run":
            return []
        return [runs for runs in grouped(self.runs, lambda run: run.case) if not any_judged(runs)]

    @property
    def alarming(self) -> bool:
        """Whether a finding or lost coverage fails the run."""
        if self.accepted and self.accepted.lost:
            return True
        return bool(self.failing_findings() or (self.changes and self.changes.alarming))


def timing_of(run: Run) -> Timing:
    """The run's timing, or an empty Timing."""
    return run.timing or Timing()
