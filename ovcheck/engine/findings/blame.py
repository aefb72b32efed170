"""Decides by experiment whether a finding is the fault of its provider or of ONNX Runtime itself.

See "Who is to blame" in docs/judging/sessions.md.
"""

import contextlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from msgspec import structs

from ovcheck.engine.counts import FindingKey
from ovcheck.engine.execute import has_function
from ovcheck.engine.findings.counterexample import make_counterexample, wrong_elements
from ovcheck.engine.findings.cpu_nodes import has_cpu_nodes, lies_in_cpu_nodes
from ovcheck.engine.findings.rewritten import BrokenGraph, Rewritten
from ovcheck.engine.findings.session_cause import SessionSwitches, wrong_outputs
from ovcheck.engine.judge_block import JudgedBlock
from ovcheck.engine.trial import Trial
from ovcheck.ir.graph import Graph
from ovcheck.numerics.distance import difference
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.errors import are_alike, error_words
from ovcheck.results.kinds import OPTIMIZER, SESSION_OPTION, FindingKind
from ovcheck.results.report import Finding
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.canary import can_pack
from ovcheck.runtimes.worker.adapter import Declined, Uptake

_BEFORE_PARTITIONING = "basic"  # the passes of higher levels run after a provider has taken its nodes
_SAME_VALUES = 1e-2  # relative error between two providers' wrong elements; float16 rounding stays below it


class _Blame(NamedTuple):
    """With no field set, the finding's cause and provider say all that is known."""

    on_cpu: bool = False  # ONNX Runtime itself is at fault
    only_exposed: bool = False  # the provider is, though the optimizer is the cause
    rewritten: Graph | None = None  # which shows that with the optimizer off


def with_blame(
    finding: Finding, call: Counterexample, trial: Trial, seen: JudgedBlock, calls: Calls
) -> tuple[Finding, Counterexample]:
    """The finding and its call, with who is at fault. `seen` is what those calls gave on the trial."""
    key = FindingKey(finding.probe, finding.output, finding.kind, finding.region)
    if not trial.target.runtime.falls_back or (key.output, key.kind) not in seen.mismatch_keys:
        return finding, call
    if key.kind is FindingKind.DISAGREE:
        return finding, call
    seen = replace(seen, execution=replace(seen.execution, calls=calls))
    experiments = _Experiments(finding, key, trial.with_calls(calls), seen, call)
    blame = experiments.blame()
    if not blame.on_cpu:
        finding = structs.replace(finding, only_exposed=blame.only_exposed)
        return finding, call._replace(rewritten=blame.rewritten)
    if experiments.cpu_fails_alike:
        on_cpu = make_counterexample(experiments.on_cpu, key, calls, call.timeout)
        call = on_cpu._replace(on_cpu=True, convention_code=call.convention_code)
    return structs.replace(finding, blamed=experiments.cpu.target.provider), call


@dataclass
class _Experiments:
    """The experiments on one failing call of a provider other than the CPU provider."""

    finding: Finding
    key: FindingKey
    trial: Trial  # with the calls that show the finding
    seen: JudgedBlock
    call: Counterexample

    @property
    def calls(self) -> Calls:
        return self.seen.execution.calls

    @cached_property
    def cpu(self) -> Trial:
        return Trial.on(self.trial.runner.cpu_runner(), self.calls, strict=self.trial.strict)

    @cached_property
    def on_cpu(self) -> JudgedBlock:
        """What the CPU provider gives for the same calls."""
        return self.cpu.check(self.seen.expected)

    def blame(self) -> _Blame:
        if not self.seen.execution.opened and self._loader_fails():
            return _Blame(on_cpu=True)
        if self.finding.cause == OPTIMIZER:
            return self._blame_for_rewriting()
        if self.finding.cause == SESSION_OPTION and self._option_harms_cpu_too():
            return _Blame(on_cpu=True)
        return _Blame(on_cpu=self._cpu_nodes_fail() or self._function_body_is_wrong())

    def _shows(self, outcome: JudgedBlock) -> bool:
        return (self.key.output, self.key.kind) in outcome.mismatch_keys

    def _is_wrong(self, outcome: JudgedBlock) -> bool:
        """Whether the call fails, or the finding's output is wrong. For a failed call, any output counts."""
        wrong = wrong_outputs(outcome, self.finding.severity)
        if not self.key.output:
            return bool(wrong)
        return not wrong.isdisjoint(("", self.key.output))

    @cached_property
    def cpu_fails_alike(self) -> bool:
        """Whether the CPU provider gives much the same error, shape or wrong values."""
        return fail_alike(self.seen, self.on_cpu, self.key)

    def _cpu_says_the_same(self) -> bool:
        """Whether both give an error in the very same words, which two projects' code would not."""
        if self.key.kind is not FindingKind.ERROR:
            return False
        return self._shows(self.on_cpu) and _words(self.seen) == _words(self.on_cpu)

    def _loader_fails(self) -> bool:
        """Whether the model fails to load on both, and before either provider has got to it."""
        if self.on_cpu.execution.opened or not self.cpu_fails_alike:
            return False
        if self._cpu_says_the_same():
            return True
        return not self.cpu.runner.loads(self.call.model.SerializeToString(), self.calls.settings)

    def _cpu_nodes_fail(self) -> bool:
        """Whether the fault is in nodes that the provider has left to the CPU provider."""
        execution = self.seen.execution
        if not has_cpu_nodes(execution) or not self._shows(self.on_cpu):
            return False
        if execution.left_all_to_cpu or self._cpu_says_the_same():
            return True
        return lies_in_cpu_nodes(self.trial, self.seen.expected.block, execution, self.finding.severity)

    def _option_harms_cpu_too(self) -> bool:
        if not self.cpu_fails_alike:
            return False
        needed = self.finding.session_options
        options = tuple(item for item in self.calls.settings.options if item[0] not in needed)
        switches = SessionSwitches(self.cpu, self.on_cpu, self.key)
        return switches.cured(self.calls.changed(options=options))

    def _function_body_is_wrong(self) -> bool:
        """Whether the provider got a function's body in place of a node, and that body is wrong."""
        nodes = self.seen.expected.block.subject.nodes
        functions = {node.proto.op_type for node in nodes if has_function(node)}
        if not functions or self._takes_it_as_it_is() or not self._shows(self.on_cpu):
            return False
        if not self._is_broken(self._loaded):
            return False
        mixed = Calls(self._loaded.settings, default=True)
        placement = self.trial.with_calls(mixed).run(self.seen.expected.block).placement
        return bool(placement) and not functions <= {op for _, op, _ in placement}

    def _takes_it_as_it_is(self) -> bool:
        """Whether the provider is known to take the model with no function expanded. This costs little."""
        runner = self.trial.runner
        with contextlib.suppress(Declined):
            return can_pack(runner) and runner.uptake(self.call.model.SerializeToString()) is Uptake.WHOLE
        return False

    @cached_property
    def _loaded(self) -> Rewritten:
        """The model with its functions expanded, and with no pass run on it."""
        return Rewritten(
            self.trial, self.seen, self.call.model, self.calls.settings._replace(optimizer="off")
        )

    def _is_broken(self, rewritten: Rewritten) -> bool:
        """Whether the graph breaks the spec, or the reference gets a wrong result from it."""
        try:
            outcome = rewritten.by_reference()
        except BrokenGraph:
            return True
        return outcome is not None and self._is_wrong(outcome)

    def _blame_for_rewriting(self) -> _Blame:
        """Who is at fault for a finding that is gone without the optimizer."""
        if self.seen.execution.left_all_to_cpu:
            return _Blame(on_cpu=True)
        early = self.calls.changed(optimizer=_BEFORE_PARTITIONING)
        if early.settings != self.calls.settings and not self._shows(self._check(early)):
            # The later passes rewrite the CPU provider's nodes, and those of a provider that compiles none.
            return _Blame(on_cpu=self.cpu_fails_alike or self._leaves_later_passes_to_cpu())
        rewritten = Rewritten(self.trial, self.seen, self.call.model, early.settings)
        with contextlib.suppress(BrokenGraph):
            if rewritten.block is None:
                return _Blame()
            on_cpu = rewritten.run(self.cpu.with_calls(self._unoptimized))
            if on_cpu.judged.all() and not self._is_wrong(on_cpu):
                return self._exposed(rewritten)
            if not self._is_broken(rewritten):
                return self._blame_for_sound_graph(rewritten)
        # The check must take the model as it was before the passes, or it says nothing about them.
        return _Blame(on_cpu=self.cpu_fails_alike or not self._is_broken(self._loaded))

    def _check(self, calls: Calls) -> JudgedBlock:
        return self.trial.with_calls(calls).check(self.seen.expected)

    def _leaves_later_passes_to_cpu(self) -> bool:
        """Whether the provider hands its nodes to another project, so that no later pass can touch them."""
        return self.trial.target.runtime.vendor is not self.cpu.target.runtime.vendor

    @property
    def _unoptimized(self) -> Calls:
        return self.calls.changed(optimizer="off")

    def _blame_for_sound_graph(self, rewritten: Rewritten) -> _Blame:
        """Who is at fault where the CPU provider does not get a graph right that is not broken."""
        assert rewritten.block is not None
        if self._shows(self.on_cpu):
            execution = rewritten.run(self.trial.with_calls(self._unoptimized)).execution
            if lies_in_cpu_nodes(self.trial, rewritten.block, execution, self.finding.severity):
                return _Blame(on_cpu=True)
        if rewritten.by_reference() is None:
            return _Blame(on_cpu=self.cpu_fails_alike)
        if self.cpu_fails_alike:  # the rewrite may round badly, or each provider may have a fault of its own
            return _Blame()
        return self._exposed(rewritten)

    def _exposed(self, rewritten: Rewritten) -> _Blame:
        """The blame for a rewritten graph that is right. It is kept if it shows the fault by itself."""
        assert rewritten.block is not None and isinstance(rewritten.block.subject, Graph)
        if self._shows(rewritten.run(self.trial.with_calls(self._unoptimized))):
            return _Blame(only_exposed=True, rewritten=rewritten.block.subject)
        # Saving a graph may mend what a pass has broken in memory.
        return _Blame(on_cpu=True) if self.cpu_fails_alike else _Blame(only_exposed=True)


def fail_alike(seen: JudgedBlock, other: JudgedBlock, key: FindingKey) -> bool:
    """Whether the other call has much the same error, shape or wrong values as the one that was seen."""
    output = key.output
    if (output, key.kind) not in other.mismatch_keys:
        return False
    if not output:
        return are_alike(_words(seen), _words(other))
    wrong = wrong_elements(seen, key)
    if wrong is None:
        return _layout(seen, output) == _layout(other, output)
    ours, theirs = (outcome.got[output][0, ...][wrong] for outcome in (seen, other))
    return difference(ours, theirs).error <= _SAME_VALUES


def _words(outcome: JudgedBlock) -> list[str]:
    failure = outcome.execution.failure
    return error_words(failure.message) if failure else []


def _layout(outcome: JudgedBlock, output: str) -> object:
    """The shape and dtype that a call gave to an output."""
    outputs = outcome.execution.outputs_at(0) or []
    tensor = outputs[outcome.expected.block.output_names.index(output)]
    return tensor.shape, tensor.dtype
