"""Judges some of a model's nodes on the inputs that the provider itself gave them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ovcheck.engine.expected import expected_blocks
from ovcheck.engine.judge_block import JudgedBlock, identical, judge_outputs
from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node
from ovcheck.numerics import Array
from ovcheck.numerics.sources import fixed
from ovcheck.plan.points import Points
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.plan.variant import AS_PROBE, Experiment


class Judged(NamedTuple):
    outcome: JudgedBlock
    names: dict[str, str]  # what the model calls each output of the outcome


def judge_on_own_inputs(
    cutter: SubgraphCutter, nodes: Sequence[Node], got: Mapping[str, Array], *, strict: bool
) -> Judged | None:
    """The verdicts on the nodes' results in `got`, for their inputs there.

    None if the nodes cannot be fed those inputs.
    """
    if len(cutter.with_makers(nodes)) > len(nodes):
        return None
    if len(nodes) == 1:
        points, outputs = cutter.alone(nodes[0])
    else:
        points = cutter.cut(nodes)
        outputs = list(points.subject.outputs)
    if not outputs or not got.keys() >= set(outputs):
        return None
    subject = points.subject
    if isinstance(subject, Graph):
        stored = (name for name in subject.weights if name in got)
        if not all(identical(got[name], cutter.values[name]) for name in stored):
            return None
        inputs = {name: name for name in points.sources}
    else:
        inputs = dict(zip(subject.inputs, nodes[0].inputs, strict=True))
    from_provider = {formal: fixed(got[name]) for formal, name in inputs.items() if name in got}
    points = Points(subject, {**points.sources, **from_provider}, points.constants)
    (expected,) = expected_blocks(Experiment(points, AS_PROBE), points.first_block())
    names = dict(zip(expected.block.output_names, outputs, strict=True))
    results = {formal: got[name] for formal, name in names.items()}
    return Judged(judge_outputs(expected, results, strict=strict), names)
