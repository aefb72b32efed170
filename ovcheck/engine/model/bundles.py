"""Clears most nodes quickly: many of them, side by side and unconnected, share one session."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
from onnx import NodeProto, helper

from ovcheck.case.graphs import ir_version
from ovcheck.case.points import Block, Points, single_block
from ovcheck.case.variant import Experiment
from ovcheck.dtypes import Array
from ovcheck.engine.assess import assess
from ovcheck.engine.census import Census
from ovcheck.engine.execute import Execution, Executor, Piece
from ovcheck.engine.expectation import expectations
from ovcheck.engine.model.parts import Parts
from ovcheck.operators.node import Graph, Node, onnx_type
from ovcheck.providers.client import Runner
from ovcheck.providers.target import Target

_MOST_NODES = 64
_MOST_ELEMENTS = 2**22

Member = tuple[Node, Points]


def cleared(
    parts: Parts, nodes: Sequence[Node], runners: Sequence[Runner], strict: bool
) -> Iterator[tuple[Node, dict[Target, Census]]]:
    """The nodes that every target ran and got right. Nothing is said of the others."""
    threads = ThreadPoolExecutor(len(runners) or 1)
    try:
        for bundle in _bundles(parts, nodes) if runners else ():
            block = _side_by_side(parts, bundle)
            pending = {runner.target: threads.submit(Executor(runner).execute, block) for runner in runners}
            results: dict[Target, list[Execution | None]] = {}
            for position, (node, points) in enumerate(bundle):
                (expectation,) = expectations(Experiment(points), points.first_block())
                results = results or {t: list(_split(bundle, job.result())) for t, job in pending.items()}
                censuses = {}
                for target, executions in results.items():
                    outcome = (own := executions[position]) and assess(expectation, own, strict=strict)
                    if not outcome or outcome.faults or not outcome.judged.all():
                        break
                    censuses[target] = Census()
                    censuses[target].add(outcome)
                else:
                    yield node, censuses
    finally:
        threads.shutdown(wait=False)


def _bundles(parts: Parts, nodes: Sequence[Node]) -> Iterator[list[Member]]:
    bundle: list[Member] = []
    held = 0
    for node in nodes:
        points, outputs = parts.alone(node)
        if not isinstance(points.subject, Node):
            continue
        size = sum(math.prod(parts.values.layouts[name][1]) for name in (*node.inputs, *outputs) if name)
        if bundle and (len(bundle) == _MOST_NODES or held + size > _MOST_ELEMENTS):
            yield bundle
            bundle, held = [], 0
        bundle.append((node, points))
        held += size
    if bundle:
        yield bundle


def _side_by_side(parts: Parts, bundle: Sequence[Member]) -> Block:
    graph = helper.make_graph([], "bundle", [], [])
    tensors: dict[str, Array] = {}
    constants: set[str] = set()
    for position, (node, points) in enumerate(bundle):
        proto: NodeProto = graph.node.add()
        proto.CopyFrom(node.proto)
        proto.name = _label(position)
        own = points.subject.inputs
        proto.input[:] = [name and f"{position}.in.{name}" for name in own]
        proto.output[:] = [name and f"{position}.out.{name}" for name in points.subject.outputs]
        tensors |= {f"{position}.in.{name}": tensor for name, tensor in points.first_block().tensors.items()}
        constants |= {f"{position}.in.{name}" for name in points.constants}
        graph.output.extend(
            helper.make_tensor_value_info(new, onnx_type(parts.values.layouts[old][0]), None)
            for old, new in zip(node.outputs, proto.output, strict=True)
            if old
        )
    opset = parts.graph.opset
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=ir_version(opset)
    )
    return single_block(Graph(model), tensors, frozenset(constants))


def _label(position: int) -> str:
    return f"member {position}"


def _split(bundle: Sequence[Member], execution: Execution) -> Iterator[Execution | None]:
    """Each member's share, if the provider itself is known to have run it."""
    outputs = execution.outputs_at(0)
    stream = iter(outputs or ())
    taken = {name for name, _, on_provider in execution.placement if on_provider}
    for position, (node, _) in enumerate(bundle):
        own = [tensor[None] for tensor in islice(stream, sum(map(bool, node.outputs)))]
        ran = outputs is not None and (not execution.route.mixed or _label(position) in taken)
        yield Execution([Piece(np.zeros(1, int), own)]) if ran else None
