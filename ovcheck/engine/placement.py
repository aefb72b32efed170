"""The ways to get a provider to take a model, and what it means when it takes none."""

from dataclasses import replace
from typing import NamedTuple

from ovcheck.engine.model_files import run_request
from ovcheck.ir.build import NO_PADDING, Padding
from ovcheck.ir.graph import Graph, Subject
from ovcheck.plan.points import Block
from ovcheck.results.kinds import FindingKind
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import DeclinedWithError, Failure, Request, Runner
from ovcheck.runtimes.target import Target
from ovcheck.runtimes.worker.adapter import Declined, Refusal
from ovcheck.runtimes.worker.refusal_words import says_unsupported

_PADDINGS = (NO_PADDING, Padding(1), Padding(3), Padding(1, 1))  # the least change to the model first
_MOST_PADDED_NODES = 3  # padding only changes the mind of a provider about a small graph
_LOAD_FAILURES = (Refusal.CANNOT_LOAD, Refusal.NO_KERNEL, Refusal.IR_VERSION)
_NO_COMPUTATION = ("Identity", "Constant")

# For each node of a session: its name, its operator, and whether the provider took it.
Placement = list[tuple[str, str, bool]]


class PlacementAttempt(NamedTuple):
    """One way to offer a model to a provider."""

    padding: Padding = NO_PADDING
    mixed: bool = False  # the CPU provider may run the nodes that it leaves
    as_written: bool = False  # the user's model, and not one that is rebuilt around its nodes


def takes_a_node(placement: Placement) -> bool:
    """Whether the provider took a node that computes something."""
    return any(taken for _, op, taken in placement if op not in _NO_COMPUTATION)


def placement_attempts(
    block: Block, target: Target, calls: Calls, last_padding: Padding
) -> list[PlacementAttempt]:
    """The attempts to make, in order. The padding that last worked is the likeliest to work again."""
    subject = block.subject
    runtime = target.runtime
    if calls.default or runtime.is_fallback:
        overrides_weights = isinstance(subject, Graph) and not block.stacks.keys() <= set(subject.inputs)
        as_written = runtime.in_onnxruntime or not overrides_weights
        return [PlacementAttempt(mixed=runtime.falls_back, as_written=as_written)]
    paddings = [NO_PADDING]
    if runtime.needs_padding and len(subject.nodes) <= _MOST_PADDED_NODES:
        paddings = [last_padding, *(padding for padding in _PADDINGS if padding != last_padding)]
    attempts = [PlacementAttempt(padding) for padding in paddings]
    if runtime.falls_back and isinstance(subject, Graph):
        attempts.append(PlacementAttempt(mixed=True))
    return attempts


def load_failure(runner: Runner, subject: Subject, request: Request, declined: Declined) -> Failure | None:
    """The refusal as a failure, or None if the runtime had the right to decline.

    A runtime may lack a kernel for a node under test. It may not refuse a valid model otherwise.
    """
    runtime = runner.target.runtime
    if declined.refusal not in _LOAD_FAILURES or runtime.may_refuse:
        return None
    message = str(declined)
    failure = (
        declined.failure if isinstance(declined, DeclinedWithError) else Failure(FindingKind.ERROR, message)
    )
    is_graph = isinstance(subject, Graph)
    must_load = isinstance(subject, Graph) and subject.must_load
    if must_load or _loads_only_without_optimizer(runner, request):
        return failure._replace(any_input=True)
    if declined.refusal is not Refusal.CANNOT_LOAD:
        return None
    # It is ONNX Runtime's loader that refuses, so a lone node counts only against the CPU provider.
    if is_graph or (runtime.is_fallback and not says_unsupported(message)):
        return failure
    return None


def _loads_only_without_optimizer(runner: Runner, refused: Request) -> bool:
    if refused.calls.settings.optimizer == "off":
        return False
    calls = refused.calls.changed(optimizer="off")._replace(earlier=None, repeats=0)
    try:
        return run_request(runner, replace(refused, count=0, calls=calls)).opened
    except Declined:
        return False
