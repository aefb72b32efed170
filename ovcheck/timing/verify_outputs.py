"""Runs each size once, untimed, and admits those whose outputs are right."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx
from msgspec.structs import replace

from ovcheck.engine.check_variant import VariantCheck
from ovcheck.engine.execute import Executor
from ovcheck.engine.expected import expected_blocks
from ovcheck.engine.mismatches import other_layout
from ovcheck.engine.settings import Settings
from ovcheck.ir.graph import subgraphs
from ovcheck.judge.truth import Tolerance, Truth, exactly, loosely, stack_truths
from ovcheck.judge.verdict import FIRST_FAULT, judge
from ovcheck.numerics import Array, containers, dtypes
from ovcheck.plan.variant import Experiment
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.kinds import FindingKind, Status
from ovcheck.results.remarks import Detail, Reason, Remark
from ovcheck.results.report import Table
from ovcheck.results.values import plain
from ovcheck.runtimes.client import Failure, Runner
from ovcheck.runtimes.target import Target
from ovcheck.text import grouped
from ovcheck.timing.client import MissingPackage, NoAnswer, TimedProcesses
from ovcheck.timing.plan import SizePlan, TimingPlan
from ovcheck.timing.series import Size, TimingSeries


def _name_inner_nodes(graph: onnx.GraphProto, owner: str = "") -> None:
    """Names each node in a body after its owner, as the profiler knows a node only by its name."""
    for position, node in enumerate(graph.node):
        if owner:
            node.name = f"{owner}/{node.name or f'{node.op_type}_{position}'}"
        bodies = list(subgraphs(node))
        for number, body in enumerate(bodies):
            _name_inner_nodes(body, f"{node.name}/{number}" if len(bodies) > 1 else node.name)


def _volume(*tensors: Array) -> int:
    return sum(tensor.nbytes for tensor in tensors)


@dataclass
class OutputVerification:
    plan: TimingPlan
    runners: Mapping[Target, Runner]
    settings: Settings
    processes: TimedProcesses
    tables: list[Table] = field(default_factory=list)
    counterexamples: dict[str, Counterexample] = field(default_factory=dict)

    def run(self, all_series: Sequence[TimingSeries]) -> None:
        """Gives each series the sizes at which its outputs are right, smallest first.

        Raises InputError for a Python function that cannot be called as the case says.
        """
        for step in self.plan.steps:
            results: dict[TimingSeries, list[Array]] = {}
            active = [series for series in all_series if series.active]
            for alike in grouped(active, lambda series: series.alternative):
                if alike[0].alternative.function:
                    outputs = {series: self._call_function(series, step) for series in alike}
                else:
                    outputs = {series: self._call_model(series, step) for series in alike}
                    self._judge([series for series in alike if series.active], step)
                results |= {series: got for series, got in outputs.items() if series.active}
            self._compare(results, step)

    def _call_model(self, series: TimingSeries, step: SizePlan) -> list[Array]:
        """Runs the model once, adds the size to the series if that works, and returns the outputs.

        It comes before the reference, which no timeout could stop on a size that is far too large.
        """
        block = step.experiments[series.alternative.name].points.first_block()
        executor = Executor(self.runners[series.target], self.plan.variant.session_options)
        execution = executor.execute(block)
        result = execution.slices[0].result if execution.slices else None
        if series.sizes and execution.declined:
            series.end_before(step.n, execution.declined)
        elif series.sizes and isinstance(result, Failure) and result.kind == FindingKind.TIMEOUT:
            series.died(result.kind, step.n, result.message)
        outputs = execution.outputs_at(0)
        if outputs is not None:
            model = block.model(execution.attempt.padding)
            _name_inner_nodes(model.graph)
            feeds = {name: tensor for name, tensor in block.tensors.items() if name not in block.constants}
            request = {
                "feeds": list(feeds),
                "mixed": execution.attempt.mixed,
                "settings": execution.calls.settings,
            }
            tensors = [*feeds.values(), np.frombuffer(model.SerializeToString(), np.uint8)]
            series.sizes.append(Size(step.n, request, tensors, _volume(*block.tensors.values(), *outputs)))
        return outputs or []

    def _judge(self, all_series: Sequence[TimingSeries], step: SizePlan) -> None:
        """Judges one alternative at this size as an ordinary case, and ends the series that do not pass."""
        if not all_series:
            return
        name = self.plan.variant.case
        alternative = all_series[0].alternative
        # A separate case name for each alternative keeps the ids of their findings apart.
        variant = dataclasses.replace(
            self.plan.variant,
            case=f"{name}/{alternative.name}" if alternative.name else name,
            experiments=lambda: [step.experiments[alternative.name]],
        )
        runners = [self.runners[series.target] for series in all_series]
        settings = dataclasses.replace(self.settings, default_session=False)
        result = VariantCheck(variant, runners, settings).run()
        self.counterexamples |= result.counterexamples
        if result.table and any(run.findings for run in result.runs.values()):
            self.tables.append(replace(result.table, case=name))
        for series in all_series:
            run = replace(result.runs[series.target], case=name, accuracy=None)
            if run.findings or not series.sizes:
                series.withdraw(run, step.n)
            elif series.sizes[-1].n != step.n or (series.run.judged and not run.judged):
                series.end_before(step.n, run.reason or Remark(Reason.NOT_RUN))
            elif series.run.status != Status.UNJUDGED:
                series.run = run

    def _call_function(self, series: TimingSeries, step: SizePlan) -> list[Array]:
        """Calls the function once, adds the size to the series if that works, and returns the outputs."""
        request = {"feeds": list(step.inputs), "n": step.n}
        tensors = list(step.inputs.values())
        try:
            _, outputs = self.processes.ask(series, {"task": "result", **request}, tensors)
        except MissingPackage as missing:
            reason = Remark(Reason.MISSING_PACKAGE, str(missing))
            series.withdraw(replace(series.run, status=Status.SKIPPED, reason=reason))
            return []
        except NoAnswer as failure:
            series.died(failure.kind, step.n, str(failure))
            return []
        series.sizes.append(Size(step.n, request, tensors, _volume(*tensors, *outputs)))
        return outputs

    def _compare(self, results: Mapping[TimingSeries, list[Array]], step: SizePlan) -> None:
        """Compares each alternative's outputs with the standard's, on the same target where possible.

        The standard is the first ONNX alternative, which has a reference, or else the first function.
        """
        ranked = sorted(results, key=lambda series: series.alternative.function is not None)
        standards = [series for series in ranked if series.alternative is ranked[0].alternative]
        confirmed = set()
        for series in ranked[len(standards) :]:
            standard = next((item for item in standards if item.target is series.target), standards[0])
            experiment = step.experiments.get(standard.alternative.name)
            if differs := difference(results[series], results[standard], self.plan.tolerance, experiment):
                message = Remark(
                    Detail.ALTERNATIVE_DIFFERS,
                    name=series.alternative.name,
                    other=standard.alternative.name,
                    op=self.plan.variant.op,
                    how=differs,
                )
                series.fail(FindingKind.DISAGREE, step.n, message)
            else:
                confirmed |= {series, standard}
        for series in ranked:
            if series.alternative.function and series.active:
                self._settle_function(series, step, confirmed=series in confirmed)

    def _settle_function(self, series: TimingSeries, step: SizePlan, *, confirmed: bool) -> None:
        """Passes a function at this size if another alternative agrees, and else ends its series.

        A function has no reference, so such agreement is its only check.
        """
        why = Remark(Reason.UNCONFIRMED)
        if confirmed:
            series.run = replace(series.run, status=Status.OK, reason=None)
        elif len(series.sizes) > 1:
            series.end_before(step.n, why)
        else:
            series.withdraw(replace(series.run, status=Status.UNJUDGED, reason=why))


def _wrong_mask(got: Array, truth: Truth) -> Array:
    return np.asarray(judge(got.reshape(-1), truth.map(np.ravel)) >= FIRST_FAULT)


def _in_one_dtype(got: Array, standard: Array) -> tuple[Array, Array]:
    """Both in one dtype, as Python is loose with them. For floats that is the narrower one."""
    floats = [tensor.dtype for tensor in (got, standard) if dtypes.is_float(tensor.dtype)]
    dtype = min(floats, key=lambda item: item.itemsize) if floats else np.result_type(got, standard)
    return got.astype(dtype, copy=False), standard.astype(dtype, copy=False)


def _truth(experiment: Experiment | None, position: int) -> Truth | None:
    """The reference's truth of the output at this position, if it has one."""
    if experiment is None:
        return None
    name = experiment.points.first_block().output_names[position]
    return next(expected_blocks(experiment, experiment.points.first_block())).truths.get(name)


def difference(
    got: Sequence[Array],
    standard: Sequence[Array],
    tolerance: Tolerance | None,
    experiment: Experiment | None,
) -> Remark | None:
    """The first difference from the standard outputs, or None if they agree.

    `experiment` made the standard, and what its reference accepts also agrees.
    """
    if len(got) != len(standard):
        return Remark(Detail.OTHER_COUNT, len(got), len(standard))
    for position, pair in enumerate(zip(got, standard, strict=True)):
        if len(set(map(containers.outline_of, pair))) > 1:
            return other_layout(pair[0][None], stack_truths([exactly(pair[1])]))
        ours, theirs = _in_one_dtype(*map(containers.elements, pair))
        output = position + 1 if len(got) > 1 else 0  # in a remark, 0 stands for the only output
        if ours.shape != theirs.shape and not ours.size == theirs.size == 1:
            return Remark(Detail.OTHER_SHAPE, number=output, got=ours.shape, other=theirs.shape)
        wrong = _wrong_mask(ours, tolerance.apply(exactly(theirs)) if tolerance else loosely(exactly(theirs)))
        truth = _truth(experiment, position) if wrong.any() else None
        if truth and truth.dtype == ours.dtype and truth.value.size == ours.size:
            wrong &= _wrong_mask(ours, truth)
        if wrong.any():
            first = int(np.argmax(wrong))
            index = [int(part) for part in np.unravel_index(first, ours.shape)]
            here, there = (plain(tensor.reshape(-1)[first]) for tensor in (ours, theirs))
            return Remark(Detail.OTHER_VALUE, number=output, index=index, here=here, there=there)
    return None
