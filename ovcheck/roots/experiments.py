"""Runs the experiments on one finding."""

from typing import NamedTuple

from msgspec import structs

from ovcheck.engine.trial import Trial
from ovcheck.fuzzing.symptom import Symptom
from ovcheck.ir.graph import Graph
from ovcheck.operators.registry import operator
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.kinds import NO_RESULT, STRAY_MEMORY, UNWRITTEN, FindingKind, Severity
from ovcheck.results.report import Finding
from ovcheck.results.trigger import ORDINARY_VALUES, Trigger
from ovcheck.roots.describe import graph_trigger, operands_with_values, trigger_of
from ovcheck.roots.drafts import draft_of, is_lone
from ovcheck.roots.identity import Root, root_of
from ovcheck.roots.nodes import SLIGHTLY_OFF, drop_nodes, replace_nodes, take_a_synonym
from ovcheck.roots.outcome import DraftRunner
from ovcheck.roots.search import Shown, TriggerSearch
from ovcheck.roots.smallest import SmallestCall
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Runner
from ovcheck.runtimes.worker.session_settings import SessionSettings

_MOST_NODES_UNSHRUNK = 12  # the formula of more would be no title


class Traced(NamedTuple):
    """What the experiments tell of a finding. They may tell nothing."""

    root: Root | None = None
    trigger: Trigger | None = None
    ops: tuple[str, ...] = ()  # of the nodes in which its fault lies
    is_slight: bool = False  # its wrong values are only what later nodes make of a slight error


def trace(runner: Runner, finding: Finding, call: Counterexample, *, only_nodes: bool) -> Traced:
    """Looks for the finding's trigger, or with `only_nodes` just for the nodes in which its fault lies."""
    handed = _start(runner, finding, _as_handed(call)) if call.rewritten else None
    smallest = handed or _start(runner, finding, call)
    if smallest is None:
        return Traced(trigger=_whole_graph(call))
    if is_lone(smallest.draft):
        take_a_synonym(smallest)
    if only_nodes and is_lone(smallest.draft):
        return Traced(ops=tuple(smallest.draft.ops))
    first_symptom = smallest.symptom
    drop_nodes(smallest, shrunk=bool(finding.root) and not handed)
    as_found = smallest.draft
    replace_nodes(smallest)
    search = TriggerSearch(smallest)
    search.find_the_trigger()

    is_slight = smallest.symptom == SLIGHTLY_OFF and first_symptom != SLIGHTLY_OFF
    severity = Severity.ACCURACY if is_slight else finding.severity
    root = root_of(search, () if handed else finding.passes, severity)
    if is_lone(smallest.draft) and operator(smallest.draft.ops[0]).spec.trained and not search.shown.cures:
        return Traced(root, ops=tuple(smallest.draft.ops))  # its probe's name tells more than a trigger would
    is_serious_node = severity is Severity.SERIOUS and is_lone(smallest.draft)
    if is_serious_node:
        search.try_other_sizes()
    trigger = trigger_of(search, as_found)
    if is_serious_node and any(need in ORDINARY_VALUES for need in trigger.needs):
        trigger = _with_values(trigger, search)
    if smallest.symptom and not _is_symptom_of(finding, smallest.symptom):
        trigger = structs.replace(trigger, kind=smallest.symptom.kind)
    ops = (search.shown.like,) if search.shown.like else tuple(smallest.draft.ops)
    return Traced(root, trigger, ops, is_slight)


def _with_values(trigger: Trigger, search: TriggerSearch) -> Trigger:
    """The trigger with a few values that fail, since "large values" does not tell which ones."""
    search.shrink_the_data()
    return structs.replace(trigger, operands=operands_with_values(search.draft) or trigger.operands)


def _whole_graph(call: Counterexample) -> Trigger | None:
    """A short graph as it is, which tells more than its case's name where the experiments tell nothing."""
    if not isinstance(call.subject, Graph) or len(call.subject.nodes) > _MOST_NODES_UNSHRUNK:
        return None
    draft = draft_of(call.subject, call.inputs, call.constants)
    if draft is None or not draft.passes_onnx_checks:
        return None
    return graph_trigger(draft, Shown(), gives_values=False)


def _as_handed(call: Counterexample) -> Counterexample:
    """The call of the graph that the optimizer handed to the provider, which fails with no optimizer."""
    assert call.rewritten is not None
    fed = {name: tensor for name, tensor in call.inputs.items() if name in call.rewritten.inputs}
    return call._replace(subject=call.rewritten, inputs=fed, constants=frozenset(), optimizer="off")


def _start(runner: Runner, finding: Finding, call: Counterexample) -> SmallestCall | None:
    """The call, ready for experiments. None if it cannot be changed, or does not fail again."""
    draft = draft_of(call.subject, call.inputs, call.constants)
    if draft is None:
        return None
    if call.on_cpu:
        runner = runner.cpu_runner()
    for calls in _sessions(runner, call):
        draft_runner = DraftRunner(Trial.on(runner, calls), call.tolerance, draft.passes_onnx_checks)
        smallest = SmallestCall(draft_runner, draft, steady=finding.cause not in (UNWRITTEN, STRAY_MEMORY))
        if _is_symptom_of(finding, smallest.symptom):
            return smallest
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


def _is_symptom_of(finding: Finding, symptom: Symptom | None) -> bool:
    if symptom is None:
        return False
    if finding.kind in (*NO_RESULT, FindingKind.SHAPE):
        return symptom.kind is finding.kind
    return symptom.kind is FindingKind.VALUE
