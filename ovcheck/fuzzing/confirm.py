"""Checks a shrunk graph in a fresh process, as `ovcheck run` would, and names its root."""

import copy
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import onnx.printer
from msgspec import structs

from ovcheck.engine.check_variant import VariantCheck
from ovcheck.engine.settings import Settings
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.symptom import Symptom, experiment_of
from ovcheck.fuzzing.traits import DYNAMIC, EMPTY, settings_of, traits_of
from ovcheck.ir.graph import graph_dtype
from ovcheck.numerics.sources import fixed
from ovcheck.plan.points import Points
from ovcheck.plan.variant import Experiment, Variant
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.faults import PROVIDER_WIDE
from ovcheck.results.kinds import FindingKind, Severity
from ovcheck.results.remarks import Detail
from ovcheck.results.report import GRAPH, Finding, Run, stable_id
from ovcheck.runtimes.client import Runner

_NAMED_OPERATORS = 4


class Confirmed(NamedTuple):
    run: Run  # with the one finding
    call: Counterexample

    @property
    def root(self) -> str:
        return self.run.findings[0].root


def confirm(runner: Runner, draft: Draft, symptom: Symptom, settings: Settings) -> Confirmed | None:
    runner.discard()
    for variant in _variants(draft):
        result = VariantCheck(variant, [runner], replace(settings, tables=False)).run()
        run = result.runs[runner.target]
        findings = [item for item in run.findings if _is_repeated(item, symptom)]
        if findings:
            finding = min(findings, key=lambda item: item.severity.rank)
            root = stable_id(*_root(draft, finding))
            name = "-".join([*list(dict.fromkeys(draft.ops))[:_NAMED_OPERATORS], root[:4]])
            named = structs.replace(
                finding,
                id=stable_id(root, run.provider, run.env),
                ops=draft.ops,
                graph=graph_text(draft),
                root=root,
            )
            return Confirmed(
                structs.replace(run, case=name, findings=[named]), result.counterexamples[finding.id]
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
        yield Variant(node.op, node.op, draft.opset, own, lambda: [Experiment(points)])
    yield Variant(GRAPH, GRAPH, draft.opset, dtype, lambda: [experiment_of(draft)])


def _is_repeated(finding: Finding, symptom: Symptom) -> bool:
    doubts = (Detail.NOT_REPEATABLE, Detail.AT_OTHER_SIZE)
    in_doubt = finding.message and any(map(finding.message.has, doubts))
    return not in_doubt and Symptom.of(finding.kind, symptom.severity) == symptom


def _root(draft: Draft, finding: Finding) -> list[object]:
    """What all the graphs with this fault share (docs/fuzz.md)."""
    symptom = Symptom.of(finding.kind, finding.severity)
    ops = sorted(set(draft.ops))
    if finding.cause in PROVIDER_WIDE:
        return [finding.cause]
    if finding.severity is Severity.CONVENTION and len(draft.nodes) > 1:
        return [finding.convention, finding.optimizer_pass]
    if finding.kind is FindingKind.ERROR and finding.message:
        return [symptom.kind, finding.optimizer_pass, _gist(finding.message.first_quote, draft)]
    choices = sorted({item for node in draft.nodes for item in settings_of(node) if "=" in item})
    whole = sorted(traits_of(draft) & {DYNAMIC, EMPTY})
    return [symptom.kind, finding.cause, finding.optimizer_pass, ops, choices, whole]


def _gist(message: str, draft: Draft) -> list[str]:
    """The place in the runtime's source that it names, or else its words without our graph's."""
    if places := re.findall(r"\w+\.(?:cc|cpp|h|hpp):\d+", message):
        return places[-1:]
    own = {op.lower() for op in draft.ops}
    return [word for word in re.findall(r"\b[a-z]{3,}\b", message.lower()) if word not in own]


def graph_text(draft: Draft) -> str:
    """As a case file's `graph` takes it."""
    model = copy.copy(draft.graph.model)
    for node in model.graph.node:
        node.ClearField("name")
    header, _, graph = onnx.printer.to_text(model).partition("\n>\n")
    lines = (line.rstrip().replace("=  {", "= {") for line in graph.replace("\n{\n", " {\n").splitlines())
    return (
        "\n".join([f"<{' '.join(header.split()[1:])}>", *lines])
        .replace("\n   ", "\n  ")
        .replace(")  {", ") {")
    )
