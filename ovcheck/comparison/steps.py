"""The steps of `ovcheck compare`, for two models or for one and a dtype."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ovcheck.comparison.by_runtime import ByRuntime
from ovcheck.comparison.converter import blocked_operators, converted
from ovcheck.comparison.flat_model import FlatModel
from ovcheck.comparison.inner_errors import OwnErrors
from ovcheck.comparison.keep_search import KeepSearch, Kept
from ovcheck.comparison.matching import Matching
from ovcheck.comparison.narrowing import Narrowing, has_work, narrowed_pass
from ovcheck.comparison.out_of_range import out_of_range
from ovcheck.comparison.output_error import OutputMeasure
from ovcheck.comparison.ports import inputs_for
from ovcheck.comparison.qoperator import with_float_forms
from ovcheck.comparison.results import Measurements
from ovcheck.comparison.second_model import BrokenModel, fill_second
from ovcheck.comparison.trace import ComparedTrace, Typed
from ovcheck.errors import InputError, MeasurementError
from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node
from ovcheck.numerics import DType, dtypes
from ovcheck.operators.validity import Invalid
from ovcheck.plan.branches import why_not_reached
from ovcheck.plan.model_inputs import ModelInputs
from ovcheck.reference.breaches import breaches
from ovcheck.reference.trace import StoppedAtNode
from ovcheck.results.remarks import Note, Remark


@dataclass
class Comparer:
    """Compares the original at `path`, on each set of inputs."""

    path: Path
    sets: Sequence[ModelInputs]
    tolerance: float
    progress: Callable[[float], None]  # told the share that is done
    found: Measurements = field(init=False)
    _mistyped: set[str] = field(default_factory=set)  # the operators whose types the original has wrong
    _breaches: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._original = FlatModel(self.sets[0].graph)
        self._own_errors = OwnErrors(self._original, share=1 / len(self.sets))
        self.found = Measurements(self._original)
        self._runtime = ByRuntime({name for inputs in self.sets for name in inputs.seeded})

    def with_model(self, other: Graph, path: Path) -> Measurements:
        """Compares the original with the model at `path`. Raises InputError or MeasurementError."""
        second = FlatModel(other)
        matching = None
        for number, inputs in enumerate(self.sets):
            tensors = inputs_for(other, inputs.tensors, path)
            with contextlib.ExitStack() as stack:
                measure = stack.enter_context(self._evaluated_original(inputs))
                trace = ComparedTrace(with_float_forms(measure.trace.graph, second.on(tensors)), tensors)
                stack.callback(trace.values.close)
                stack.enter_context(_stops_as_user_errors(path))
                if self._try_to_fill(trace, Typed(trace.graph)):
                    self.found.add_outputs(measure, trace.outputs, seeded=bool(inputs.seeded))
                    self.found.add_outlines(measure.trace, trace)
                    self._note_breaches(trace, other)
                    matching = Matching(measure.trace, trace)
                    self.found.add_nodes(self._own_errors.against(measure, matching, second))
            self.progress((number + 1) / len(self.sets))
        if matching and self.found.error > self.tolerance:
            self._note_round_trips(matching)
        self._note_untaken_branches()
        return self.found

    def _note_untaken_branches(self) -> None:
        graph = self._original.graph
        tried = [inputs.tensors for inputs in self.sets]
        for missed in self._original.untaken():
            self.found.notes.append(why_not_reached(graph, missed, tried))

    def _note_breaches(self, trace: ComparedTrace, loaded: Graph) -> None:
        """Adds to the one note on where the models break the spec."""
        found = [*breaches(trace, self._runtime.nodes), *loaded.breaches]
        if found and not self._breaches:
            self.found.notes.append(Remark(Note.BREAKS_SPEC, self._breaches))
        self._breaches += [breach for breach in dict.fromkeys(found) if breach not in self._breaches]

    def _note_round_trips(self, matching: Matching) -> None:
        if round_trips := matching.round_trips():
            self.found.notes.append(Remark(Note.ROUND_TRIPS, round_trips))

    def _try_to_fill(self, second: ComparedTrace, typed: Typed, *, only_outputs: bool = False) -> bool:
        """Fills the second model's trace, or notes a broken model and returns False. Raises StoppedAtNode."""
        typed.runtime = self._runtime
        try:
            fill_second(second, typed, self._mistyped, only_outputs=only_outputs)
        except BrokenModel as broken:
            self.found.broken = broken
            return False
        return True

    def as_dtype(self, dtype: DType) -> Measurements:
        """Compares the original with its float16 or bfloat16 form. Raises InputError or MeasurementError.

        The converter's own result is judged. A simulation explains it, and stands in for bfloat16.
        """
        has_converter = dtype == dtypes.FLOAT16
        narrowing = Narrowing(dtype, blocked_operators() if has_converter else (), self._original.read_inside)
        with contextlib.ExitStack() as stack:
            measures = [stack.enter_context(self._evaluated_original(inputs)) for inputs in self.sets]
            if not any(has_work(measure.trace) for measure in measures):
                raise InputError(
                    f"{self.path} has no float32 node to convert. Give the model as it was before."
                )
            if has_converter:
                self._add_converted(measures, narrowing)
            for number, (measure, inputs) in enumerate(zip(measures, self.sets, strict=True)):
                trace = measure.trace
                outputs, inherited = narrowed_pass(trace, narrowing)
                if not has_converter:
                    self.found.add_outputs(measure, outputs, seeded=bool(inputs.seeded))
                self.found.add_ranges(out_of_range(trace, narrowing))
                self.found.add_nodes(self._own_errors.narrowed(measure, narrowing, inherited))
                self.progress((number + 1) / len(measures) / 2)  # the other half is for the nodes to keep
            if self.found.outputs and not self.found.broken:
                self._add_kept(measures, narrowing)
        self._note_untaken_branches()
        return self.found

    def _add_kept(self, measures: Sequence[OutputMeasure], narrowing: Narrowing) -> None:
        """Finds the nodes to keep in float32, or notes that no set will do."""
        found = self.found
        if found.error <= self.tolerance:
            found.kept = Kept([], found.error)
            return
        search = KeepSearch(measures, narrowing, self.tolerance, self._original.graph)
        found.kept = search.run(list(found.ranges.values()), list(found.nodes.values()))
        if found.kept is None:
            found.notes.append(Remark(Note.NO_KEEP_SET))
        else:
            self._note_unnamed(found.kept.nodes)

    def _note_unnamed(self, nodes: Iterable[Node]) -> None:
        """Notes which of the nodes have no name in the user's file, because a converter goes by names."""
        given = self.sets[0].graph.given_names
        if unnamed := [node.proto.name for node in nodes if node.proto.name not in given]:
            self.found.notes.append(Remark(Note.UNNAMED_NODES, unnamed))

    def _add_converted(self, measures: Sequence[OutputMeasure], narrowing: Narrowing) -> None:
        """Measures the outputs of the real converter's model, or notes that it is broken."""
        original = self.sets[0].graph
        try:
            graph, typed = converted(original, self.path, narrowing)
        except BrokenModel as broken:
            self.found.broken = broken
            self._note_unnamed(node for node in original.nodes if node.proto.op_type in narrowing.blocked)
            return
        for measure, inputs in zip(measures, self.sets, strict=True):
            # The converter keeps the dtypes of tensor inputs, but not those of sequences.
            trace = ComparedTrace(graph, inputs_for(graph, inputs.tensors, self.path))
            with contextlib.closing(trace.values), _stops_as_user_errors(self.path):
                if self._try_to_fill(trace, typed, only_outputs=True):
                    self.found.add_outputs(measure, trace.outputs, seeded=bool(inputs.seeded))
                    self.found.add_outlines(measure.trace, trace)

    @contextlib.contextmanager
    def _evaluated_original(self, inputs: ModelInputs) -> Iterator[OutputMeasure]:
        """Evaluates the original on one set of inputs, and holds its tensors until the block ends."""
        trace = ComparedTrace(self._original.on(inputs.tensors), inputs.tensors)
        typed = Typed(trace.graph)
        typed.runtime = self._runtime
        with contextlib.closing(trace.values), contextlib.closing(self._runtime):
            with _stops_as_user_errors(self.path):
                trace.fill(typed)
            self._note_breaches(trace, self.sets[0].graph)
            self._mistyped.update(node.op for node in typed.mistakes)
            if inputs is self.sets[0] and inputs.seeded:
                self.found.notes.append(Remark(Note.SEEDED_INPUTS, inputs.seeded))
            yield OutputMeasure(trace, self.tolerance)


@contextlib.contextmanager
def _stops_as_user_errors(path: Path) -> Iterator[None]:
    """Turns a stop of the reference into an error that tells the user what to do."""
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
