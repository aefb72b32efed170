"""Finds, for each finding of a user's model, a call that shows it and can be published."""

import copy
import math
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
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
from ovcheck.ir.graph import Graph, all_nodes, subgraphs
from ovcheck.ir.load import as_graph
from ovcheck.ir.node import Node
from ovcheck.ir.weights import external_size
from ovcheck.numerics import Array
from ovcheck.numerics.common_values import is_size
from ovcheck.numerics.containers import is_container
from ovcheck.numerics.sources import fixed
from ovcheck.plan.points import Points
from ovcheck.plan.variant import AS_PROBE, Experiment, Variant
from ovcheck.reference.sizes import sizes
from ovcheck.repro.made_up_values import MAKERS, Maker, made_up_ids
from ovcheck.repro.neutral_names import NeutralNames
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.errors import are_alike, error_words
from ovcheck.results.kinds import DEADLY, FindingKind
from ovcheck.results.remarks import Detail
from ovcheck.results.report import Finding, Report, Run
from ovcheck.results.values import plain_attribute
from ovcheck.runtimes.client import Runner
from ovcheck.runtimes.pool import Pool
from ovcheck.runtimes.whole_messages import point_of

T = TypeVar("T")
_KEYED_BY_TENSOR = ("inputs", "got", "expected", "shapes", "dtypes", "leading", "operands")  # of an Example
_TRIES_AT_A_DEATH = 3  # each try costs a process, or a whole timeout


class FindingWithCall(NamedTuple):
    """A finding, and the call that shows it."""

    finding: Finding
    call: Counterexample


@dataclass
class Disguise:
    """What stands for the user's models in all that is written for publishing."""

    cases: Sequence[str]  # the cases that come from users' model files
    real_data: bool
    names: NeutralNames = field(default_factory=NeutralNames)
    shown: dict[str, FindingWithCall] = field(default_factory=dict)  # by the real finding's id
    only_in_files: list[str] = field(default_factory=list)  # the ids of findings that no call can show
    errors: list[str] = field(default_factory=list)
    interrupted: bool = False

    def private_findings(self, report: Report) -> list[tuple[Run, Finding]]:
        return [(run, finding) for run, finding in report.findings() if run.case in self.cases]

    def add_real(self, finding: Finding, call: Counterexample) -> None:
        self.shown[finding.id] = _renamed(FindingWithCall(finding, call), self.names)

    def add_made_up(
        self, run: Run, finding: Finding, call: Counterexample, runners: Sequence[Runner], settings: Settings
    ) -> None:
        """Adds the first call with made-up values that shows the finding, if there is one."""
        if finding.message and finding.message.has(Detail.ONLY_IN_WHOLE):
            return  # its call states a right value, which holds only for the real weights and inputs
        neutral = _renamed(FindingWithCall(finding, call), self.names)
        if external_size(neutral.call.model):  # weights of over 2 GiB
            return
        inputs = {name: self.names.strings(value) for name, value in neutral.call.inputs.items()}
        neutral = neutral._replace(call=neutral.call._replace(inputs=inputs))
        makers = MAKERS[:_TRIES_AT_A_DEATH] if finding.kind in DEADLY else MAKERS
        for maker in makers:
            _, found = _check_again(run, neutral, _made_up_points(neutral.call, maker), runners, settings)
            for again in found:
                if _is_same_fault(neutral, again):
                    self.shown[finding.id] = again
                    return


def _check_again(
    run: Run, shown: FindingWithCall, points: Points, runners: Sequence[Runner], settings: Settings
) -> tuple[Run, list[FindingWithCall]]:
    """Runs other points as the finding's call was run. Gives the run of its target, and its findings."""
    finding, call = shown
    faulty_runner = next(runner for runner in runners if runner.target.label == run.target)
    if finding.kind is not FindingKind.DISAGREE:
        runners = [faulty_runner]
    is_lone_node = isinstance(call.subject, Node)
    settings = replace(settings, tables=False, default_session=call.default_session or not is_lone_node)
    experiment = Experiment(points, AS_PROBE if is_lone_node else "", call.tolerance)
    variant = Variant(run.case, call.subject.op, run.opset, run.dtype, [experiment].copy)
    variant = replace(variant, session_options=call.session_options)
    with np.errstate(all="ignore"):
        result = VariantCheck(variant, runners, settings).run()
    again = result.runs[faulty_runner.target]
    return again, [FindingWithCall(found, result.counterexamples[found.id]) for found in again.findings]


def _needs_own_files(run: Run, real: FindingWithCall, runners: Sequence[Runner], settings: Settings) -> bool:
    """Whether the runtime loaded the user's own files, and the same model is right with its weights inside.

    No repro can show such a finding, not even with the real values.
    """
    call = real.call
    if not (isinstance(call.subject, Graph) and call.subject.path and call.default_session):
        return False
    sources = {name: fixed(tensor) for name, tensor in call.inputs.items()}
    points = Points(replace(call.subject, path=None), sources, call.constants)
    again, found = _check_again(run, real, points, runners, settings)
    return again.judged and all(item.finding.kind is not real.finding.kind for item in found)


def disguised(result: CheckResult, pool: Pool, settings: Settings, *, real_data: bool) -> Disguise:
    """Gives the checked models neutral names, and their findings made-up values unless `real_data`.

    After Ctrl-C it looks for no more values.
    """
    disguise = Disguise(list(result.models), real_data, NeutralNames(keep_words=real_data))
    for graph in chain.from_iterable(result.models.values()):
        disguise.names.learn(graph)
    # The pool's own runners are stopped if the time ran out.
    runners = [Runner(target, pool.timeout) for target in pool.working]
    try:
        for run, finding in disguise.private_findings(result.report):
            call = result.counterexamples.get(finding.id)
            if call is None:
                continue
            if not result.interrupted and _needs_own_files(
                run, FindingWithCall(finding, call), runners, settings
            ):
                disguise.only_in_files.append(finding.id)
            elif real_data:
                disguise.add_real(finding, call)
            elif not result.interrupted:
                disguise.add_made_up(run, finding, call, runners, settings)
    except KeyboardInterrupt:
        disguise.interrupted = True
    except Exception as error:
        disguise.errors.append(own_failure(" to make up values", error))
    finally:
        for runner in runners:
            runner.stop()
    return disguise


def _is_same_fault(real: FindingWithCall, made_up: FindingWithCall) -> bool:
    """Whether the made-up call fails in the same way as the real one, and no less badly."""
    wanted, found = real.finding, made_up.finding
    if wanted.kind != found.kind or wanted.optimizer_pass != found.optimizer_pass:
        return False
    if (wanted.blamed, wanted.only_exposed) != (found.blamed, found.only_exposed):
        return False
    if found.severity.rank > wanted.severity.rank:
        return False
    if wanted.cause and found.cause and wanted.cause != found.cause:
        return False
    return are_alike(error_words(point_of(real.call.error)), error_words(point_of(made_up.call.error)))


def _renamed(real: FindingWithCall, names: NeutralNames) -> FindingWithCall:
    """The finding and its call under neutral names, still with the real values."""
    subject = real.call.subject
    if isinstance(subject, Node):
        return _renamed_node(real, subject, names)
    return _renamed_graph(real, subject, names)


def _renamed_node(real: FindingWithCall, node: Node, names: NeutralNames) -> FindingWithCall:
    finding, call = real
    model = copy.copy(call.model)
    for proto in model.graph.node:
        proto.CopyFrom(names.node(proto))
    subject = Node(names.node(node.proto), node.opsets)
    if finding.example:
        attributes = {name: plain_attribute(value) for name, value in subject.attributes.items()}
        finding = structs.replace(finding, example=structs.replace(finding.example, attributes=attributes))
    return FindingWithCall(finding, call._replace(subject=subject, model=model))


def _renamed_graph(real: FindingWithCall, graph: Graph, names: NeutralNames) -> FindingWithCall:
    finding, call = real

    def rekeyed(by_name: Mapping[str, T]) -> dict[str, T]:
        return {names.of(name): value for name, value in by_name.items()}

    names.learn(graph)
    model = names.model(graph.model)
    written = names.model(graph.written) if graph.written else None
    if call.rewritten:
        names.learn(call.rewritten)
        call = call._replace(rewritten=Graph(names.model(call.rewritten.model)))
    call = call._replace(
        subject=replace(graph, model=model, written=written, path=None),
        inputs=rekeyed(call.inputs),
        constants=frozenset(map(names.of, call.constants)),
        model=names.model(call.model),
        got=rekeyed(call.got),
        truths=rekeyed(call.truths),
        earlier=None if call.earlier is None else rekeyed(call.earlier),
        error=names.in_text(call.error),
    )
    example = finding.example
    if example:
        fields = {key: rekeyed(getattr(example, key)) for key in _KEYED_BY_TENSOR}
        example = structs.replace(example, **fields, constants=sorted(call.constants))
    return FindingWithCall(structs.replace(finding, example=example, output=names.of(finding.output)), call)


@dataclass(frozen=True)
class _Replacer:
    """Puts made-up values in place of a subject's, except those that decide a shape."""

    maker: Maker
    size_names: Container[str]

    def tensor(self, name: str, real: Array, *, stored: bool = True) -> Array:
        if name in self.size_names and is_size(real) and not is_container(real):
            return real
        return self.maker.tensor(real, stored=stored)

    def in_node(self, node: Node) -> Node:
        copied = Node(copy.copy(node.proto), node.opsets)
        self._overwrite([copied.proto], graphs=[])
        return copied

    def in_graph(self, graph: Graph) -> Graph:
        model = model_file(graph)
        nodes = [node for holder in (model.graph, *model.functions) for node in all_nodes(holder)]
        bodies = [body for node in nodes for body in subgraphs(node)]
        self._overwrite(nodes, [model.graph, *bodies])
        loaded = as_graph(model, SourceLocation("model.onnx"))
        written = loaded.written if graph.written else None
        return replace(loaded, written=written, must_load=graph.must_load)

    def _overwrite(self, nodes: Sequence[onnx.NodeProto], graphs: Sequence[onnx.GraphProto]) -> None:
        for name, tensor in _stored_tensors(nodes, graphs):
            if tensor.data_type != onnx.TensorProto.STRING:
                values = self.tensor(name, numpy_helper.to_array(tensor))
                tensor.CopyFrom(numpy_helper.from_array(np.asarray(values), tensor.name))
        for name, sparse in _sparse_tensors(nodes, graphs):
            if name not in self.size_names:  # where its values stand is a part of the weights too
                count = math.prod(sparse.values.dims)
                evenly_spread = np.arange(count, dtype=np.int64) * (math.prod(sparse.dims) // max(count, 1))
                sparse.indices.CopyFrom(numpy_helper.from_array(evenly_spread))
        for node in nodes:
            for attribute in node.attribute:
                self._overwrite_numbers(node, attribute)

    def _overwrite_numbers(self, node: onnx.NodeProto, attribute: onnx.AttributeProto) -> None:
        if attribute.floats:  # the coefficients and thresholds of ai.onnx.ml
            values = self.tensor(node.output[0], np.array(attribute.floats, np.float32))
            attribute.floats[:] = values.tolist()
        elif attribute.name == "value_float":
            attribute.f = float(self.tensor(node.output[0], np.array(attribute.f, np.float32)))
        elif attribute.name == "value_int":
            attribute.i = int(self.tensor(node.output[0], np.array(attribute.i)))
        elif attribute.name == "value_ints":
            attribute.ints[:] = self.tensor(node.output[0], np.array(attribute.ints, np.int64))
        elif attribute.name.endswith("_int64s") or attribute.name == "classlabels_ints":
            attribute.ints[:] = made_up_ids(attribute.ints)


def _made_up_points(call: Counterexample, maker: Maker) -> Points:
    """The call as one point, with made-up inputs and weights."""
    replacer = _Replacer(maker, sizes(call.subject))
    sources = {
        name: fixed(replacer.tensor(name, tensor, stored=name in call.constants))
        for name, tensor in call.inputs.items()
    }
    if isinstance(call.subject, Node):
        return Points(replacer.in_node(call.subject), sources, call.constants)
    return Points(replacer.in_graph(call.subject), sources, call.constants)


def _stored_tensors(
    nodes: Sequence[onnx.NodeProto], graphs: Sequence[onnx.GraphProto]
) -> Iterator[tuple[str, onnx.TensorProto]]:
    """The initializers and the tensors in attributes, each with the name under which nodes read it."""
    for graph in graphs:
        for tensor in graph.initializer:
            yield tensor.name, tensor
    for node in nodes:
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield node.output[0], attribute.t
    for name, sparse in _sparse_tensors(nodes, graphs):
        yield name, sparse.values


def _sparse_tensors(
    nodes: Sequence[onnx.NodeProto], graphs: Sequence[onnx.GraphProto]
) -> Iterator[tuple[str, onnx.SparseTensorProto]]:
    for graph in graphs:
        for sparse in graph.sparse_initializer:
            yield sparse.values.name, sparse
    for node in nodes:
        for attribute in node.attribute:
            if attribute.HasField("sparse_tensor"):
                yield node.output[0], attribute.sparse_tensor
