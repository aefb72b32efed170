"""Checks a shrunk graph in a fresh process, as `ovcheck run` would, and names its root."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from msgspec import structs

from ovcheck.engine.check_variant import VariantCheck
from ovcheck.engine.settings import Settings
from ovcheck.fuzzing.convention_ids import hashed_text
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.forms import PLAIN_FORM
from ovcheck.fuzzing.shrink import if_valid
from ovcheck.fuzzing.symptom import Symptom, experiment_of, failure_symptom
from ovcheck.fuzzing.text import graph_text, model_text, renamed
from ovcheck.fuzzing.traits import outline
from ovcheck.ir.graph import graph_dtype
from ovcheck.numerics.sources import fixed
from ovcheck.plan.points import Points
from ovcheck.plan.variant import Experiment, Variant
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.errors import are_alike, error_words
from ovcheck.results.kinds import FindingKind, Severity
from ovcheck.results.remarks import Detail
from ovcheck.results.report import GRAPH, Finding, Run, stable_id
from ovcheck.runtimes.client import Failure, Runner
from ovcheck.triage.alike import PROVIDER_WIDE
from ovcheck.triage.migration import as_first_judged

# A case's name must fit in a table, and the start of the root tells cases of the same operators apart.
_NAMED_OPERATORS = 4
_ROOT_DIGITS = 4


class Confirmed(NamedTuple):
    run: Run  # with the one finding
    call: Counterexample
    is_other_error: bool = False  # than the one that the graph was shrunk for

    @property
    def root(self) -> str:
        return self.run.findings[0].root


def confirm(runner: Runner, draft: Draft, symptom: Symptom, settings: Settings) -> Confirmed | None:
    """The worst finding that shows the symptom in a fresh process, or None if there is none."""
    runner.discard(fork_next=False)  # a failure that needs one memory layout would not show in its script
    draft = renamed(draft)
    for variant in _variants(draft):
        result = VariantCheck(variant, [runner], replace(settings, tables=False)).run()
        run = result.runs[runner.target]
        calls = result.counterexamples
        if findings := [item for item in run.findings if _is_repeated(item, calls[item.id], symptom, draft)]:
            finding = min(findings, key=lambda item: item.severity.rank)
            call = calls[finding.id]
            reported = _as_reported(symptom, finding)
            root = _root_digest(finding, call.convention_code, draft, reported)
            named = _named_by_root(run, _with_graph(finding, draft, call), draft, root)
            return Confirmed(named, call, is_other_error=reported != symptom)
    return None


def _with_graph(finding: Finding, draft: Draft, call: Counterexample) -> Finding:
    """The finding with the text of the graph that failed, which holds any Identity padding."""
    text = model_text(call.model) if finding.identities_before else graph_text(draft)
    return structs.replace(finding, graph=text)


def _named_by_root(run: Run, finding: Finding, draft: Draft, root: str) -> Run:
    """The run with that finding alone, and with an id and a case name that follow from the root."""
    named = structs.replace(finding, id=stable_id(root, run.provider, run.env), ops=draft.ops, root=root)
    distinct_ops = list(dict.fromkeys(draft.ops))
    case = "-".join([*distinct_ops[:_NAMED_OPERATORS], root[:_ROOT_DIGITS]])
    return structs.replace(run, case=case, findings=[named])


def _variants(draft: Draft) -> Iterator[Variant]:
    """Yields the draft as a variant. A single node comes first as a lone operator, which tells more."""
    dtype = graph_dtype(draft.graph)
    if len(draft.nodes) == 1 and not draft.has_bodies and draft.form == PLAIN_FORM:
        (node,) = draft.nodes
        sources = {name: fixed(draft.tensors[name]) for name in node.inputs if name}
        points = Points(node.as_dynamic(draft.dynamic) if draft.dynamic else node, sources, draft.constants)
        input_dtypes = [draft.values[name].dtype.name for name in node.inputs if name]
        node_dtype = input_dtypes[0] if input_dtypes else dtype
        yield Variant(node.op, node.op, node.opset, node_dtype, lambda: [Experiment(points)])
    yield Variant(GRAPH, GRAPH, draft.opset, dtype, lambda: [experiment_of(draft)])


def _is_repeated(finding: Finding, call: Counterexample, symptom: Symptom, draft: Draft) -> bool:
    """Whether the finding is the symptom again, beyond doubt. Only a second call may be at another size."""
    message = finding.message
    if message and message.has(Detail.NOT_REPEATABLE):
        return False
    if message and message.has(Detail.AT_OTHER_SIZE):
        resized = if_valid(partial(draft.changed, tensors=call.inputs))
        if resized is None or not draft.form.second_call:
            return False
    kind = FindingKind.VALUE if finding.output else finding.kind  # all wrong outputs are one symptom
    return kind is symptom.kind


def _as_reported(symptom: Symptom, finding: Finding) -> Symptom:
    """The symptom with the finding's error, if that is another: two sessions may fail in two ways."""
    if not (symptom.error and finding.message and finding.message.first_quote):
        return symptom
    reported = failure_symptom(Failure(FindingKind.ERROR, finding.message.first_quote))
    return symptom if are_alike(error_words(symptom.error), error_words(reported.error)) else reported


def _root_digest(finding: Finding, convention_code: str, draft: Draft, symptom: Symptom) -> str:
    """A digest of what the findings of one fault have in common, whichever graph showed them."""
    finding = as_first_judged(finding)
    if finding.cause in PROVIDER_WIDE:
        return stable_id(finding.cause)
    if finding.severity is Severity.CONVENTION and (finding.cause or len(draft.ops) > 1):
        return stable_id(hashed_text(convention_code), finding.optimizer_pass)
    loads = not (finding.message and finding.message.has(Detail.DOES_NOT_LOAD))
    if finding.optimizer_pass and loads:  # one wrong rewrite gives wrong values, wrong shapes and errors
        return stable_id(finding.optimizer_pass, outline(draft))
    return stable_id(symptom.error) if symptom.error else stable_id(symptom.kind, outline(draft))
