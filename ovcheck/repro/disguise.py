"""Finds, for each finding of a user's model, a call that shows it and can be published."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import onnx
from msgspec import structs
from onnx import numpy_helper

from ovcheck.casefile.write import model_file
from ovcheck.engine.check_variant import VariantCheck
from ovcheck.engine.scheduler import CheckResult
from ovcheck.engine.settings import Settings
from ovcheck.errors import SourceLocation, own_failure
from ovcheck.ir.graph import Graph, Subject, all_nodes, subgraphs
from ovcheck.ir.load import as_graph
from ovcheck.ir.node import Node
from ovcheck.ir.weights import external_size
from ovcheck.numerics import Array
from ovcheck.numerics.sources import fixed
from ovcheck.plan.points import Points
from ovcheck.plan.variant import AS_PROBE, Experiment, Variant
from ovcheck.reference.sizes import sizes
from ovcheck.repro.made_up_values import MAKERS, Maker, is_size, made_up_ids
from ovcheck.repro.neutral_names import NeutralNames
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.errors import error_words
from ovcheck.results.kinds import DEADLY, FindingKind
from ovcheck.results.report import Finding, Report, Run
from ovcheck.results.values import plain_attribute
from ovcheck.runtimes.client import Runner
from ovcheck.runtimes.pool import Pool

T = TypeVar("T")
_SAME_WORDS = 0.7  # of two errors' words; sizes and names in them differ
_KEYED_BY_TENSOR = ("inputs", "got", "expected", "shapes", "dtypes", "leading", "operands")  # of an Example
_TRIES_AT_A_DEATH = 3  # each costs a process, or a whole timeout


class Shown(NamedTuple):
    """A finding with its call, both under neutral names."""

    finding: Finding
    call: Counterexample


@dataclass
class Disguise:
    """What stands for the user's models in all that is written for publishing."""

    cases: Sequence[str]  # those that are models
    real_data: bool
    names: NeutralNames = field(default_factory=NeutralNames)
    shown: dict[str, Shown] = field(default_factory=dict)  # by the real finding's id
    errors: list[str] = field(default_factory=list)
    interrupted: bool = False

    def private_findings(self, report: Report) -> list[tuple[Run, Finding]]:
        return [(run, finding) for run, finding in report.findings() if run.case in self.cases]

    def add_real(self, finding: Finding, call: Counterexample) -> None:
        self.shown[finding.id] = _renamed(Shown(finding, call), self.names)

    def add_made_up(
        self, run: Run, finding: Finding, call: Counterexample, runners: Sequence[Runner], settings: Settings
    ) -> None:
        """Adds nothing if no made-up values show the finding."""
        neutral = _renamed(Shown(finding, call), self.names)
        if external_size(neutral.call.model):  # weights of over 2 GiB
            return
        own = next(runner for runner in runners if runner.target.label == run.target)
        runners = runners if finding.kind is FindingKind.DISAGREE else [own]
        lone = isinstance(call.subject, Node)
        settings = replace(settings, tables=False, default_session=call.default_session or not lone)
        for maker in MAKERS[:_TRIES_AT_A_DEATH] if finding.kind in DEADLY else MAKERS:
            points = _made_up_points(neutral.call, maker)
            experiment = Experiment(points, AS_PROBE if lone else "", call.tolerance)
            variant = Variant(run.case, call.subject.op, run.opset, run.dtype, [experiment].copy)
            with np.errstate(all="ignore"):
                result = VariantCheck(variant, runners, settings).run()
            for found in result.runs[own.target].findings:
                again = Shown(found, result.counterexamples[found.id])
                if _is_same_fault(neutral, again):
                    self.shown[finding.id] = again
                    return


def disguised(result: CheckResult, pool: Pool, settings: Settings, *, real_data: bool) -> Disguise:
    """After Ctrl-C it looks for no more values."""
    disguise = Disguise(list(result.models), real_data)
    for graph in chain.from_iterable(result.models.values()):
        disguise.names.learn(graph)
    # The pool's own runners are stopped if the time ran out.
    runners = [Runner(target, pool.timeout) for target in pool.working]
    try:
        for run, finding in disguise.private_findings(result.report):
            call = result.counterexamples.get(finding.id)
            if call and real_data:
                disguise.add_real(finding, call)
            elif call and not result.interrupted:
                disguise.add_made_up(run, finding, call, runners, settings)
    except KeyboardInterrupt:
        disguise.interrupted = True
    except Exception as error:
        disguise.errors.append(own_failure(" to make up values", error))
    finally:
        for runner in runners:
            runner.stop()
    return disguise


def _is_same_fault(real: Shown, made_up: Shown) -> bool:
    one, other = real.finding, made_up.finding
    if (one.kind, one.optimizer_pass) != (other.kind, other.optimizer_pass):
        return False
    if other.severity.rank > one.severity.rank or (one.cause and other.cause and one.cause != other.cause):
        return False
    words = error_words(real.call.error), error_words(made_up.call.error)
    return SequenceMatcher(None, *words).ratio() >= _SAME_WORDS


def _renamed(real: Shown, names: NeutralNames) -> Shown:
    finding, call = real
    if isinstance(call.subject, Node):
        model = copy.copy(call.model)
        for proto in model.graph.node:
            proto.CopyFrom(names.node(proto))
        node = Node(names.node(call.subject.proto), call.subject.opsets)
        example = finding.example and structs.replace(
            finding.example,
            attributes={name: plain_attribute(value) for name, value in node.attributes.items()},
        )
        return Shown(structs.replace(finding, example=example), call._replace(subject=node, model=model))

    def keyed(by_name: Mapping[str, T]) -> dict[str, T]:
        return {names.of(name): value for name, value in by_name.items()}

    graph = call.subject
    names.learn(graph)
    subject = replace(
        graph, model=names.model(graph.model), written=graph.written and names.model(graph.written), path=None
    )
    call = call._replace(
        subject=subject,
        inputs=keyed(call.inputs),
        constants=frozenset(map(names.of, call.constants)),
        model=names.model(call.model),
        got=keyed(call.got),
        truths=keyed(call.truths),
        earlier=call.earlier and keyed(call.earlier),
        error=names.in_text(call.error),
    )
    example = finding.example and structs.replace(
        finding.example,
        **{key: keyed(getattr(finding.example, key)) for key in _KEYED_BY_TENSOR},
        constants=sorted(call.constants),
    )
    return Shown(structs.replace(finding, example=example, output=names.of(finding.output)), call)


def _made_up_points(call: Counterexample, maker: Maker) -> Points:
    shaping = sizes(call.subject)

    def made_up(name: str, tensor: Array, *, stored: bool) -> Array:
        return tensor if name in shaping and is_size(tensor) else maker.tensor(tensor, stored=stored)

    sources = {
        name: fixed(made_up(name, tensor, stored=name in call.constants))
        for name, tensor in call.inputs.items()
    }
    subject: Subject
    if isinstance(call.subject, Node):
        subject = Node(copy.copy(call.subject.proto), call.subject.opsets)
        nodes, graphs = [subject.proto], []
    else:
        model = model_file(call.subject)
        nodes = [node for holder in (model.graph, *model.functions) for node in all_nodes(holder)]
        graphs = [model.graph, *(body for node in nodes for body in subgraphs(node))]
    for name, tensor in _stored_tensors(nodes, graphs):
        if tensor.data_type != onnx.TensorProto.STRING:
            values = made_up(name, numpy_helper.to_array(tensor), stored=True)
            tensor.CopyFrom(numpy_helper.from_array(np.asarray(values), tensor.name))
    for node in nodes:
        for attribute in node.attribute:
            if attribute.floats:  # the coefficients and thresholds of ai.onnx.ml
                values = made_up(node.output[0], np.array(attribute.floats, np.float32), stored=True)
                attribute.floats[:] = values.tolist()
            elif attribute.name == "value_float":
                attribute.f = float(made_up(node.output[0], np.array(attribute.f, np.float32), stored=True))
            elif attribute.name == "value_int":
                attribute.i = int(made_up(node.output[0], np.array(attribute.i), stored=True))
            elif attribute.name == "value_ints":
                attribute.ints[:] = made_up(node.output[0], np.array(attribute.ints, np.int64), stored=True)
            elif attribute.name.endswith("_int64s") or attribute.name == "classlabels_ints":
                attribute.ints[:] = made_up_ids(attribute.ints)
    if isinstance(call.subject, Graph):
        loaded = as_graph(model, Path("model.onnx"), SourceLocation("model.onnx"))
        written = loaded.written if call.subject.written else None
        subject = replace(loaded, written=written, must_load=call.subject.must_load)
    return Points(subject, sources, call.constants)


def _stored_tensors(
    nodes: Sequence[onnx.NodeProto], graphs: Sequence[onnx.GraphProto]
) -> Iterator[tuple[str, onnx.TensorProto]]:
    """Each with the name under which nodes read it."""
    for graph in graphs:
        for tensor in (*graph.initializer, *(item.values for item in graph.sparse_initializer)):
            yield tensor.name, tensor
    for node in nodes:
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield node.output[0], attribute.t
            if attribute.HasField("sparse_tensor"):
                yield node.output[0], attribute.sparse_tensor.values
