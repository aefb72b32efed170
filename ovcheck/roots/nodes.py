"""Finds the nodes in which a failing call's fault lies."""

from functools import partial

from ovcheck.fuzzing import shrink
from ovcheck.fuzzing.candidates import Candidates
from ovcheck.fuzzing.candidates.fewer_nodes import earlier_outputs, without_nodes
from ovcheck.fuzzing.candidates.plainer_nodes import plainer_operators
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.symptom import WRONG, Symptom
from ovcheck.operators.registry import operator
from ovcheck.results.kinds import NO_RESULT, FindingKind, Severity
from ovcheck.roots.drafts import are_close, function_body, is_lone, same_results
from ovcheck.roots.other_operators import each_node_alone, namesake, stand_ins
from ovcheck.roots.smallest import SmallestCall

SLIGHTLY_OFF = Symptom(FindingKind.VALUE, Severity.ACCURACY)
# Fuzzing tries it in place of any node. Optimizers rewrite it so often that it would bring in other bugs.
_NO_STAND_IN = ("Transpose",)


def drop_nodes(call: SmallestCall, *, shrunk: bool) -> None:
    """Drops the nodes that the fault does not need. With `shrunk`, fuzzing has dropped all that it could."""
    before = call.draft
    _start_from_a_wrong_tensor(call)
    if len(call.draft.nodes) > 1 and (call.draft is not before or not shrunk):
        call.shrink(*shrink.FEWER_NODES.passes)


def replace_nodes(call: SmallestCall) -> None:
    """Puts plain nodes in place of those whose operator does not matter, and looks inside a function."""
    before = call.draft
    call.shrink(stand_ins, partial(_plainer_operators, call))
    if call.draft is not before:
        call.shrink(*shrink.FEWER_NODES.passes)
    if is_lone(call.draft):
        _look_into_function(call)


def take_a_synonym(call: SmallestCall) -> None:
    """Takes the operator that a lone node only spells in another way, if that is wrong alike."""
    for other in shrink.valid([*namesake(call.draft), partial(function_body, call.draft)]):
        if is_lone(other) and same_results(call.draft, other) and call.offer(other):
            return


def _plainer_operators(call: SmallestCall, draft: Draft) -> Candidates:
    """Yields a graph with plainer operators. Their wrong values cannot be compared, so they get only Neg."""
    excluded = set(_NO_STAND_IN)
    if call.symptom and call.symptom.kind is FindingKind.VALUE:
        excluded.update(*(operator(op).fuzzing.plainer for op in draft.ops))
    if len(draft.nodes) > 1:
        yield from plainer_operators((), excluded, draft)


def _start_from_a_wrong_tensor(call: SmallestCall) -> None:
    """Takes the first part of the graph that is wrong, if the symptom may only follow from that."""
    if call.symptom is None or (call.symptom.kind not in NO_RESULT and call.symptom != WRONG):
        return
    for part in shrink.valid(earlier_outputs(call.draft)):
        symptom = call.result(part).symptom
        if call.symptom == WRONG:
            is_the_start = symptom == SLIGHTLY_OFF and _explains_the_outputs(call, part)
        else:
            is_the_start = symptom in (WRONG, Symptom(FindingKind.SHAPE))
        if is_the_start:
            call.take(part)
            return


def _explains_the_outputs(call: SmallestCall, part: Draft) -> bool:
    """Whether the reference gives the provider's outputs, once it goes on from what that made of the part."""
    given = dict(zip(part.outputs, call.result(part).outputs or (), strict=False))

    def the_rest() -> Draft:
        return without_nodes(call.draft, part.nodes[-1:]).changed(tensors=given)

    outputs = call.result(call.draft).outputs or []
    rest = shrink.if_valid(the_rest)
    if rest is None:
        return False
    results = [rest.values[name] for name in rest.outputs]
    return len(results) == len(outputs) and all(map(are_close, results, outputs))


def _look_into_function(call: SmallestCall) -> None:
    """Takes a node of the function body that fails alone, if the whole body is wrong as the node is."""
    body = shrink.if_valid(partial(function_body, call.draft))
    if body is None or not call.is_wrong_alike(body):
        return
    for node in shrink.valid(each_node_alone(body)):
        if call.result(node).symptom == call.symptom:
            call.take(node)
            return
