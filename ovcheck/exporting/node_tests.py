"""Makes the tests of one variant: for each probe, models with their data sets and tolerances."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ovcheck import reference
from ovcheck.engine.batched_block import batch_of
from ovcheck.engine.expected import expected_blocks
from ovcheck.engine.ways import Way, way_of
from ovcheck.exporting.accepted import REASONS, SETTLED, AcceptedBlock, AcceptedValues, accepted_block
from ovcheck.exporting.layout import DataSet, NodeTest, Origin, TestNames, node_test
from ovcheck.exporting.samples import considered_points, varied_points
from ovcheck.exporting.tolerances import Needs, TolerancePair, split, tightest_pair
from ovcheck.ir.node import Node
from ovcheck.numerics import Array, dtypes
from ovcheck.operators.validity import Invalid, tolerated, validate
from ovcheck.plan.points import Block, can_batch
from ovcheck.plan.variant import Experiment, Variant
from ovcheck.reference.node import point_call
from ovcheck.results.export import LeftOut

# Each data set is a folder of several files, and a scan has over half a million points outside its sweeps.
MOST_DATA_SETS = 8  # of one probe
_DATA_SETS_BESIDE_BATCH = 4  # the batch has every point, and these reach the code for the declared shape


@dataclass
class ProbeTests:
    """The tests of one probe, and what became of its points."""

    origin: Origin
    tests: list[NodeTest] = field(default_factory=list)
    points: int = 0  # that are in a test
    left_out: Counter[str] = field(default_factory=Counter)  # points, by LeftOut


class _TestPart(NamedTuple):
    """The points and the outputs of one test."""

    points: AcceptedBlock
    pair: TolerancePair
    is_loose: bool


def variant_tests(variant: Variant, *, strict: bool) -> list[ProbeTests]:
    """The tests of each probe. They depend on the variant alone, and so do their names."""
    names = TestNames()
    found = []
    with np.errstate(all="ignore"):
        for experiment in variant.experiments():
            origin = Origin(variant.op, variant.opset, variant.dtype, experiment.probe)
            found.append(probe_tests(experiment, origin, names, strict=strict))
    return found


def probe_tests(experiment: Experiment, origin: Origin, names: TestNames, *, strict: bool) -> ProbeTests:
    """A few points as the probe declares them, and where it has more, all in batches if they can be."""
    result = ProbeTests(origin)
    if experiment.is_large:  # these would take several times the room of all the others
        result.left_out[LeftOut.LARGE] = experiment.points.count
        return result
    settled = _settled_points(experiment, result.left_out, strict)
    count = sum(accepted.block.count for accepted in settled)
    has_many = count > MOST_DATA_SETS or way_of(experiment) is Way.BATCHED
    in_batches = has_many and can_batch(experiment.points) and all(map(_has_valid_batch, settled))
    if in_batches and way_of(experiment) is Way.BATCHED:
        declared = []  # single values of a sweep, whose other shapes have probes of their own
    else:
        declared = varied_points(settled, _DATA_SETS_BESIDE_BATCH if in_batches else MOST_DATA_SETS)
    for accepted in declared:
        for part in _parts(accepted):
            result.tests.append(_declared_test(part, origin, names))
    if in_batches:
        for accepted in settled:
            result.tests += [_batch_test(part, origin, names) for part in _parts(accepted)]
    result.points = count if in_batches else sum(accepted.block.count for accepted in declared)
    if unsampled := experiment.points.count - result.points - result.left_out.total():
        result.left_out[LeftOut.NOT_SAMPLED] = unsampled
    return result


def _settled_points(experiment: Experiment, left_out: Counter[str], strict: bool) -> list[AcceptedBlock]:
    """The points at which every element has one right result. It counts the others in `left_out`."""
    points = experiment.points
    settled = []
    for block in points.blocks(considered_points(points)):
        for expected in expected_blocks(experiment, block):
            accepted = accepted_block(expected, strict=strict)
            if not (accepted.reasons() == SETTLED).any():
                accepted = _without_open_elements(accepted)
            reasons = accepted.reasons()
            left_out.update(REASONS[reason] for reason in reasons[reasons != SETTLED])
            if (rows := np.flatnonzero(reasons == SETTLED)).size:
                settled.append(accepted.take(rows))
    return settled


def _without_open_elements(accepted: AcceptedBlock) -> AcceptedBlock:
    """For an elementwise call, the points with a settled element's inputs in place of each open one's.

    Any other call stays as it is, and so does one that broadcasts more than a single value.
    """
    block = accepted.block
    if len(accepted.outputs) != 1 or not reference.records(block.subject)[0].numerics.elementwise:
        return accepted
    ((name, output),) = accepted.outputs.items()
    shape = output.value.shape
    varying = {key: rows for key, rows in block.stacks.items() if rows[0, ...].size != 1}
    can_change = all(
        rows.shape[1:] == shape[1:] and key not in block.constants for key, rows in varying.items()
    )
    if not can_change or not output.value.size:
        return accepted
    is_settled = output.reason.reshape(block.count, -1) == SETTLED
    sources = np.where(is_settled, np.arange(is_settled.shape[1]), is_settled.argmax(axis=1)[:, None])

    def replaced(stack: Array) -> Array:
        rows = np.broadcast_to(stack, shape).reshape(block.count, -1)
        return np.take_along_axis(rows, sources, axis=1).reshape(shape)

    stacks = {**block.stacks, **{key: replaced(rows) for key, rows in varying.items()}}
    outputs = {name: AcceptedValues(*map(replaced, output))}
    return replace(accepted, block=replace(block, stacks=stacks), outputs=outputs)


def _has_valid_batch(accepted: AcceptedBlock) -> bool:
    """Whether the spec allows the points as one call. Some opsets limit ranks, or do not broadcast."""
    batch = batch_of(accepted.block)
    if batch is None:
        return False
    node = batch.call.subject
    assert isinstance(node, Node)
    try:
        validate(point_call(node, batch.call.stacks), strict=True)
    except Invalid:
        return False
    return not tolerated(node)


def _parts(accepted: AcceptedBlock) -> Iterator[_TestPart]:
    """Splits the outputs and then the points, where one tolerance for all would be too loose."""
    for outputs in _output_groups(accepted.outputs):
        needs = Needs.of(list(outputs.values()))
        for rows, pair in split(needs):
            points = replace(accepted, outputs=outputs).take(rows)
            yield _TestPart(points, pair, needs.take(rows).is_loose(pair))


def _output_groups(outputs: dict[str, AcceptedValues]) -> list[dict[str, AcceptedValues]]:
    """The outputs together, but for each that is loose only because it shares a tolerance."""
    if len(outputs) == 1:
        return [outputs]
    shared = tightest_pair(Needs.of(list(outputs.values())))
    together = {}
    apart = []
    for name, accepted in outputs.items():
        needs = Needs.of([accepted])
        is_exact = not accepted.max_error.any()
        if needs.is_loose(shared) and (is_exact or not needs.is_loose(tightest_pair(needs))):
            apart.append({name: accepted})
        else:
            together[name] = accepted
    return [together, *apart] if together else apart


def _declared_test(part: _TestPart, origin: Origin, names: TestNames) -> NodeTest:
    """A test with a data set for each point."""
    block = part.points.block
    data_sets = []
    for row in range(block.count):
        outputs = {name: accepted.value[row, ...] for name, accepted in part.points.outputs.items()}
        data_sets.append(DataSet(block.point(row).tensors, outputs))
    return _test(part, block, data_sets, origin, names.unique(origin, _tags(part)))


def _batch_test(part: _TestPart, origin: Origin, names: TestNames) -> NodeTest:
    """A test with one data set, whose tensors hold all the points."""
    batch = batch_of(part.points.block)
    assert batch is not None
    outputs: Mapping[str, Array] = {
        name: accepted.value.reshape(accepted.value.shape[: accepted.value.ndim - batch.dropped_axes])
        for name, accepted in part.points.outputs.items()
    }
    name = names.unique(origin, ["batch", *_tags(part)])
    return _test(part, batch.call, [DataSet(batch.call.tensors, outputs)], origin, name)


def _test(part: _TestPart, call: Block, data_sets: Sequence[DataSet], origin: Origin, name: str) -> NodeTest:
    return node_test(name, origin, call.model(), data_sets, part.pair, is_loose=part.is_loose)


def _tags(part: _TestPart) -> list[str]:
    """What a test's name says beyond its probe: which outputs it has, and that an integer may be off."""
    outputs = part.points.outputs
    tags = []
    if len(outputs) < len(part.points.block.output_names):
        tags += ["output", *outputs]
    if any(dtypes.is_integer(item.value.dtype) and item.max_error.any() for item in outputs.values()):
        tags.append("inexact")
    return tags
