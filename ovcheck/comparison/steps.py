"""The steps of `ovcheck compare`, for two models or for one and a dtype."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ovcheck.comparison import narrowing
from ovcheck.comparison.converter import blocked_operators, converted
from ovcheck.comparison.difference import difference
from ovcheck.comparison.keep_search import KeepSearch
from ovcheck.comparison.matching import Matching
from ovcheck.comparison.output_error import OutputMeasure
from ovcheck.comparison.own_error import own_errors
from ovcheck.comparison.ports import inputs_for
from ovcheck.comparison.qoperator import with_float_forms
from ovcheck.comparison.regions import Regions
from ovcheck.comparison.results import Measurements
from ovcheck.comparison.second_model import Broken, fill_second
from ovcheck.comparison.trace import ComparedTrace, Typed
from ovcheck.errors import InputError, MeasurementError
from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node
from ovcheck.numerics import DType, dtypes
from ovcheck.operators.validity import Invalid
from ovcheck.plan.model_inputs import ModelInputs
from ovcheck.reference.trace import StoppedAtNode
from ovcheck.results.remarks import Note, Remark


@dataclass
class Comparer:
    path: Path
    sets: Sequence[ModelInputs]
    tolerance: float
    progress: Callable[[float], None]  # told the share that is done
    found: Measurements = field(default_factory=Measurements)
    _mistyped: set[str] = field(default_factory=set)  # the operators whose types the original has wrong

    def with_model(self, other: Graph, path: Path) -> Measurements:
        """Raises InputError or MeasurementError."""
        other = with_float_forms(self.sets[0].graph, other)
        round_trips = []
        for number, inputs in enumerate(self.sets):
            trace = ComparedTrace(other, inputs_for(other, inputs.tensors, path))
            with self._original(inputs) as measure, contextlib.closing(trace.values), _explaining(path):
                if self._runs(trace, Typed(other)):
                    self.found.add_outputs(measure, trace.outputs, seeded=bool(inputs.seeded))
                    matching = Matching(measure.trace, trace)
                    self._add_nodes(measure, matching)
                    round_trips = matching.round_trips()
            self.progress((number + 1) / len(self.sets))
        if round_trips and self.found.error > self.tolerance:
            self.found.notes.append(Remark(Note.ROUND_TRIPS, round_trips))
        return self.found

    def _runs(self, second: ComparedTrace, typed: Typed, *, only_outputs: bool = False) -> bool:
        """Raises StoppedAtNode."""
        try:
            fill_second(second, typed, self._mistyped, only_outputs=only_outputs)
        except Broken as broken:
            self.found.broken = broken
            return False
        return True

    def _add_nodes(self, measure: OutputMeasure, matching: Matching) -> None:
        original, other = matching.original, matching.other
        inherited = {
            counterpart: difference(original.values[counterpart], other.values[forms[-1]]).error
            for root, counterpart in matching.counterparts.items()
            if root not in other.constants and (forms := matching.comparable(root))
        }
        self.found.add_nodes(own_errors(measure, Regions(matching).results(), inherited, 1 / len(self.sets)))

    def as_dtype(self, dtype: DType) -> Measurements:
        """The converter's own result is judged. A simulation explains it, and stands in for bfloat16."""
        found = self.found
        narrow = narrowing.Narrowing(dtype, blocked_operators() if dtype == dtypes.FLOAT16 else ())
        with contextlib.ExitStack() as stack:
            measures = [stack.enter_context(self._original(inputs)) for inputs in self.sets]
            if not narrowing.has_work(measures[0].trace):
                raise InputError(
                    f"{self.path} has no float32 node to convert. Give the model as it was before."
                )
            if dtype == dtypes.FLOAT16:
                self._add_converted(measures, narrow)
            for number, (measure, inputs) in enumerate(zip(measures, self.sets, strict=True)):
                trace = measure.trace
                outputs, inherited = narrowing.narrowed_pass(trace, narrow)
                if dtype != dtypes.FLOAT16:
                    found.add_outputs(measure, outputs, seeded=bool(inputs.seeded))
                found.add_ranges(narrowing.out_of_range(trace, narrow))
                own = narrowing.own_results(trace, narrow)
                found.add_nodes(own_errors(measure, own, inherited, 1 / len(measures)))
                self.progress((number + 1) / len(measures) / 2)
            if found.broken or not found.outputs:
                return found
            if found.error <= self.tolerance:
                found.kept = [], found.error
            else:
                search = KeepSearch(measures, narrow, self.tolerance)
                found.kept = search.run(list(found.ranges.values()), list(found.nodes.values()))
        if found.kept is None:
            found.notes.append(Remark(Note.NO_KEEP_SET))
        else:
            self._note_unnamed(found.kept[0])
        return found

    def _note_unnamed(self, nodes: Iterable[Node]) -> None:
        given = self.sets[0].graph.given_names
        if unnamed := [node.proto.name for node in nodes if node.proto.name not in given]:
            self.found.notes.append(Remark(Note.UNNAMED_NODES, unnamed))

    def _add_converted(self, measures: Sequence[OutputMeasure], narrow: narrowing.Narrowing) -> None:
        original = self.sets[0].graph
        try:
            graph, typed = converted(original, self.path, narrow)
        except Broken as broken:
            self.found.broken = broken
            self._note_unnamed(node for node in original.nodes if node.proto.op_type in narrow.blocked)
            return
        for measure, inputs in zip(measures, self.sets, strict=True):
            trace = ComparedTrace(graph, inputs.tensors)
            with contextlib.closing(trace.values), _explaining(self.path):
                if self._runs(trace, typed, only_outputs=True):
                    self.found.add_outputs(measure, trace.outputs, seeded=bool(inputs.seeded))

    @contextlib.contextmanager
    def _original(self, inputs: ModelInputs) -> Iterator[OutputMeasure]:
        trace, typed = ComparedTrace(inputs.graph, inputs.tensors), Typed(inputs.graph)
        with contextlib.closing(trace.values):
            with _explaining(self.path):
                trace.fill(typed)
            self._mistyped.update(node.op for node in typed.mistakes)
            if inputs is self.sets[0] and inputs.seeded:
                self.found.notes.append(Remark(Note.SEEDED_INPUTS, inputs.seeded))
            yield OutputMeasure(trace, self.tolerance)


@contextlib.contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except StoppedAtNode as stop:
        where = f"in the node '{stop.node.proto.name}', {stop.reason}"
        if isinstance(stop.reason, Invalid):
            raise InputError(f"{path} cannot run on these inputs: {where}. Check the inputs.") from stop
        raise MeasurementError(
            f"{path} cannot be evaluated: {where}. "
            "Compare the parts around it, cut out with onnx.utils.extract_model."
        ) from stop
