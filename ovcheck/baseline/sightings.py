"""Where a fault was seen, and whether a later report looked there again (docs/judging/changes.md)."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ovcheck.baseline.extent import Failing, is_alike
from ovcheck.casefile.yaml_tree import as_read
from ovcheck.results.evidence import failed_points
from ovcheck.results.kinds import UNDECIDED_GROWTH
from ovcheck.results.parts import parts_of
from ovcheck.results.remarks import Note
from ovcheck.results.report import Finding, Report, Run, timing_of
from ovcheck.results.stored import as_stored
from ovcheck.runtimes.registry import runtime
from ovcheck.runtimes.session_options import spelled
from ovcheck.runtimes.worker.session_settings import DEFAULT_SESSION
from ovcheck.text import grouped
from ovcheck.triage.alike import Member

_NARROWING = re.compile(r" --(?:dtype|opset) \S+$")


class Sighting(NamedTuple):
    """One variant in which a fault was seen, with how much was checked there and how much failed."""

    op: str
    dtype: str
    opset: int
    points: int = 0  # how many were checked; 0 for a scan that checked all its points
    left_out: int = 0  # nodes left to the CPU provider, and a default session that was declined
    failing: Failing = ()  # may be empty in a stored list

    @property
    def variant(self) -> tuple[str, str, int]:
        return self.op, self.dtype, self.opset


class CommandLine(NamedTuple):
    """One command with its options, on one target."""

    target: str
    command: str  # such as "scan" or "run CASE --strict"

    @property
    def subcommand(self) -> str:
        return self.command.partition(" ")[0]

    def is_within(self, wider: "CommandLine") -> bool:
        """Whether it is the command line `wider`, perhaps with a further --dtype or --opset."""
        command = self.command
        while command != wider.command and _NARROWING.search(command):
            command = _NARROWING.sub("", command)
        return (self.target, command) == wider

    def overlaps(self, other: "CommandLine") -> bool:
        """Whether the two differ at most in --dtype and --opset."""
        return self.is_within(other) or other.is_within(self)


Seen = dict[CommandLine, frozenset[Sighting]]


def stored_target(target: str) -> str:
    """A target's label as an accepted list gives it back."""
    return as_read(as_stored(target))


def _left_out(run: Run) -> int:
    """Counts the nodes left to the CPU provider, and one more if a default session was declined."""
    count = len(run.nodes_on_cpu)
    if any(note.code is Note.NO_DEFAULT_SESSION for note in run.notes):
        count += 1
    return count


def _answered_points(run: Run) -> int:
    """The number of points whose results were checked. A failed call gives none, and may hide a fault."""
    return max(run.points - run.unchecked - failed_points(run), 0)


def _would_show(run: Run, sighting: Sighting) -> bool:
    """Whether the run checked as much as the one in which the fault was seen."""
    timing = timing_of(run)
    undecided = timing.ended_before or timing.growth in UNDECIDED_GROWTH
    enough = _answered_points(run) >= (sighting.points or run.points)
    return run.judged and enough and _left_out(run) <= sighting.left_out and not undecided


def _hides(run: Run, sighting: Sighting) -> bool:
    """Whether the provider now declines, or leaves to the CPU provider, some of what showed the fault."""
    fewer = run.unchecked > 0 and run.points - run.unchecked < (sighting.points or run.points)
    return not run.judged or fewer or _left_out(run) > sighting.left_out


def checks_as_much(run: Run, failed: Run) -> bool:
    """Whether `run` would have shown what `failed` did."""
    return _would_show(
        run, Sighting(failed.op, failed.dtype, failed.opset, _answered_points(failed), _left_out(failed))
    )


def _variant_key(line: CommandLine, item: Run | Sighting) -> tuple[object, ...]:
    """What tells one command's runs apart. Only a scan needs the operator: other commands name a case."""
    if line.subcommand == "scan":
        return item.op, item.dtype, item.opset
    return item.dtype, item.opset


def _command(report: Report, run: Run) -> str:
    """The command that made the report's run, with each option that decides whether a fault shows."""
    session = report.default_session or DEFAULT_SESSION
    words = [report.command]
    if report.command != "scan":
        words.append(run.case)
    if report.strict:
        words.append("--strict")
    if session.optimizer != DEFAULT_SESSION.optimizer:
        words.append(f"--optimizer {session.optimizer}")
    if session.threads != DEFAULT_SESSION.threads:
        words.append(f"--threads {session.threads}")
    for key, value in sorted(report.provider_options.get(run.provider, {}).items()):
        words.append(f"--provider-option {run.provider}:{key}={value}")
    if runtime(run.provider).in_onnxruntime:
        words += [f"--session-option {option}" for option in spelled(report.session_options)]
        words += [f"--custom-ops {library}" for library in report.custom_ops]
    for env in sorted({item.against for item in timing_of(run).comparisons}):
        words.append(f"--env {env}")
    words += report.arguments
    return as_read(as_stored(" ".join(word for word in words if word)))


def _sighting(line: CommandLine, op: str, run: Run, failing: Failing) -> Sighting:
    points = _answered_points(run)
    if line.subcommand == "scan" and points >= run.points:
        points = 0  # a case can be edited, but a scan's points change only with ovcheck's probes
    return Sighting(op, run.dtype, run.opset, points, _left_out(run), failing)


class Coverage:
    """What one report looked for."""

    def __init__(self, report: Report) -> None:
        # By command line and variant. Empty if the report cannot show that a fault has gone.
        self._runs: dict[CommandLine, dict[tuple[object, ...], list[Run]]] = defaultdict(dict)
        self._lines: dict[str, CommandLine] = {}  # by the id of each finding that they found
        self._by_chance = set[str]()
        for part in parts_of(report):
            for run in part.runs:
                line = CommandLine(stored_target(run.target), _command(part, run))
                for finding in run.findings:
                    self._lines.setdefault(finding.id, line)
                if part.fuzzing:
                    self._by_chance.update(finding.id for finding in run.findings)
                elif report.complete and not report.errors:
                    self._runs[line].setdefault(_variant_key(line, run), []).append(run)

    def is_by_chance(self, finding: Finding) -> bool:
        """Whether it was found in random graphs, which may miss a fault that is still there."""
        return finding.id in self._by_chance

    def sightings(self, members: Iterable[Member]) -> list[tuple[CommandLine, Sighting]]:
        """Where this report shows those findings."""
        # By command line, operator, dtype and opset: the first run, and the failing points by their kind.
        places: dict[tuple[CommandLine, str, str, int], tuple[Run, Counter[str]]] = {}
        for run, finding in members:
            line = self._lines[finding.id]
            for op in dict.fromkeys(finding.ops or [run.op]):
                _, counts = places.setdefault((line, op, run.dtype, run.opset), (run, Counter()))
                places_in_model = 1 + len(finding.also_at)
                counts[str(finding.kind)] += finding.count * places_in_model
        return [
            (line, _sighting(line, op, run, tuple(sorted(counts.items()))))
            for (line, op, _, _), (run, counts) in places.items()
        ]

    def _tries(self, line: CommandLine, sightings: Iterable[Sighting]) -> list[tuple[Sighting, list[Run]]]:
        """Each sighting of that command line, with the runs in which this report tried it again."""
        runs = next((runs for now, runs in self._runs.items() if line.is_within(now)), {})
        return [(item, runs.get(_variant_key(line, item), [])) for item in sightings]

    def unchecked(self, before: Seen) -> Seen:
        """The earlier sightings of each command line that this report did not repeat in full."""
        return {line: items for line, items in before.items() if not self._repeats(line, items)}

    def _repeats(self, line: CommandLine, sightings: Iterable[Sighting]) -> bool:
        """Whether this report would have shown the fault at each of those sightings."""
        tries = self._tries(line, sightings)
        return all(runs and all(_would_show(run, item) for run in runs) for item, runs in tries)

    def lost(self, before: Seen, members: Sequence[Member]) -> bool:
        """Whether this report tried a variant that showed the fault, and could no longer judge it."""
        shown = {(line.target, item.variant) for line, item in self.sightings(members)}
        for line, items in before.items():
            for item, runs in self._tries(line, items):
                if (line.target, item.variant) not in shown and any(_hides(run, item) for run in runs):
                    return True
        return False

    def seen(self, before: Seen, members: Sequence[Member]) -> Seen:
        """This report's sightings of those findings, and the earlier sightings that it could not check."""
        seen = self.unchecked(before)
        steady = [(run, finding) for run, finding in members if not self.is_by_chance(finding)]
        for now, item in self.sightings(steady):
            line = next((wider for wider in seen if now.is_within(wider)), now)
            by_variant = {old.variant: old for old in seen.get(line, ())}
            earlier = _same_sighting(before, now, item)
            # Counts that differ a little from host to host must not change the list.
            failing = earlier.failing if earlier and is_alike(earlier.failing, item.failing) else item.failing
            by_variant[item.variant] = by_variant.get(item.variant, item)._replace(failing=failing)
            seen[line] = frozenset(by_variant.values())
        return seen


def _same_sighting(seen: Seen, line: CommandLine, sighting: Sighting) -> Sighting | None:
    """The stored sighting of that variant, by that command or one that differs in --dtype and --opset."""
    for stored, items in seen.items():
        if line.overlaps(stored):
            for item in items:
                if item.variant == sighting.variant:
                    return item
    return None


def joined_seen(parts: Sequence[Seen], combine: Callable[[list[int]], int]) -> Seen:
    """All the sightings of the parts. `combine` makes one count of failing points from several."""
    seen = {}
    for line in dict.fromkeys(line for part in parts for line in part):
        items = [item for part in parts for item in part.get(line, ())]
        by_variant = grouped(items, lambda item: item.variant)
        seen[line] = frozenset(_joined_sighting(same, combine) for same in by_variant)
    return seen


def _joined_sighting(same: Sequence[Sighting], combine: Callable[[list[int]], int]) -> Sighting:
    """One sighting for several of one variant. If any of them accepts every count, so does the result."""
    if not all(item.failing for item in same):
        return same[0]._replace(failing=())
    by_kind = grouped(sorted(pair for item in same for pair in item.failing), lambda pair: pair[0])
    failing = tuple((pairs[0][0], combine([count for _, count in pairs])) for pairs in by_kind)
    return same[0]._replace(failing=failing)
