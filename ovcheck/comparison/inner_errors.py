"""Traces the own error of a Loop or Scan to the nodes of its body, in chosen turns."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ovcheck.comparison.flat_model import FlatModel
from ovcheck.comparison.matching import Matching
from ovcheck.comparison.narrowed_nodes import own_results
from ovcheck.comparison.narrowing import Narrowing, narrowed_pass
from ovcheck.comparison.output_error import OutputMeasure
from ovcheck.comparison.own_error import NEGLIGIBLE, OwnError, own_errors
from ovcheck.comparison.regions import Regions
from ovcheck.comparison.trace import ComparedTrace, Plain
from ovcheck.ir.graph import bodies
from ovcheck.ir.node import Node
from ovcheck.ir.scopes import nested_nodes
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.ulp import round_to
from ovcheck.plan.turns import Turn, turns_as_model, turns_of
from ovcheck.reference.trace import StoppedAtNode
from ovcheck.text import grouped

# The error of one turn, had in every turn, must reach this share of the loop's to explain it. Below that,
# the harm lies in another turn or in how the loop magnifies errors, and the loop itself is named.
_EXPLAINING_SHARE = 0.1
_TOTAL_LOSS = 1.0  # a relative error of 100%


@dataclass
class OwnErrors:
    """Measures the own errors of an original's nodes, at every depth."""

    original: FlatModel
    share: float  # one set's part of the work of following errors to the outputs

    def narrowed(
        self, measure: OutputMeasure, narrowing: Narrowing, inherited: dict[str, float]
    ) -> list[OwnError]:
        """The errors of a conversion to 16 bits. `inherited` has each tensor's error in a whole run."""

        def in_turn(node: Node, turn: Turn, inner: OutputMeasure) -> list[OwnError]:
            return self.narrowed(inner, narrowing, narrowed_pass(inner.trace, narrowing)[1])

        errors = own_errors(measure, own_results(measure.trace, narrowing), inherited, self.share)
        return self._with_inner_nodes(measure, errors, in_turn)

    def against(self, measure: OutputMeasure, matching: Matching, other: FlatModel) -> list[OwnError]:
        """The errors of the matching's other model. Raises StoppedAtNode."""

        def in_turn(node: Node, turn: Turn, inner: OutputMeasure) -> list[OwnError]:
            twin = _twin_turn(matching, node, turn)
            if twin is None:
                return []
            with _traced(other, matching.other, twin) as trace:
                return self.against(inner, Matching(inner.trace, trace), other)

        errors = own_errors(measure, Regions(matching).results(), matching.inherited_errors(), self.share)
        return self._with_inner_nodes(measure, errors, in_turn)

    def _with_inner_nodes(
        self,
        measure: OutputMeasure,
        errors: Sequence[OwnError],
        in_turn: Callable[[Node, Turn, OutputMeasure], list[OwnError]],
    ) -> list[OwnError]:
        """The errors, with those of a body's nodes in place of each loop's that they explain."""
        result = []
        for of_node in grouped(errors, lambda found: found.node):
            worst = max(of_node, key=lambda found: found.rank)
            if not bodies(worst.node) or worst.error <= NEGLIGIBLE:
                result += of_node
                continue
            turns = turns_of(measure.trace, worst.node)
            inner = []
            for turn in turns.chosen:
                with contextlib.suppress(StoppedAtNode), _traced(self.original, measure.trace, turn) as trace:
                    inner += in_turn(worst.node, turn, OutputMeasure(trace, measure.tolerance))
            result += _in_place_of(worst, inner, turns.count) or [_at_source(found) for found in of_node]
        return result


@contextlib.contextmanager
def _traced(model: FlatModel, outer: ComparedTrace, turn: Turn) -> Iterator[ComparedTrace]:
    """Holds the tensors of one turn until the block ends. Raises StoppedAtNode."""
    graph, inputs = turns_as_model(outer, [turn])
    trace = ComparedTrace(model.on(inputs, graph), inputs)
    with contextlib.closing(trace.values):
        trace.fill(Plain())
        yield trace


def _in_place_of(loop: OwnError, inner: Sequence[OwnError], turns: int) -> list[OwnError]:
    """The inner errors with their effects on the model's outputs, or none if they do not explain the loop's.

    The node that harms a turn most gets the loop's effect, and the others get less in proportion.
    """
    most = min(max((found.effect or 0.0 for found in inner), default=0.0), _TOTAL_LOSS)
    if math.isinf(loop.error):  # small errors do not add up to that
        turns = 1
    if most * turns < _EXPLAINING_SHARE * min(loop.error, _TOTAL_LOSS):
        return []
    errors = []
    for found in inner:
        effect = None
        if found.effect is not None and loop.effect is not None:
            effect = loop.effect
            if found.effect < most:
                effect = min(loop.effect, _TOTAL_LOSS) * found.effect / most
        errors.append(replace(found, effect=effect))
    return errors


def _at_source(found: OwnError) -> OwnError:
    """A loop's error as that of the inner node at whose result its cause arises, if there is one."""
    for body in bodies(found.node).values():
        for node, _ in nested_nodes(body):
            if found.source and found.source in node.outputs:
                return replace(found, node=node, tensor=found.source, source="")
    return found


def _twin_turn(matching: Matching, node: Node, turn: Turn) -> Turn | None:
    """The same turn of the other model's loop, with the original's values where it has them."""
    for twin in matching.other.graph.nodes:
        if twin.op == node.op and any(
            matching.counterparts.get(name) in node.outputs for name in twin.outputs
        ):
            for other in turns_of(matching.other, twin, [turn.number]).chosen:
                if (other.number, other.body.attribute) == (turn.number, turn.body.attribute):
                    return other._replace(operands=_original_operands(matching, turn, other))
    return None


def _original_operands(matching: Matching, turn: Turn, other: Turn) -> Mapping[str, Array]:
    """The operands of the other model's turn, each replaced by the original's in its own dtype."""
    arguments = dict(zip(other.graph.inputs, turn.graph.inputs, strict=False))
    operands = dict(other.operands)
    for name, tensor in other.operands.items():
        counterpart = arguments.get(name) or matching.counterparts.get(matching.root(name), "")
        original = turn.operands.get(counterpart)
        if original is None or name in matching.other.constants or original.shape != tensor.shape:
            continue
        if dtypes.is_float(tensor.dtype) and dtypes.is_float(original.dtype):
            operands[name] = round_to(original, tensor.dtype)
    return operands
