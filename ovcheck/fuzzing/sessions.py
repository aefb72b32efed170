"""Runs a batch of graphs on one target, each in one session."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ovcheck.engine.execute import Execution
from ovcheck.engine.screen import PackedModel, screen_models
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.quick_look import is_far_off, is_plainly_right
from ovcheck.fuzzing.symptom import PASSED, execute, one_thread_calls, outcome_of
from ovcheck.ir.build import Padding
from ovcheck.numerics import Array
from ovcheck.results.remarks import Remark
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.canary import can_pack
from ovcheck.runtimes.client import Request, Runner
from ovcheck.runtimes.worker.adapter import Declined, Uptake
from ovcheck.text import grouped

_ASK_EVERY = 16  # one graph in this many is checked for a rewrite by the optimizer, which costs a session
_PACK_SIZE = 16  # more would fail together too often
_AS_IN_A_PACK = Padding(3)  # in a pack, no graph is too small for a provider to take


class Ran(NamedTuple):
    """One graph's run."""

    draft: Draft
    execution: Execution
    passed: bool  # it is known to be right already
    rewritten: bool | None  # by the optimizer; None if the runtime was not asked
    passes: Mapping[str, bool]  # of the CPU provider's optimizer, and whether each fired


def run_graphs(runner: Runner, drafts: Sequence[Draft], *, optimized: bool, strict: bool) -> list[Ran]:
    """Runs the graphs together where that is quicker, and then alone each that has not passed.

    Unless `optimized`, a provider that gets its nodes from the optimizer meets the graphs as they are.
    """
    target = runner.target
    rewritten = {}
    if target.runtime.in_onnxruntime:
        rewritten = {draft: runner.rewrites(draft.serialized) for draft in drafts[::_ASK_EVERY]}
    calls = one_thread_calls(target)
    if target.runtime.falls_back and not optimized:
        calls = Calls(target.isolated_session)
    uptakes = {draft: _uptake(runner, draft, calls) for draft in drafts if can_pack(runner)}
    passes: dict[Draft, Mapping[str, bool]] = {}
    plain = list(filter(_has_plain_call, drafts))
    if target.runtime.is_fallback:
        together = _run_in_one_request(runner, plain, calls, passes)
    else:
        taken = [draft for draft in plain if uptakes.get(draft) is Uptake.WHOLE]
        together = _run_packed(runner, list(filter(_can_share_session, taken)), calls)
    runs = {draft: Execution.of(stacks, calls=calls) for draft, stacks in together if stacks}
    # A result from a shared session or request counts only if it passes.
    right = {draft: run for draft, run in runs.items() if _is_right(runner, draft, run, strict)}
    results = []
    for draft in drafts:
        execution = right.get(draft) or _run_alone(runner, draft, calls, uptakes.get(draft, Uptake.WHOLE))
        results.append(Ran(draft, execution, draft in right, rewritten.get(draft), passes.get(draft, {})))
    return results


def _run_alone(runner: Runner, draft: Draft, calls: Calls, uptake: Uptake | Remark) -> Execution:
    """Runs one graph in a session of its own, unless the provider has declined it already."""
    if isinstance(uptake, Remark):
        return Execution(declined=uptake)
    # One mixed session costs less than the attempts to isolate a graph that is only taken in part. And only
    # a default session gets a graph's functions.
    if uptake is not Uptake.WHOLE or draft.form.has_functions:
        calls = one_thread_calls(runner.target)
    if draft.is_large:
        calls = calls.changed(threads=runner.target.default_session.threads)
    return execute(runner, draft, calls)


def _has_plain_call(draft: Draft) -> bool:
    """Whether it gets one call, on one thread."""
    return not (draft.is_large or draft.form.second_call)


def _can_share_session(draft: Draft) -> bool:
    return _has_plain_call(draft) and not (draft.has_bodies or draft.form.has_functions)


def _uptake(runner: Runner, draft: Draft, calls: Calls) -> Uptake | Remark:
    """How much of the graph the provider would take, or why it declines it."""
    model = draft.serialized if calls.default else draft.block.model(_AS_IN_A_PACK).SerializeToString()
    try:
        return runner.uptake(model, calls.settings)
    except Declined as declined:
        return Remark(declined.refusal, "")


def _packs(drafts: Sequence[Draft]) -> Iterator[list[Draft]]:
    """Deals the graphs that can share a session into packs of about equal size."""
    for alike in grouped(drafts, _pack_key):
        count = math.ceil(len(alike) / _PACK_SIZE)
        for start in range(count):
            yield alike[start::count]


def _pack_key(draft: Draft) -> Hashable:
    """What a pack's graphs share. Open shapes and quantize pairs change how a whole model is compiled."""
    return tuple(draft.graph.opsets.items()), bool(draft.dynamic), draft.is_quantized


def _run_packed(runner: Runner, drafts: Sequence[Draft], calls: Calls) -> Iterator[tuple[Draft, list[Array]]]:
    """Runs the graphs in packed sessions, and yields the stacked outputs of those that ran."""
    for same in _packs(drafts):
        pack = [PackedModel(draft.serialized, [draft.block]) for draft in same]
        results = screen_models(runner, pack, calls._replace(fresh=True, retry=False))
        for draft, model in zip(same, pack, strict=True):
            if model in results:
                yield draft, results[model][0] or []


def _run_in_one_request(
    runner: Runner, drafts: Sequence[Draft], calls: Calls, passes: dict[Draft, Mapping[str, bool]]
) -> Iterator[tuple[Draft, list[Array]]]:
    """Runs each graph in a session of its own, all in one request, and yields their stacked outputs.

    On the CPU provider, a request costs more than a session. `passes` gets those of each graph.
    """
    requests = [Request(draft.serialized, draft.block.stacks, 1) for draft in drafts]
    for draft, call in zip(drafts, runner.run_each(requests, calls.settings), strict=True):
        passes[draft] = call.passes
        yield draft, [item[None] for item in call.outputs]


def _is_right(runner: Runner, draft: Draft, run: Execution, strict: bool) -> bool:
    """Whether a run among others is known to be right, so that the graph need not run alone."""
    outputs = run.outputs_at(0)
    if is_plainly_right(draft, outputs):
        return True
    # On the CPU provider, running it again alone costs less than judging it twice.
    if runner.target.runtime.is_fallback or is_far_off(draft, outputs):
        return False
    return outcome_of(runner, draft, run, strict=strict) == PASSED
