"""Clears most nodes quickly: many of them, side by side and unconnected, share one session."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
from onnx import NodeProto, helper

from ovcheck.engine.counts import RunCounts
from ovcheck.engine.execute import Execution, Executor
from ovcheck.engine.expected import expected_blocks
from ovcheck.engine.judge_block import judge_block
from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node, model_of
from ovcheck.ir.schemas import onnx_type
from ovcheck.localize.subgraphs import SubgraphCutter
from ovcheck.numerics import Array
from ovcheck.plan.points import Block, Points, single_block
from ovcheck.plan.variant import Experiment
from ovcheck.runtimes.client import ResultSlice, Runner
from ovcheck.runtimes.target import Target

_MOST_NODES = 64
_MOST_ELEMENTS = 2**22

Member = tuple[Node, Points]


def cleared(
    cutter: SubgraphCutter, nodes: Sequence[Node], runners: Sequence[Runner], strict: bool
) -> Iterator[tuple[Node, dict[Target, RunCounts]]]:
    """The nodes that every target ran and got right. Nothing is said of the others."""
    threads = ThreadPoolExecutor(len(runners) or 1)
    try:
        for group in _groups(cutter, nodes) if runners else ():
            block = _side_by_side(cutter, group)
            pending = {runner.target: threads.submit(Executor(runner).execute, block) for runner in runners}
            results: dict[Target, list[Execution | None]] = {}
            for position, (node, points) in enumerate(group):
                (expected,) = expected_blocks(Experiment(points), points.first_block())
                results = results or {t: list(_split(group, job.result())) for t, job in pending.items()}
                totals = {}
                for target, executions in results.items():
                    outcome = (own := executions[position]) and judge_block(expected, own, strict=strict)
                    if not outcome or outcome.faults or not outcome.judged.all():
                        break
                    totals[target] = RunCounts()
                    totals[target].add(outcome)
                else:
                    yield node, totals
    finally:
        threads.shutdown(wait=False)


def _groups(cutter: SubgraphCutter, nodes: Sequence[Node]) -> Iterator[list[Member]]:
    group: list[Member] = []
    held = 0
    for node in nodes:
        points, outputs = cutter.alone(node)
        if not isinstance(points.subject, Node):
            continue
        size = sum(math.prod(cutter.values.layouts[name][1]) for name in (*node.inputs, *outputs) if name)
        if group and (len(group) == _MOST_NODES or held + size > _MOST_ELEMENTS):
            yield group
            group, held = [], 0
        group.append((node, points))
        held += size
    if group:
        yield group


def _side_by_side(cutter: SubgraphCutter, group: Sequence[Member]) -> Block:
    graph = helper.make_graph([], "group", [], [])
    tensors: dict[str, Array] = {}
    constants: set[str] = set()
    for position, (node, points) in enumerate(group):
        proto: NodeProto = graph.node.add()
        proto.CopyFrom(node.proto)
        proto.name = _label(position)
        own = points.subject.inputs
        proto.input[:] = [name and f"{position}.in.{name}" for name in own]
        proto.output[:] = [name and f"{position}.out.{name}" for name in points.subject.outputs]
        tensors |= {f"{position}.in.{name}": tensor for name, tensor in points.first_block().tensors.items()}
        constants |= {f"{position}.in.{name}" for name in points.constants}
        graph.output.extend(
            helper.make_tensor_value_info(new, onnx_type(cutter.values.layouts[old][0]), None)
            for old, new in zip(node.outputs, proto.output, strict=True)
            if old
        )
    opsets = {domain: version for _, points in group for domain, version in points.subject.opsets.items()}
    return single_block(Graph(model_of(graph, opsets)), tensors, frozenset(constants))


def _label(position: int) -> str:
    return f"member {position}"


def _split(group: Sequence[Member], execution: Execution) -> Iterator[Execution | None]:
    """Each member's share, if the provider itself is known to have run it."""
    outputs = execution.outputs_at(0)
    stream = iter(outputs or ())
    taken = {name for name, _, on_provider in execution.placement if on_provider}
    for position, (node, _) in enumerate(group):
        own = [tensor[None] for tensor in islice(stream, sum(map(bool, node.outputs)))]
        ran = outputs is not None and (not execution.attempt.mixed or _label(position) in taken)
        yield Execution([ResultSlice(np.zeros(1, int), own)]) if ran else None
