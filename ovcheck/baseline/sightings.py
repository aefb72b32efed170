"""Where a fault was seen, and whether a later report looked there again (docs/judging/changes.md)."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ovcheck.baseline.extent import Failing, is_alike
from ovcheck.casefile.yaml_tree import as_read
from ovcheck.results.evidence import failed_points
from ovcheck.results.kinds import UNDECIDED_GROWTH
from ovcheck.results.remarks import Note
from ovcheck.results.report import Fault, Report, Run, timing_of
from ovcheck.results.stored import as_stored
from ovcheck.runtimes.registry import runtime
from ovcheck.runtimes.session_options import spelled
from ovcheck.runtimes.worker.session_settings import DEFAULT_SESSION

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


Seen = dict[str, frozenset[Sighting]]  # by the command that saw it, such as "scan" or "run CASE --strict"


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


def _is_same_or_narrower(command: str, wider: str) -> bool:
    """Whether `command` is the command `wider`, perhaps with a further --dtype or --opset."""
    while command != wider and _NARROWING.search(command):
        command = _NARROWING.sub("", command)
    return command == wider


def checks_as_much(run: Run, failed: Run) -> bool:
    """Whether `run` would have shown what `failed` did."""
    return _would_show(
        run, Sighting(failed.op, failed.dtype, failed.opset, _answered_points(failed), _left_out(failed))
    )


class Coverage:
    """What one report looked for."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._scan = report.command == "scan"
        self.by_chance = report.fuzzing is not None  # random graphs may miss a fault that is still there
        # By target, command and variant. Empty if the report cannot show that a fault has gone.
        self._runs: dict[str, dict[str, dict[tuple[object, ...], list[Run]]]] = defaultdict(dict)
        if report.complete and not report.errors and not self.by_chance:
            for run in report.runs:
                runs = self._runs[as_read(as_stored(run.target))].setdefault(self._command(run), {})
                runs.setdefault(self._variant(run), []).append(run)

    def _variant(self, item: Run | Sighting) -> tuple[object, ...]:
        """What tells one command's runs apart. Only a scan needs the operator: other commands name a case."""
        if self._scan:
            return item.op, item.dtype, item.opset
        return item.dtype, item.opset

    def _command(self, run: Run) -> str:
        """The command that made the run, with each option that decides whether a fault shows."""
        report = self._report
        session = report.default_session or DEFAULT_SESSION
        words = [report.command]
        if not self._scan:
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

    def _sighting(self, op: str, run: Run, failing: Failing) -> Sighting:
        points = _answered_points(run)
        if self._scan and points >= run.points:
            points = 0  # a case can be edited, but a scan's points change only with ovcheck's probes
        return Sighting(op, run.dtype, run.opset, points, _left_out(run), failing)

    def sightings(self, fault: Fault) -> list[tuple[str, Sighting]]:
        """Where this report shows the fault, each with its command."""
        # By command, operator, dtype and opset: the first run, and the failing points by their kind.
        places: dict[tuple[str, str, str, int], tuple[Run, Counter[str]]] = {}
        for run, finding in self._report.members(fault):
            for op in dict.fromkeys(finding.ops or [run.op]):
                key = self._command(run), op, run.dtype, run.opset
                _, counts = places.setdefault(key, (run, Counter()))
                places_in_model = 1 + len(finding.also_at)
                counts[str(finding.kind)] += finding.count * places_in_model
        return [
            (command, self._sighting(op, run, tuple(sorted(counts.items()))))
            for (command, op, _, _), (run, counts) in places.items()
        ]

    def _runs_of(self, target: str, command: str, sighting: Sighting) -> list[Run]:
        """The runs in which this report tried again what showed the fault."""
        for command_now, runs in self._runs[target].items():
            if _is_same_or_narrower(command, command_now):
                return runs.get(self._variant(sighting), [])
        return []

    def looked(self, target: str, command: str, sightings: Iterable[Sighting]) -> bool:
        """Whether this report would have shown the fault at each of those sightings."""
        found = [(self._runs_of(target, command, item), item) for item in sightings]
        return all(runs and all(_would_show(run, item) for run in runs) for runs, item in found)

    def lost(self, target: str, before: Seen, fault: Fault | None) -> bool:
        """Whether this report tried a variant that showed the fault, and could no longer judge it."""
        shown = {item.variant for _, item in self.sightings(fault)} if fault else set()
        for command, items in before.items():
            for item in items:
                runs = self._runs_of(target, command, item)
                if item.variant not in shown and any(_hides(run, item) for run in runs):
                    return True
        return False

    def seen(self, target: str, before: Seen, fault: Fault | None) -> Seen:
        """This report's sightings of the fault, and the earlier sightings that it could not check."""
        seen = {
            command: items for command, items in before.items() if not self.looked(target, command, items)
        }
        if fault is None or self.by_chance:
            return seen
        for command_now, item in self.sightings(fault):
            wider = [command for command in seen if _is_same_or_narrower(command_now, command)]
            command = wider[0] if wider else command_now
            by_variant = {old.variant: old for old in seen.get(command, ())}
            earlier = same_sighting(before, command_now, item)
            # Counts that differ a little from host to host must not change the list.
            failing = earlier.failing if earlier and is_alike(earlier.failing, item.failing) else item.failing
            by_variant[item.variant] = by_variant.get(item.variant, item)._replace(failing=failing)
            seen[command] = frozenset(by_variant.values())
        return seen


def same_sighting(seen: Seen, command: str, sighting: Sighting) -> Sighting | None:
    """The stored sighting of that variant, by that command or one that differs in --dtype and --opset."""
    for stored_command, items in seen.items():
        if _is_same_or_narrower(command, stored_command) or _is_same_or_narrower(stored_command, command):
            for item in items:
                if item.variant == sighting.variant:
                    return item
    return None
