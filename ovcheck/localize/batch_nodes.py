"""Clears most nodes quickly: many of them, side by side and unconnected, share one session."""

import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

import numpy as np
from onnx import NodeProto, helper

from ovcheck.engine.counts import RunCounts
from ovcheck.engine.execute import Execution, Executor
from ovcheck.engine.expected import ExpectedBlock
from ovcheck.engine.judge_block import judge_block
from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node, model_of
from ovcheck.ir.schemas import onnx_type
from ovcheck.localize.reference_values import Truths
from ovcheck.numerics import Array
from ovcheck.plan.points import Block, single_block
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.plan.variant import Experiment
from ovcheck.results.kinds import FindingKind
from ovcheck.runtimes.client import ResultSlice, Runner
from ovcheck.runtimes.target import Target
from ovcheck.runtimes.worker.adapter import Refusal

_MOST_NODES, _FEW_NODES = 64, 4
_MOST_ELEMENTS = 2**22
_OF_ONE_NODE = (Refusal.NO_KERNEL, Refusal.UNKNOWN_OPERATOR)


class Member(NamedTuple):
    node: Node
    expected: ExpectedBlock  # of the node alone


def cleared(
    cutter: SubgraphCutter, evaluated: Iterable[tuple[Node, Truths]], runners: Sequence[Runner], strict: bool
) -> Iterator[tuple[Node, dict[Target, RunCounts]]]:
    """The nodes that every target ran and got right. Nothing is said of the others."""
    group: list[Member] = []
    held = 0
    for node, truths in evaluated:
        points, outputs = cutter.alone(node)
        if runners and isinstance(points.subject, Node):
            block = points.first_block()
            own = dict(zip(block.output_names, map(truths.pop, outputs), strict=True))
            group.append(Member(node, ExpectedBlock(Experiment(points), block, own)))
            held += sum(
                math.prod(cutter.values.layouts[name][1]) for name in (*node.inputs, *outputs) if name
            )
            del block, own
        del points  # so that a large node's tensors are freed with its group
        if len(group) == _MOST_NODES or held > _MOST_ELEMENTS:
            yield from _passing(cutter, group, runners, strict)
            group, held = [], 0
    if group:
        yield from _passing(cutter, group, runners, strict)


def _passing(
    cutter: SubgraphCutter, group: Sequence[Member], runners: Sequence[Runner], strict: bool
) -> Iterator[tuple[Node, dict[Target, RunCounts]]]:
    block, threads = _side_by_side(cutter, group), ThreadPoolExecutor(len(runners))
    pending = {runner.target: threads.submit(_executions, cutter, group, block, runner) for runner in runners}
    threads.shutdown(wait=False)
    totals: dict[Node, dict[Target, RunCounts]] = {member.node: {} for member in group}
    for target in list(pending):
        for (node, expected), own in zip(group, pending.pop(target).result(), strict=True):
            outcome = own and judge_block(expected, own, strict=strict)
            if outcome and not outcome.faults and outcome.judged.all():
                totals[node][target] = RunCounts()
                totals[node][target].add(outcome)
    return ((node, counts) for node, counts in totals.items() if len(counts) == len(runners))


def _executions(
    cutter: SubgraphCutter, group: Sequence[Member], block: Block, runner: Runner
) -> list[Execution | None]:
    """One refused node spoils a session, so its halves are tried. A crash costs too much for that."""
    execution = Executor(runner).execute(block)
    failure, declined = execution.failure, execution.declined
    refused = (failure and failure.kind is FindingKind.ERROR) or (declined and declined.code in _OF_ONE_NODE)
    if not refused or len(group) <= _FEW_NODES:
        return list(_split(group, execution))
    halves = group[: len(group) // 2], group[len(group) // 2 :]
    return [own for half in halves for own in _executions(cutter, half, _side_by_side(cutter, half), runner)]


def _side_by_side(cutter: SubgraphCutter, group: Sequence[Member]) -> Block:
    graph = helper.make_graph([], "group", [], [])
    tensors: dict[str, Array] = {}
    constants: set[str] = set()
    for position, (node, expected) in enumerate(group):
        points = expected.experiment.points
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
    opsets = dict(pair for member in group for pair in member.expected.block.subject.opsets.items())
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
