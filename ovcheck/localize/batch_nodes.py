"""Clears most nodes quickly, in packed sessions, while the reference's truths are still at hand."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from onnx import helper

from ovcheck.engine.counts import RunCounts
from ovcheck.engine.execute import Execution
from ovcheck.engine.expected import ExpectedBlock
from ovcheck.engine.judge_block import judge_block
from ovcheck.engine.screen import MOST_MODELS, PackedModel, screen_nodes
from ovcheck.ir.node import Node, model_of
from ovcheck.ir.schemas import onnx_type
from ovcheck.localize.reference_values import Truths
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.plan.variant import Experiment
from ovcheck.runtimes.client import Runner
from ovcheck.runtimes.target import Target

# Elements in the inputs and outputs of one pack's nodes, whose truths are in memory together.
_MOST_ELEMENTS = 2**22

Cleared = tuple[Node, dict[Target, RunCounts]]


class _Member(NamedTuple):
    node: Node
    expected: ExpectedBlock  # of the node alone


def cleared(
    cutter: SubgraphCutter, evaluated: Iterable[tuple[Node, Truths]], runners: Sequence[Runner], strict: bool
) -> Iterator[Cleared]:
    """Yields the nodes that every target ran and got right. Nothing is said of the others."""
    pack: list[_Member] = []
    held = 0
    for node, truths in evaluated:
        if runners and (member := _member(cutter, node, truths)):
            pack.append(member)
            held += cutter.elements(name for name in (*node.inputs, *node.outputs) if name)
            del member  # so that a large node's tensors are freed with its pack
        if len(pack) == MOST_MODELS or held > _MOST_ELEMENTS:
            yield from _run_pack(cutter, pack, runners, strict)
            pack = []
            held = 0
    if pack:
        yield from _run_pack(cutter, pack, runners, strict)


def _member(cutter: SubgraphCutter, node: Node, truths: Truths) -> _Member | None:
    """The node as a lone operator, or None if it cannot run as one. It empties `truths`, to free them."""
    points, outputs = cutter.alone(node)
    if not isinstance(points.subject, Node):
        return None
    block = points.first_block()
    renamed = {formal: truths.pop(name) for formal, name in zip(block.output_names, outputs, strict=True)}
    return _Member(node, ExpectedBlock(Experiment(points), block, renamed))


def _run_pack(
    cutter: SubgraphCutter, pack: Sequence[_Member], runners: Sequence[Runner], strict: bool
) -> list[Cleared]:
    """Runs one pack on every target, and returns the nodes that all of them got right."""
    opsets: dict[str, int] = {}
    for member in pack:
        opsets |= member.expected.block.subject.opsets
    models = [PackedModel(_bare_model(cutter, member, opsets), [member.expected.block]) for member in pack]
    threads = ThreadPoolExecutor(len(runners))  # one provider works while another's results are judged
    pending = {runner.target: threads.submit(screen_nodes, runner, models) for runner in runners}
    threads.shutdown(wait=False)
    totals: dict[Node, dict[Target, RunCounts]] = {member.node: {} for member in pack}
    for target in list(pending):
        results = pending.pop(target).result()
        for (node, expected), model in zip(pack, models, strict=True):
            (outputs,) = results.get(model, [None])
            if outputs is None:
                continue
            outcome = judge_block(expected, Execution.of(outputs), strict=strict)
            if outcome.passes:
                counts = RunCounts()
                counts.add(outcome)
                totals[node][target] = counts
    return [(node, passed) for node, passed in totals.items() if len(passed) == len(runners)]


def _bare_model(cutter: SubgraphCutter, member: _Member, opsets: Mapping[str, int]) -> bytes:
    """A serialized model with only the lone node and its outputs' types."""
    (lone,) = member.expected.block.subject.nodes
    outputs = [
        helper.make_tensor_value_info(formal, onnx_type(cutter.values.layouts[name][0]), None)
        for formal, name in zip(lone.outputs, member.node.outputs, strict=True)
        if name
    ]
    return bytes(model_of(helper.make_graph([lone.proto], "group", [], outputs), opsets).SerializeToString())
