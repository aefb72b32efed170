"""Runs the experiments on one finding."""

from typing import NamedTuple

from msgspec import structs

from ovcheck.engine.trial import Trial
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.symptom import Symptom
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.kinds import NO_RESULT, STRAY_MEMORY, UNWRITTEN, FindingKind, Severity
from ovcheck.results.report import Finding
from ovcheck.results.trigger import Trigger
from ovcheck.roots.describe import trigger_of
from ovcheck.roots.drafts import draft_of, is_lone
from ovcheck.roots.identity import Root, root_of
from ovcheck.roots.outcome import DraftRunner
from ovcheck.roots.search import TriggerSearch
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Runner
from ovcheck.runtimes.worker.session_settings import SessionSettings


class Traced(NamedTuple):
    """What the experiments tell of a finding. They may tell nothing."""

    root: Root | None = None
    trigger: Trigger | None = None
    ops: tuple[str, ...] = ()  # of the nodes in which its fault lies


def trace(runner: Runner, finding: Finding, call: Counterexample, *, only_nodes: bool) -> Traced:
    """Looks for the finding's trigger, or with `only_nodes` just for the nodes in which its fault lies."""
    passes = finding.passes
    search = None
    if call.rewritten:  # the provider fails on that graph with no optimizer
        fed = {name: tensor for name, tensor in call.inputs.items() if name in call.rewritten.inputs}
        handed = call._replace(subject=call.rewritten, inputs=fed, constants=frozenset(), optimizer="off")
        if search := _start(runner, finding, handed):
            passes = ()
    is_shrunk = bool(finding.root) and search is None
    search = search or _start(runner, finding, call)
    if search is None:
        return Traced()
    if is_lone(search.draft):
        search.find_a_synonym()
    if only_nodes and is_lone(search.draft):
        return Traced(ops=tuple(search.draft.ops))
    search.find_the_nodes(shrunk=is_shrunk)
    search.find_the_trigger()
    if finding.severity is Severity.SERIOUS:
        search.try_other_sizes()
    ops = (search.shown.like,) if search.shown.like else tuple(search.draft.ops)
    trigger = trigger_of(search)
    if search.symptom and not _is_symptom_of(finding, search.symptom):
        trigger = structs.replace(trigger, kind=search.symptom.kind)
    return Traced(root_of(search, passes, finding.severity), trigger, ops)


def _start(runner: Runner, finding: Finding, call: Counterexample) -> TriggerSearch | None:
    """A search that starts from the call. None if that cannot be changed, or does not fail again."""
    draft = draft_of(call.subject, call.inputs, call.constants)
    if draft is None:
        return None
    if call.on_cpu:
        runner = runner.cpu_runner()
    for calls in _sessions(runner, call):
        search = _search(runner, calls, draft, finding, call)
        if _is_symptom_of(finding, search.symptom):
            return search
    return None


def _sessions(runner: Runner, call: Counterexample) -> list[Calls]:
    """The sessions in which to try the call.

    A provider that may decline a graph as it shrinks is first tried isolated, where it gets padding.
    """
    settings = SessionSettings(call.optimizer, options=call.session_options)
    as_seen = Calls(settings, default=call.default_session, retry=False)
    if call.default_session and runner.target.runtime.needs_padding:
        return [
            Calls(runner.target.isolated_session._replace(options=settings.options), retry=False),
            as_seen,
        ]
    return [as_seen]


def _search(
    runner: Runner, calls: Calls, draft: Draft, finding: Finding, call: Counterexample
) -> TriggerSearch:
    draft_runner = DraftRunner(Trial.on(runner, calls), call.tolerance, draft.passes_onnx_checks)
    return TriggerSearch(draft_runner, draft, steady=finding.cause not in (UNWRITTEN, STRAY_MEMORY))


def _is_symptom_of(finding: Finding, symptom: Symptom | None) -> bool:
    if symptom is None:
        return False
    if finding.kind in (*NO_RESULT, FindingKind.SHAPE):
        return symptom.kind is finding.kind
    return symptom.kind is FindingKind.VALUE
