"""A node's own error, which it has even on the original's values, and what that does to the outputs."""

import contextlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ovcheck.comparison.difference import Loss, difference
from ovcheck.comparison.output_error import OutputMeasure
from ovcheck.comparison.trace import ComparedTrace
from ovcheck.ir.node import Node
from ovcheck.numerics import Array
from ovcheck.numerics.threads import ordered_map
from ovcheck.numerics.ulp import round_to
from ovcheck.reference.tensor_store import TensorStore
from ovcheck.reference.trace import StoppedAtNode
from ovcheck.results.comparison import OTHER_RESULT, UNDERFLOW

NEGLIGIBLE = 1e-5  # float32 itself rounds by about so much over a few nodes
_MOST_GAIN = 100  # a conversion that loses less than the node by this factor is not its cause
_UNLIKE = 0.5
# Following one node costs about half a pass through the model.
_FOLLOWED_ELEMENTS, _FEWEST_FOLLOWED, _MOST_FOLLOWED = 2**29, 4, 32


class OwnResult(NamedTuple):
    """What the other model makes of the original's values, at one of the original's tensors."""

    node: Node  # of the original
    tensor: str
    value: Array
    losses: Sequence[Loss]  # of its inputs, its weights and its result
    cause: str = OTHER_RESULT  # where none of them explains its error
    other_nodes: Sequence[str] = ()
    shared: Mapping[
        str, Array
    ] = {}  # inputs that are converted for this node alone, and that others read too


@dataclass
class OwnError:
    node: Node  # of the original
    tensor: str
    inherited: float
    error: float
    cause: str = ""
    source: str = ""
    other_nodes: Sequence[str] = field(default_factory=list)
    effect: float | None = None
    to_zero: bool = False  # as in a Loss, for its result

    @property
    def rank(self) -> tuple[bool, float]:
        """Higher is worse."""
        return self.effect is not None, self.error if self.effect is None else self.effect


def model_elements(trace: ComparedTrace) -> int:
    """In the weights and results. The time of a pass is roughly in proportion."""
    return sum(math.prod(shape) for _, shape in trace.values.layouts.values()) + 2**14 * len(
        trace.graph.nodes
    )


def own_errors(
    measure: OutputMeasure, results: Iterable[OwnResult], inherited: dict[str, float], share: float
) -> list[OwnError]:
    """In the graph's order. `share` is this trace's part of the work of following errors to the outputs."""
    trace = measure.trace
    errors: list[OwnError] = []
    changes: dict[str, list[str]] = {}  # by a node's tensor, those that its conversion changes
    sizes: dict[str, float] = {}  # the largest error among them
    with contextlib.closing(TensorStore()) as values:
        for result in results:
            errors.append(own := _own_error(trace, result, inherited.get(result.tensor, math.inf)))
            if own.error > NEGLIGIBLE:
                changed = {**result.shared, own.tensor: result.value}
                for name, tensor in changed.items():
                    values.put(f"{name} at {own.tensor}", round_to(tensor, trace.values.layouts[name][0]))
                changes[own.tensor] = list(changed)
                sizes[own.tensor] = math.hypot(
                    own.error, *(item.error for item in result.losses if item.tensor in result.shared)
                )

        def effect(own: OwnError) -> float:
            return _effect(measure, {name: values[f"{name} at {own.tensor}"] for name in changes[own.tensor]})

        errors.sort(key=lambda own: trace.wiring.position[own.node])
        affordable = int(share * _FOLLOWED_ELEMENTS / model_elements(trace))
        largest = sorted((own for own in errors if own.tensor in sizes), key=lambda own: -sizes[own.tensor])
        del largest[min(max(affordable, _FEWEST_FOLLOWED), _MOST_FOLLOWED) :]
        for own, found in zip(largest, ordered_map(effect, largest), strict=True):
            own.effect = found
            if own.to_zero and found == math.inf > own.error:  # as when a divisor's guard is lost
                own.cause, own.source = UNDERFLOW, ""
    return errors


def _own_error(trace: ComparedTrace, result: OwnResult, inherited: float) -> OwnError:
    name = result.tensor
    error = difference(trace.values[name], result.value).error
    own = OwnError(result.node, name, inherited, error, other_nodes=result.other_nodes)
    if error > NEGLIGIBLE:
        own.cause, own.source = _cause(result, error)
        own.to_zero = any(item.to_zero and item.tensor == name for item in result.losses)
    return own


def _cause(result: OwnResult, error: float) -> tuple[str, str]:
    """Also the input or weight in which it arises."""

    def weight(item: Loss) -> tuple[bool, float]:
        """A lost constant may count for little, so the result's own loss goes first if it is enough."""
        return item.tensor == result.tensor and 2 * item.error >= error, item.error

    worst = max(result.losses, key=weight, default=None)
    if worst and worst.error * _MOST_GAIN >= min(error, 1):
        return worst.cause, worst.tensor * (worst.tensor != result.tensor)
    # One and the same operator can make much of a small loss. Other nodes that do so have another meaning.
    return OTHER_RESULT if result.other_nodes and error > _UNLIKE else result.cause, ""


def _effect(measure: OutputMeasure, changed: Mapping[str, Array]) -> float:
    try:
        outputs = measure.trace.outputs_after(changed)
    except StoppedAtNode:
        return math.inf
    return measure.worst_error(outputs, learn=False)
