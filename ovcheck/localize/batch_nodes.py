"""Clears most nodes quickly, in packed sessions, while the reference's truths are still at hand."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import NamedTuple

from onnx import helper

from ovcheck.engine.counts import RunCounts
from ovcheck.engine.execute import Execution
from ovcheck.engine.expected import ExpectedBlock
from ovcheck.engine.judge_block import identical, judge_block
from ovcheck.engine.screen import MOST_MODELS, PackedModel, screen_nodes
from ovcheck.ir.node import Node, model_of
from ovcheck.ir.schemas import onnx_type
from ovcheck.ir.wiring import outputs_of
from ovcheck.localize.reference_values import Truths
from ovcheck.numerics import Array
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.plan.variant import Experiment
from ovcheck.runtimes.client import Runner
from ovcheck.runtimes.target import Target

# Elements in the inputs and outputs of one pack's nodes, whose truths are in memory together.
_MOST_ELEMENTS = 2**22
_MOST_ELEMENTS_AHEAD = 2**25  # the reference waits for a larger pack, so that no two such are in memory

Cleared = tuple[Node, dict[Target, RunCounts]]
_Running = dict[Target, Future[dict[Node, RunCounts]]]  # a pack, whose nodes that pass are still to come


class _Member(NamedTuple):
    node: Node
    expected: ExpectedBlock  # of the node alone


def cleared(
    cutter: SubgraphCutter, evaluated: Iterable[tuple[Node, Truths]], runners: Sequence[Runner], strict: bool
) -> Iterator[Cleared]:
    """Yields the nodes that every target ran and got right. Nothing is said of the others."""
    threads = ThreadPoolExecutor(max(len(runners), 1))
    running: _Running | None = None
    try:
        for pack, elements in _packs(cutter, evaluated, any_runner=bool(runners)):
            if running:
                yield from _cleared_by_all(running)
            running = _start(cutter, pack, runners, threads, strict)
            del pack  # so that its tensors are freed once it is judged
            if elements > _MOST_ELEMENTS_AHEAD:
                yield from _cleared_by_all(running)
                running = None
        if running:
            yield from _cleared_by_all(running)
    finally:
        threads.shutdown(wait=False)


def _packs(
    cutter: SubgraphCutter, evaluated: Iterable[tuple[Node, Truths]], *, any_runner: bool
) -> Iterator[tuple[list[_Member], int]]:
    """Yields each pack, with the elements of its nodes' inputs and outputs."""
    pack: list[_Member] = []
    held = 0
    for node, truths in evaluated:
        if any_runner and (member := _member(cutter, node, truths)):
            pack.append(member)
            held += cutter.elements(name for name in (*node.inputs, *node.outputs) if name)
            del member  # so that a large node's tensors are freed with its pack
        if len(pack) == MOST_MODELS or held > _MOST_ELEMENTS:
            yield pack, held
            pack = []
            held = 0
    if pack:
        yield pack, held


def _member(cutter: SubgraphCutter, node: Node, truths: Truths) -> _Member | None:
    """The node as a lone operator, or None if it cannot run as one. It empties `truths`, to free them."""
    points, outputs = cutter.alone(node)
    if not isinstance(points.subject, Node):
        return None
    block = points.first_block()
    renamed = {formal: truths.pop(name) for formal, name in zip(block.output_names, outputs, strict=True)}
    return _Member(node, ExpectedBlock(Experiment(points), block, renamed))


def _start(
    cutter: SubgraphCutter,
    pack: Sequence[_Member],
    runners: Sequence[Runner],
    threads: ThreadPoolExecutor,
    strict: bool,
) -> _Running:
    """Has each target run the pack, and its results judged, while the reference goes on."""
    opsets: dict[str, int] = {}
    for member in pack:
        opsets |= member.expected.block.subject.opsets
    models = [PackedModel(_bare_model(cutter, member, opsets), [member.expected.block]) for member in pack]

    def passed_on(runner: Runner) -> dict[Node, RunCounts]:
        results = screen_nodes(runner, models)
        passed = {}
        for member, model in zip(pack, models, strict=True):
            (outputs,) = results.pop(model, [None])
            if outputs is not None and (counts := _counts_of_a_pass(cutter, member, outputs, strict)):
                passed[member.node] = counts
        return passed

    # The context holds the time limit, and numpy's error state.
    return {runner.target: threads.submit(copy_context().run, passed_on, runner) for runner in runners}


def _counts_of_a_pass(
    cutter: SubgraphCutter, member: _Member, outputs: list[Array], strict: bool
) -> RunCounts | None:
    """The counts of the node's one point if these stacked outputs pass, or else None."""
    counts = RunCounts()
    names = outputs_of([member.node])
    is_traced = (
        identical(stack[0, ...], cutter.values[name]) for stack, name in zip(outputs, names, strict=True)
    )
    if cutter.plain.issuperset(names) and cutter.elements(names) and all(is_traced):
        counts.add_correctly_rounded(1, beside=None)  # as most nodes are, which need no judge
        return counts
    outcome = judge_block(member.expected, Execution.of(outputs), strict=strict)
    if not outcome.passes:
        return None
    counts.add(outcome)
    return counts


def _cleared_by_all(running: _Running) -> list[Cleared]:
    """Waits for a pack, and returns the nodes that every target got right."""
    passed = {target: future.result() for target, future in running.items()}
    first, *others = passed.values()
    nodes = [node for node in first if all(node in other for other in others)]
    return [(node, {target: counts[node] for target, counts in passed.items()}) for node in nodes]


def _bare_model(cutter: SubgraphCutter, member: _Member, opsets: Mapping[str, int]) -> bytes:
    """A serialized model with only the lone node and its outputs' types."""
    (lone,) = member.expected.block.subject.nodes
    outputs = [
        helper.make_tensor_value_info(formal, onnx_type(cutter.values.layouts[name][0]), None)
        for formal, name in zip(lone.outputs, member.node.outputs, strict=True)
        if name
    ]
    return bytes(model_of(helper.make_graph([lone.proto], "group", [], outputs), opsets).SerializeToString())
