"""A node's own error, which it has even on the original's values, and what that does to the outputs."""

import contextlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ovcheck.comparison.difference import Loss
from ovcheck.comparison.output_error import OutputMeasure
from ovcheck.comparison.trace import ComparedTrace
from ovcheck.ir.node import Node
from ovcheck.numerics import Array
from ovcheck.numerics.distance import difference
from ovcheck.numerics.threads import ordered_map
from ovcheck.numerics.ulp import round_to
from ovcheck.reference.tensor_store import TensorStore
from ovcheck.reference.trace import StoppedAtNode
from ovcheck.results.comparison import OTHER_RESULT, UNDERFLOW

NEGLIGIBLE = 1e-5  # float32 itself rounds by about so much over a few nodes

# These three choose the cause that a report names, and are judgement calls. No verdict rests on them.
# A loss explains an error that is up to this many times larger. With a higher limit, ordinary rounding would
# be blamed for a changed operator. With a lower limit, a loss that cancellation magnifies would be missed.
_MOST_GAIN = 100
# The loss of the result itself is the cause if it has this share of the error. An operand may have lost more
# and yet count for little. A tiny constant that is added is an example.
_RESULT_SHARE = 0.5
# Nodes that replace the original's node compute a different function if their error is above this. With a
# lower limit, a fused node that is only quantized coarsely would be reported as a different function.
_DIFFERENT_FUNCTION_ERROR = 0.5
_TOTAL_LOSS = 1  # a relative error of 100%: nothing of the tensor is left

# Following one error to the outputs costs about half a pass through the model. So the number that are
# followed is this, divided by the elements of a pass: it trades time against a culprit with no effect shown.
_FOLLOWED_ELEMENTS = 2**29
_FEWEST_FOLLOWED = 4  # even in the largest model, because the largest error need not have the largest effect
MOST_FOLLOWED = 32  # a report lists no more nodes
_ELEMENTS_PER_NODE = 2**14  # stands for the time that any node takes, however small its tensors are


class OwnResult(NamedTuple):
    """What the other model makes of the original's values, at one of the original's tensors."""

    node: Node  # of the original
    tensor: str
    value: Array
    losses: Sequence[Loss]  # of its inputs, its weights and its result
    cause: str = OTHER_RESULT  # the cause to report if no loss explains the error
    other_nodes: Sequence[str] = ()  # the other model's nodes that replace `node`, if it was replaced
    # Inputs that are converted for this node alone, and that others read too.
    shared: Mapping[str, Array] = {}


@dataclass
class OwnError:
    """The own error at one tensor of the original. A report shows it as a NodeError."""

    node: Node  # of the original
    tensor: str
    inherited: float  # the tensor's error in a whole run of the other model
    error: float
    cause: str = ""
    source: str = ""  # the input or weight in which that cause arises, if not in the result
    other_nodes: Sequence[str] = field(default_factory=list)
    effect: float | None = None  # if it was followed to the outputs
    to_zero: bool = False  # some value of the result underflows to zero

    @property
    def rank(self) -> tuple[bool, float]:
        """A sort key: higher is worse. Errors with a known effect rank by the effect, above all the rest."""
        if self.effect is None:
            return False, self.error
        return True, self.effect


def model_elements(trace: ComparedTrace) -> int:
    """The work of a pass through the model, counted in the elements of its weights and results."""
    return trace.elements(trace.values.layouts) + _ELEMENTS_PER_NODE * len(trace.graph.nodes)


def own_errors(
    measure: OutputMeasure, results: Iterable[OwnResult], inherited: dict[str, float], share: float
) -> list[OwnError]:
    """The own error of each result, in the graph's order. The largest get their effects.

    `share` is this trace's part of the work of following errors to the outputs.
    """
    trace = measure.trace
    errors = []
    with contextlib.closing(_Changes(trace)) as changes:
        for result in results:
            found = _own_error(trace, result, inherited.get(result.tensor, math.inf))
            errors.append(found)
            if found.error > NEGLIGIBLE:
                changes.add(result, found.error)
        errors.sort(key=lambda found: trace.wiring.position[found.node])
        followed = changes.largest(errors)[: _affordable_count(trace, share)]
        effects = ordered_map(lambda found: _effect(measure, changes.at(found.tensor)), followed)
        for found, effect in zip(followed, effects, strict=True):
            found.effect = effect
            if found.to_zero and math.isinf(effect) and math.isfinite(found.error):
                # A small error that ruins the outputs, as when a divisor's guard is lost.
                found.cause = UNDERFLOW
                found.source = ""
    return errors


class _Changes:
    """The values that each own error puts in the original's place, in bounded memory."""

    def __init__(self, trace: ComparedTrace) -> None:
        self._trace = trace
        self._values = TensorStore()
        # Both are by the tensor that has the own error.
        self._names: dict[str, list[str]] = {}  # of the tensors that change
        self._sizes: dict[str, float] = {}  # the errors of those together

    def add(self, result: OwnResult, error: float) -> None:
        changed = {**result.shared, result.tensor: result.value}
        for name, tensor in changed.items():
            self._values.put(f"{name} at {result.tensor}", round_to(tensor, self._trace.dtype(name)))
        self._names[result.tensor] = list(changed)
        shared_errors = [lost.error for lost in result.losses if lost.tensor in result.shared]
        self._sizes[result.tensor] = math.hypot(error, *shared_errors)

    def at(self, tensor: str) -> dict[str, Array]:
        return {name: self._values[f"{name} at {tensor}"] for name in self._names[tensor]}

    def largest(self, errors: Iterable[OwnError]) -> list[OwnError]:
        """Those of the errors that were added, with the largest change first."""
        added = [found for found in errors if found.tensor in self._sizes]
        return sorted(added, key=lambda found: -self._sizes[found.tensor])

    def close(self) -> None:
        self._values.close()


def _affordable_count(trace: ComparedTrace, share: float) -> int:
    """How many errors to follow to the outputs."""
    count = int(share * _FOLLOWED_ELEMENTS / model_elements(trace))
    return min(max(count, _FEWEST_FOLLOWED), MOST_FOLLOWED)


def _own_error(trace: ComparedTrace, result: OwnResult, inherited: float) -> OwnError:
    error = difference(trace.values[result.tensor], result.value).error
    found = OwnError(result.node, result.tensor, inherited, error, other_nodes=result.other_nodes)
    if error > NEGLIGIBLE:
        found.cause, found.source = _cause_and_source(result, error)
        found.to_zero = any(lost.to_zero and lost.tensor == result.tensor for lost in result.losses)
    return found


class _Origin(NamedTuple):
    """Why a node has an own error, and where."""

    cause: str
    source: str = ""  # the input or weight in which the cause arises, if not in the result


def _cause_and_source(result: OwnResult, error: float) -> _Origin:
    """Names the loss that explains a result's error. If no loss is large enough, gives a general cause."""

    def suspicion(lost: Loss) -> tuple[bool, float]:
        is_large_loss_of_result = lost.tensor == result.tensor and lost.error >= _RESULT_SHARE * error
        return is_large_loss_of_result, lost.error

    worst = max(result.losses, key=suspicion, default=None)
    # An error may be infinite. A loss that can explain the loss of the whole tensor explains that too.
    error_to_explain = min(error, _TOTAL_LOSS)
    if worst and worst.error * _MOST_GAIN >= error_to_explain:
        source = "" if worst.tensor == result.tensor else worst.tensor
        return _Origin(worst.cause, source)
    # An unchanged node may magnify a small loss into a large error. Where other nodes replace the
    # original's node, a large error more likely means that they compute a different function.
    was_replaced = bool(result.other_nodes)
    if was_replaced and error > _DIFFERENT_FUNCTION_ERROR:
        return _Origin(OTHER_RESULT)
    return _Origin(result.cause)


def _effect(measure: OutputMeasure, changed: Mapping[str, Array]) -> float:
    """The error of the worst output when the original carries on from the changed tensors."""
    try:
        outputs = measure.trace.outputs_after(changed)
    except StoppedAtNode:
        return math.inf
    return measure.worst_error(outputs, learn=False)
