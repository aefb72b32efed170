"""Runs a batch of graphs on one target, each in one session."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ovcheck.engine.execute import Execution
from ovcheck.engine.packing import PackedModel, run_packed
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.symptom import execute, passes_screen, screening_calls
from ovcheck.ir.build import Padding
from ovcheck.results.remarks import Remark
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.canary import can_pack
from ovcheck.runtimes.client import ResultSlice, Runner
from ovcheck.runtimes.worker.adapter import Declined, Uptake

# Asking whether the optimizer rewrites a graph costs the CPU provider as much as running it.
_ASKED, _ASKED_OF_CPU = 2, 8  # one in so many
_PACK = 16  # more would fail together too often
_AS_IN_A_PACK = Padding(3)  # where no graph is too small to be taken


class Ran(NamedTuple):
    draft: Draft
    execution: Execution
    rewritten: bool | None  # None if the runtime was not asked


def run_graphs(runner: Runner, drafts: Sequence[Draft]) -> list[Ran]:
    """A provider that gets its nodes from the optimizer meets half of the rewritten graphs as they were."""
    target, runtime = runner.target, runner.target.runtime
    asked = drafts[:: _ASKED_OF_CPU if runtime.is_fallback else _ASKED] if runtime.in_onnxruntime else []
    rewritten = {draft: runner.rewrites(draft.serialized) for draft in asked}
    default, isolated = screening_calls(target), Calls(target.isolated_session)
    calls = {
        draft: isolated if runtime.falls_back and not rewritten.get(draft) else default for draft in drafts
    }
    done: dict[Draft, Execution] = {}
    whole = []
    for draft in drafts if can_pack(runner) else ():
        model = (
            draft.serialized if calls[draft].default else draft.block.model(_AS_IN_A_PACK).SerializeToString()
        )
        try:
            if runner.uptake(model, calls[draft].settings) is Uptake.WHOLE:
                whole.append(draft)
            else:
                calls[draft] = default
        except Declined as declined:
            done[draft] = Execution(declined=Remark(declined.refusal, ""))
    for pack in _packs(whole, calls):
        done |= _passes(runner, pack, calls[pack[0]])
    return [
        Ran(draft, done.get(draft) or execute(runner, draft, calls[draft]), rewritten.get(draft))
        for draft in drafts
    ]


def _packs(drafts: Sequence[Draft], calls: dict[Draft, Calls]) -> Iterator[list[Draft]]:
    """Open shapes and quantize pairs change how a whole model is compiled, so those keep to themselves."""
    alike = defaultdict(list)
    for draft in drafts:
        kind = bool(draft.dynamic), "DequantizeLinear" in draft.ops
        alike[calls[draft].default, tuple(draft.graph.opsets.items()), kind].append(draft)
    for same in alike.values():
        packs = -(-len(same) // _PACK)
        yield from (same[start::packs] for start in range(packs))


def _passes(runner: Runner, drafts: Sequence[Draft], calls: Calls) -> dict[Draft, Execution]:
    """A packed result can only stand for a pass."""
    pack = [PackedModel(draft.serialized, [draft.block]) for draft in drafts]
    run_packed(runner, pack, calls._replace(retry=False))
    results = {draft: item.results[0] for draft, item in zip(drafts, pack, strict=True) if item.results}
    return {
        draft: Execution([ResultSlice(np.zeros(1, int), stacks)], calls=calls)
        for draft, stacks in results.items()
        if stacks and passes_screen(draft, [stack[0, ...] for stack in stacks])
    }
