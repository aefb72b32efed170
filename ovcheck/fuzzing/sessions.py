"""Runs a batch of graphs on one target, in each kind of session that gives the provider another graph."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ovcheck.engine.execute import Execution, Executor
from ovcheck.engine.packing import PackedModel, run_packed
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.symptom import execute, passes_screen, screening_calls
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.canary import can_pack
from ovcheck.runtimes.client import ResultSlice, Runner
from ovcheck.runtimes.worker.adapter import Declined, Uptake

_PACK = 16  # more would fail together too often


@dataclass
class Sessions:
    """Of one graph."""

    draft: Draft
    rewritten: bool
    executions: list[Execution] = field(default_factory=list)


def run_graphs(runner: Runner, drafts: Sequence[Draft]) -> list[Sessions]:
    """In a default session, and in an isolated one too if the provider got another graph, or a part."""
    target, runtime = runner.target, runner.target.runtime
    models = {draft: draft.graph.model.SerializeToString() for draft in drafts}
    results = [Sessions(draft, runtime.in_onnxruntime and runner.rewrites(models[draft])) for draft in drafts]
    default, isolated = screening_calls(target), Calls(target.isolated_session)
    whole = {draft: model for draft, model in models.items() if _is_taken_whole(runner, model, default)}
    packed = _passes_in_packs(runner, whole, default)
    for item in results:
        item.executions.append(packed.get(item.draft) or execute(runner, item.draft, default))
    if not runtime.falls_back:
        return results
    others = [item for item in results if item.rewritten or not _ran_all(item.executions[0])]
    if can_pack(runner):
        previews = {item.draft: Executor(runner).preview(item.draft.block) for item in others}
        whole = {draft: preview.model for draft, preview in previews.items() if preview.model}
        others, packed = (
            [item for item in others if item.draft in whole],
            _passes_in_packs(runner, whole, isolated),
        )
    for item in others:
        item.executions.append(packed.get(item.draft) or execute(runner, item.draft, isolated))
    return results


def _ran_all(execution: Execution) -> bool:
    return not execution.declined and all(taken for *_, taken in execution.placement)


def _is_taken_whole(runner: Runner, model: bytes, calls: Calls) -> bool:
    with contextlib.suppress(Declined):
        return can_pack(runner) and runner.uptake(model, calls.settings) is Uptake.WHOLE
    return False


def _passes_in_packs(runner: Runner, models: dict[Draft, bytes], calls: Calls) -> dict[Draft, Execution]:
    """A packed result can only stand for a pass."""
    passes = {}
    for drafts in _packs(list(models)):
        pack = [PackedModel(models[draft], [draft.block]) for draft in drafts]
        run_packed(runner, pack, calls)
        for draft, item in zip(drafts, pack, strict=True):
            stacks = item.results[0] if item.results else None
            if stacks and passes_screen(draft, [stack[0, ...] for stack in stacks]):
                passes[draft] = Execution([ResultSlice(np.zeros(1, int), stacks)], calls=calls)
    return passes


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
