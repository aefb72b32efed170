"""The steps of `ovcheck compare`, for two models or for one and a dtype."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ovcheck.comparison import narrowing
from ovcheck.comparison.difference import difference
from ovcheck.comparison.keep_search import KeepSearch
from ovcheck.comparison.matching import Matching
from ovcheck.comparison.own_error import own_errors
from ovcheck.comparison.ports import inputs_for, other_shape
from ovcheck.comparison.regions import Regions
from ovcheck.comparison.results import Measurements
from ovcheck.comparison.rewrites import with_float_forms, without_round_trips
from ovcheck.comparison.trace import Stopped, Trace
from ovcheck.errors import InputError, MeasurementError
from ovcheck.ir.graph import Graph
from ovcheck.judge.truth import largest_finite
from ovcheck.localize.inputs import ModelInputs
from ovcheck.numerics import DType, dtypes
from ovcheck.operators.validity import Invalid
from ovcheck.results.remarks import Note, Remark


@dataclass
class Comparer:
    path: Path
    sets: Sequence[ModelInputs]
    tolerance: float
    progress: Callable[[float], None]  # told the share that is done
    found: Measurements = field(default_factory=Measurements)

    def with_model(self, other: Graph, path: Path) -> Measurements:
        """Raises InputError or MeasurementError."""
        other, skipped = without_round_trips(self.sets[0].graph, other)
        other = with_float_forms(self.sets[0].graph, other)
        overflowing: dict[str, None] = {}
        for number, inputs in enumerate(self.sets):
            with (
                self._original(inputs) as original,
                _traced(Trace(other, inputs_for(other, inputs.tensors)), path) as trace,
            ):
                self._both(original, trace, path)
                top = dtypes.float_info(dtypes.FLOAT16).max
                overflowing |= dict.fromkeys(
                    n for n in skipped if trace.is_float(n) and largest_finite(trace.values[n]) > top
                )
            self.progress((number + 1) / len(self.sets))
        if skipped:
            self.found.notes.append(Remark(Note.ROUND_TRIPS, skipped, list(overflowing)))
        return self.found

    def _both(self, original: Trace, other: Trace, path: Path) -> None:
        for name in original.outputs:
            shapes = [
                list(trace.values.layouts[name][1]) if name in trace.outputs else "no tensor"
                for trace in (original, other)
            ]
            if shapes[0] != shapes[1]:
                raise other_shape(name, (shapes[0], shapes[1]), (self.path, path))
        self.found.add_outputs(original, {name: other.values[name] for name in original.outputs})
        matching = Matching(original, other)
        inherited = {
            counterpart: difference(original.values[counterpart], other.values[forms[-1]]).error
            for root, counterpart in matching.counterparts.items()
            if root not in other.constants and (forms := matching.comparable(root))
        }
        with _explaining(path):
            self.found.add_nodes(
                own_errors(original, Regions(matching).results(), inherited, 1 / len(self.sets))
            )

    def as_dtype(self, dtype: DType) -> Measurements:
        """Raises InputError or MeasurementError."""
        found, narrow = self.found, narrowing.Narrowing(dtype)
        with contextlib.ExitStack() as stack:
            traces = [stack.enter_context(self._original(inputs)) for inputs in self.sets]
            if not any(layout[0] == dtypes.FLOAT32 for layout in traces[0].values.layouts.values()):
                raise InputError(
                    f"{self.path} has no float32 tensor to convert. Give the model as it was before."
                )
            for number, trace in enumerate(traces):
                outputs, inherited = narrowing.narrowed_pass(trace, narrow)
                found.add_outputs(trace, outputs)
                found.add_ranges(narrowing.out_of_range(trace, narrow))
                found.add_nodes(
                    own_errors(trace, narrowing.own_results(trace, narrow), inherited, 1 / len(traces))
                )
                self.progress((number + 1) / len(traces) / 2)
            if found.error <= self.tolerance:
                found.kept = [], found.error
            else:
                search = KeepSearch(traces, narrow, self.tolerance)
                found.kept = search.run(list(found.ranges.values()), list(found.nodes.values()))
        names = [node.proto.name for node in found.kept[0]] if found.kept else []
        if found.kept is None:
            found.notes.append(Remark(Note.NO_KEEP_SET))
        elif unnamed := [name for name in names if name not in traces[0].graph.given_names]:
            found.notes.append(Remark(Note.UNNAMED_NODES, unnamed))
        return found

    @contextlib.contextmanager
    def _original(self, inputs: ModelInputs) -> Iterator[Trace]:
        with _traced(Trace(inputs.graph, inputs.tensors), self.path) as trace:
            if not any(np.isfinite(trace.values[name].astype(np.float64)).any() for name in trace.outputs):
                raise MeasurementError(
                    f"{self.path} itself gives no finite number on these inputs, so nothing can be compared."
                )
            if inputs is self.sets[0]:
                others = [name for name in trace.graph.outputs if name not in trace.outputs]
                self.found.notes += [Remark(Note.OUTPUTS_NOT_COMPARED, others)] * bool(others)
                self.found.notes += [Remark(Note.SEEDED_INPUTS, inputs.seeded)] * bool(inputs.seeded)
            yield trace


@contextlib.contextmanager
def _traced(trace: Trace, path: Path) -> Iterator[Trace]:
    with contextlib.closing(trace.values):
        with _explaining(path):
            trace.fill()
        yield trace


@contextlib.contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except Stopped as stop:
        where = f"in the node '{stop.node.proto.name}', {stop.reason}"
        if isinstance(stop.reason, Invalid):
            raise InputError(f"{path} cannot run on these inputs: {where}. Check the inputs.") from stop
        raise MeasurementError(
            f"{path} cannot be evaluated: {where}. "
            "Compare the parts around it, cut out with onnx.utils.extract_model."
        ) from stop
