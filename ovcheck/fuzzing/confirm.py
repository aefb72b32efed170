"""Checks a shrunk graph in a fresh process, as `ovcheck run` would, and names its root."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from ovcheck.engine.check_variant import VariantCheck
from ovcheck.engine.settings import Settings
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.symptom import Symptom, experiment_of
from ovcheck.fuzzing.text import graph_text, renamed
from ovcheck.fuzzing.traits import outline
from ovcheck.ir.graph import graph_dtype
from ovcheck.numerics.sources import fixed
from ovcheck.plan.points import Points
from ovcheck.plan.variant import Experiment, Variant
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.kinds import FindingKind, Severity
from ovcheck.results.remarks import Detail
from ovcheck.results.report import GRAPH, Finding, Run, stable_id
from ovcheck.runtimes.client import Runner
from ovcheck.triage.faults import PROVIDER_WIDE

_NAMED_OPERATORS = 4


class Confirmed(NamedTuple):
    run: Run  # with the one finding
    call: Counterexample

    @property
    def root(self) -> str:
        return self.run.findings[0].root


def confirm(runner: Runner, draft: Draft, symptom: Symptom, settings: Settings) -> Confirmed | None:
    runner.discard()
    draft = renamed(draft)
    for variant in _variants(draft):
        result = VariantCheck(variant, [runner], replace(settings, tables=False)).run()
        run = result.runs[runner.target]
        if findings := [item for item in run.findings if _is_repeated(item, symptom)]:
            finding = min(findings, key=lambda item: item.severity.rank)
            root = _root(finding, draft, symptom)
            named = structs.replace(
                finding,
                id=stable_id(root, run.provider, run.env),
                ops=draft.ops,
                graph=graph_text(draft),
                root=root,
            )
            case = "-".join([*list(dict.fromkeys(draft.ops))[:_NAMED_OPERATORS], root[:4]])
            return Confirmed(
                structs.replace(run, case=case, findings=[named]), result.counterexamples[finding.id]
            )
    return None


def _variants(draft: Draft) -> Iterator[Variant]:
    """A single node is checked as a lone operator, of which more causes and conventions are known."""
    dtype = graph_dtype(draft.graph)
    if len(draft.nodes) == 1:
        (node,) = draft.nodes
        sources = {name: fixed(draft.tensors[name]) for name in node.inputs if name}
        points = Points(node.as_dynamic(draft.dynamic) if draft.dynamic else node, sources, draft.constants)
        own = next(iter(draft.values[name].dtype.name for name in node.inputs if name), dtype)
        yield Variant(node.op, node.op, node.opset, own, lambda: [Experiment(points)])
    yield Variant(GRAPH, GRAPH, draft.opset, dtype, lambda: [experiment_of(draft)])


def _is_repeated(finding: Finding, symptom: Symptom) -> bool:
    doubts = (Detail.NOT_REPEATABLE, Detail.AT_OTHER_SIZE)
    in_doubt = finding.message and any(map(finding.message.has, doubts))
    return not in_doubt and (FindingKind.VALUE if finding.output else finding.kind) is symptom.kind


def _root(finding: Finding, draft: Draft, symptom: Symptom) -> str:
    if finding.cause in PROVIDER_WIDE:
        return stable_id(finding.cause)
    if finding.severity is Severity.CONVENTION and (finding.cause or len(draft.nodes) > 1):
        return stable_id(finding.convention, finding.optimizer_pass)
    loads = not (finding.message and finding.message.has(Detail.DOES_NOT_LOAD))
    if finding.optimizer_pass and loads:  # one wrong rewrite gives wrong values, wrong shapes and errors
        return stable_id(finding.optimizer_pass, outline(draft))
    return stable_id(symptom.error) if symptom.error else stable_id(symptom.kind, outline(draft))
