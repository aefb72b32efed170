"""Runs a batch of graphs on one target, each in one session."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ovcheck.engine.execute import Execution
from ovcheck.engine.packing import PackedModel, run_packed
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.symptom import PASSED, execute, is_far_off, outcome_of, passes_screen, screening_calls
from ovcheck.ir.build import Padding
from ovcheck.results.remarks import Remark
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.canary import can_pack
from ovcheck.runtimes.client import ResultSlice, Runner
from ovcheck.runtimes.worker.adapter import Declined, Uptake

_ASKED = 8  # one graph in so many, as asking whether the optimizer rewrites it costs a session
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
    passes = {draft: run for pack in _packs(whole) for draft, run in _passes(runner, pack, calls, strict)}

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


def _passes(
    runner: Runner, drafts: Sequence[Draft], calls: Calls, strict: bool
) -> Iterator[tuple[Draft, Execution]]:
    """A packed result can only stand for a pass."""
    pack = [PackedModel(draft.serialized, [draft.block]) for draft in drafts]
    run_packed(runner, pack, calls._replace(retry=False))
    for draft, item in zip(drafts, pack, strict=True):
        if stacks := item.results[0] if item.results else None:
            run = Execution([ResultSlice(np.zeros(1, int), stacks)], calls=calls)
            outputs = run.outputs_at(0)
            if passes_screen(draft, outputs) or (
                not is_far_off(draft, outputs) and outcome_of(runner, draft, run, strict=strict) == PASSED
            ):
                yield draft, run
