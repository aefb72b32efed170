"""Runs a batch of graphs on one target, each in one session."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ovcheck.engine.execute import Execution
from ovcheck.engine.screen import PackedModel, screen_models
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.symptom import PASSED, execute, is_far_off, outcome_of, passes_screen, screening_calls
from ovcheck.ir.build import Padding
from ovcheck.numerics import Array
from ovcheck.results.remarks import Remark
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.canary import can_pack
from ovcheck.runtimes.client import Request, Runner
from ovcheck.runtimes.worker.adapter import Declined, Uptake

_ASKED = 16  # one graph in so many, as asking whether the optimizer rewrites it costs a session
_PACK = 16  # more would fail together too often
_AS_IN_A_PACK = Padding(3)  # where no graph is too small to be taken


class Ran(NamedTuple):
    draft: Draft
    execution: Execution
    passed: bool  # it is known to be right already
    rewritten: bool | None  # None if the runtime was not asked


def run_graphs(runner: Runner, drafts: Sequence[Draft], *, optimized: bool, strict: bool) -> list[Ran]:
    """Unless `optimized`, a provider that gets its nodes from the optimizer meets the graphs as they are."""
    target, default = runner.target, screening_calls(runner.target)
    asked = drafts[::_ASKED] if target.runtime.in_onnxruntime else []
    rewritten = {draft: runner.rewrites(draft.serialized) for draft in asked}
    calls = default if optimized or not target.runtime.falls_back else Calls(target.isolated_session)
    uptakes = {draft: _uptake(runner, draft, calls) for draft in drafts if can_pack(runner)}
    whole = [draft for draft, uptake in uptakes.items() if uptake is Uptake.WHOLE]
    together = (
        _in_turn(runner, drafts, calls) if target.runtime.is_fallback else _packed(runner, whole, calls)
    )
    runs = {draft: Execution.of(stacks, calls=calls) for draft, stacks in together if stacks}
    # Such a result can only stand for a pass.
    passes = {draft: run for draft, run in runs.items() if _is_right(runner, draft, run, strict)}

    def alone(draft: Draft) -> Execution:
        if isinstance(uptake := uptakes.get(draft, Uptake.WHOLE), Remark):
            return Execution(declined=uptake)
        # One mixed session costs less than the attempts to isolate a graph that is only taken in part.
        return execute(runner, draft, calls if uptake is Uptake.WHOLE else default)

    executions = {draft: passes.get(draft) or alone(draft) for draft in drafts}
    return [Ran(draft, run, draft in passes, rewritten.get(draft)) for draft, run in executions.items()]


def _uptake(runner: Runner, draft: Draft, calls: Calls) -> Uptake | Remark:
    model = draft.serialized if calls.default else draft.block.model(_AS_IN_A_PACK).SerializeToString()
    try:
        return runner.uptake(model, calls.settings)
    except Declined as declined:
        return Remark(declined.refusal, "")


def _packs(drafts: Sequence[Draft]) -> Iterator[list[Draft]]:
    """Open shapes and quantize pairs change how a whole model is compiled, so those keep to themselves."""
    alike = defaultdict(list)
    for draft in drafts:
        alike[tuple(draft.graph.opsets.items()), bool(draft.dynamic), "DequantizeLinear" in draft.ops].append(
            draft
        )
    for same in alike.values():
        packs = -(-len(same) // _PACK)
        yield from (same[start::packs] for start in range(packs))


def _packed(runner: Runner, drafts: Sequence[Draft], calls: Calls) -> Iterator[tuple[Draft, list[Array]]]:
    for same in _packs(drafts):
        pack = [PackedModel(draft.serialized, [draft.block]) for draft in same]
        results = screen_models(runner, pack, calls._replace(fresh=True, retry=False))
        for draft, model in zip(same, pack, strict=True):
            if model in results:
                yield draft, results[model][0] or []


def _in_turn(runner: Runner, drafts: Sequence[Draft], calls: Calls) -> Iterator[tuple[Draft, list[Array]]]:
    """Where a session costs less than asking for it."""
    requests = [Request(draft.serialized, draft.block.stacks, 1) for draft in drafts]
    for draft, outputs in zip(drafts, runner.run_each(requests, calls.settings), strict=True):
        yield draft, [item[None] for item in outputs]


def _is_right(runner: Runner, draft: Draft, run: Execution, strict: bool) -> bool:
    outputs = run.outputs_at(0)
    if passes_screen(draft, outputs):
        return True
    # On the CPU provider, running it again alone costs less than judging it twice.
    judged_here = not runner.target.runtime.is_fallback and not is_far_off(draft, outputs)
    return judged_here and outcome_of(runner, draft, run, strict=strict) == PASSED
