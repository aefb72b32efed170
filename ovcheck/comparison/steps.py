"""The steps of `ovcheck compare`, for two models or for one and a dtype."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ovcheck.comparison import narrowing
from ovcheck.comparison.difference import difference, has_numbers
from ovcheck.comparison.keep_search import KeepSearch
from ovcheck.comparison.matching import Matching
from ovcheck.comparison.own_error import own_errors
from ovcheck.comparison.ports import check_results, inputs_for
from ovcheck.comparison.qoperator import with_float_forms
from ovcheck.comparison.regions import Regions
from ovcheck.comparison.results import Measurements
from ovcheck.comparison.trace import Stopped, Trace
from ovcheck.errors import InputError, MeasurementError
from ovcheck.ir.graph import Graph
from ovcheck.localize.inputs import ModelInputs
from ovcheck.numerics import DType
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
        other = with_float_forms(self.sets[0].graph, other)
        for number, inputs in enumerate(self.sets):
            with (
                self._original(inputs) as original,
                _traced(Trace(other, inputs_for(other, inputs.tensors, path)), path) as trace,
            ):
                check_results(original, trace, (self.path, path))
                matching = Matching(original, trace)
                self._both(matching, path)
                round_trips = matching.round_trips()
            self.progress((number + 1) / len(self.sets))
        if round_trips and self.found.error > self.tolerance:
            self.found.notes.append(Remark(Note.ROUND_TRIPS, round_trips))
        return self.found

    def _both(self, matching: Matching, path: Path) -> None:
        original, other = matching.original, matching.other
        self.found.add_outputs(original, other.outputs)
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
            if not narrowing.has_work(traces[0]):
                raise InputError(
                    f"{self.path} has no float32 node to convert. Give the model as it was before."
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
            if not any(map(has_numbers, trace.outputs.values())):
                raise MeasurementError(
                    f"{self.path} itself gives no finite number on these inputs, so nothing can be compared."
                )
            if inputs is self.sets[0] and inputs.seeded:
                self.found.notes.append(Remark(Note.SEEDED_INPUTS, inputs.seeded))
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
