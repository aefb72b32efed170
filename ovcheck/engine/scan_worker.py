"""A process that checks groups of a long scan, with runners of its own.

Nearly half of a scan is Python, which threads cannot run side by side. Like a bulk worker, this only
speeds up the ordinary case: a group that fails in here is checked again in the main process.
"""

import copyreg
import gc
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ovcheck import reference
from ovcheck.engine.bulk.pool import WorkerPool
from ovcheck.engine.bulk.shard import keep_freed_memory
from ovcheck.engine.bulk.worker import pickled, unpickled
from ovcheck.engine.check_group import check_group
from ovcheck.engine.check_variant import VariantResult
from ovcheck.engine.settings import Settings
from ovcheck.numerics import Array
from ovcheck.operators.signature import Signature
from ovcheck.plan.variant import Variant
from ovcheck.results.counterexample import Counterexample
from ovcheck.runtimes.client import Runner
from ovcheck.runtimes.process import Process, ProcessDied
from ovcheck.runtimes.target import Target
from ovcheck.runtimes.worker.loop import Replies
from ovcheck.runtimes.worker.wire import Header

_ALLOCATIONS_PER_COLLECTION = 50_000

copyreg.pickle(Signature, lambda item: (Signature, (item.op, item.opset)))  # without its cached schema


def check_in_worker(
    process: Process,
    variants: Sequence[Variant],
    targets: Sequence[Target],
    settings: Settings,
    timeout: float,
) -> list[VariantResult] | None:
    """None if the process has failed. It needs no timeout, as its runners have theirs."""
    try:
        answers = unpickled(process.ask({}, pickled((variants, targets, settings, timeout)), math.inf)[1])
    except ProcessDied:
        return None
    return [
        VariantResult(
            dict(zip(targets, runs, strict=False)),
            counterexamples={id_: with_drifts(*parts) for id_, parts in calls.items()},
            error=error,
        )
        for runs, calls, error in answers
    ]


def without_drifts(call: Counterexample) -> tuple[Counterexample, list[str]]:
    """A drift holds functions, which cannot be pickled. Also names the outputs that had one."""
    truths = {name: replace(truth, drift=None) for name, truth in call.truths.items()}
    return call._replace(truths=truths), [name for name, truth in call.truths.items() if truth.drift]


def with_drifts(call: Counterexample, outputs: list[str]) -> Counterexample:
    stacks = {name: tensor[None] for name, tensor in call.inputs.items()}
    computed = reference.truths(call.subject, stacks) if outputs else {}
    return call._replace(truths={**call.truths, **{name: computed[name].take(0) for name in outputs}})


class Server:
    def __init__(self, replies: Replies) -> None:
        self._replies = replies
        self._runners: list[Runner] = []
        keep_freed_memory()
        np.seterr(all="ignore")
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)

    def __call__(self, request: Header, tensors: list[Array]) -> None:
        variants, targets, settings, timeout = unpickled(tensors)
        self._runners = self._runners or [Runner(target, timeout) for target in targets]
        answers = [
            (
                list(result.runs.values()),
                {id_: without_drifts(call) for id_, call in result.counterexamples.items()},
                result.error,
            )
            for result in check_group(variants, self._runners, settings, WorkerPool(1))
        ]
        self._replies.send({}, pickled(answers))
