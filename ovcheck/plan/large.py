"""The large probes of every operator, in which runtimes block their work and share it among threads."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ovcheck.ir.node import Node
from ovcheck.operators.probe import LARGE, LARGE_ELEMENTS, ProbeContext
from ovcheck.operators.probes.real_sizes import REAL_SIZE
from ovcheck.plan.derived import DYNAMIC, fed_size, plainest, probe_name, unswept
from ovcheck.plan.growth import GrowingCall
from ovcheck.plan.points import Points
from ovcheck.plan.variant import Experiment

# A probe with open dimensions is judged at two shapes. At the full size, that would slow a scan by a tenth.
_DYNAMIC_ELEMENTS = LARGE_ELEMENTS // 8


def with_large_tensors(context: ProbeContext, probed: Sequence[Experiment]) -> Iterator[Experiment]:
    """A grown probe, unless the operator has a large one of its own. Then one with open dimensions.

    The default session of that one is also called at a second shape.
    """
    if written := next((item for item in probed if item.is_large), None):
        yield from _opened(written, written.points, GrowingCall(written.points))
        return
    for base in _bases(probed):
        sources = {name: unswept(context, source) for name, source in base.points.sources.items()}
        growth = GrowingCall(replace(base.points, sources=sources))
        if points := growth.grown(context, LARGE_ELEMENTS):
            large = Experiment(points, probe_name(base, LARGE), base.tolerance)
            yield large
            yield from _opened(large, growth.grown(context, _DYNAMIC_ELEMENTS) or points, growth)
            return


def _bases(probed: Sequence[Experiment]) -> list[Experiment]:
    """The probes to try to grow: the plainest of a real size, and the plainest of all."""
    fed = [item for item in probed if fed_size(item.points)]
    real = [item for item in fed if REAL_SIZE in item.probe.split(",")]
    plainest_real = min(real, key=lambda item: item.probe.count(","), default=None)
    return [item for item in (plainest_real, plainest(fed)) if item]


def _opened(large: Experiment, points: Points, growth: GrowingCall) -> Iterator[Experiment]:
    """The points in a model that leaves open the axes that can grow, if there are any."""
    assert isinstance(points.subject, Node)
    if axes := growth.open_axes():
        dynamic = replace(points, subject=points.subject.as_dynamic(axes))
        yield Experiment(dynamic, probe_name(large, DYNAMIC), large.tolerance)
