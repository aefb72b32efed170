"""Moves the blame among the whole model, an If, Loop or Scan, and the nodes inside. Nodes go by name."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from ovcheck.localize.target_findings import FaultyNodes, TargetFindings
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.results.remarks import Note, Reason, Remark


def _names(faulty: FaultyNodes) -> list[str]:
    return [node.proto.name for node in faulty.nodes]


def faults_of(found: TargetFindings, name: str) -> list[FaultyNodes]:
    """The faults that are laid on the node of that name, alone or with the makers of its sequences."""
    return [
        faulty
        for faulty in found.faulty_nodes
        if _names(faulty) == [name] or (not faulty.together and _names(faulty)[-1:] == [name])
    ]


def drop_nodes(found: TargetFindings, names: Collection[str]) -> None:
    """Takes those nodes out of each fault, and drops a fault that has no other."""
    for faulty in list(found.faulty_nodes):
        others = [node for node in faulty.nodes if node.proto.name not in names]
        if faulty.nodes and not others:
            found.faulty_nodes.remove(faulty)
        faulty.nodes = others


def blame_inside(found: TargetFindings, holder: str, inside: Sequence[FaultyNodes], *, strict: bool) -> None:
    """Adds the faults of one turn. Those that spoil it take the place of the node around them."""
    around = faults_of(found, holder)
    for faulty in inside:
        alike = [item for item in around if item.has_wrong_result == faulty.has_wrong_result]
        earlier = [item for item in found.faulty_nodes if _names(item) == _names(faulty)]
        if alike and faulty.affects != []:
            found.faulty_nodes[:] = [item for item in found.faulty_nodes if item not in alike + earlier]
            found.faulty_nodes.append(replace(earlier[0] if earlier else faulty, affects=alike[0].affects))
        elif not earlier and not faulty.together and faulty.has_wrong_result:
            _add_lone_fault(found, holder, faulty, strict)
        # Anything else shows only when it is cut out of its body, and so says nothing of the model.


def _add_lone_fault(found: TargetFindings, holder: str, faulty: FaultyNodes, strict: bool) -> None:
    """Adds a node that is wrong alone, though no fault of the node around it is left to explain."""
    in_whole = found.judged_whole and any(node.proto.name == holder for node in found.members)
    is_harmless = in_whole and not any(result and result.fails for result in (found.whole, found.default))
    if is_harmless and faulty.only_overshoots and not strict:
        note = Remark(Note.OVERSHOOT, _names(faulty))
        if note not in found.notes:
            found.notes.append(note)
        return
    found.faulty_nodes.append(replace(faulty, affects=[] if is_harmless else None))


def is_unexplained(found: TargetFindings) -> bool:
    """Whether the whole is blamed, or has an output wrong that no faulty node accounts for.

    A failed call is never explained for certain, as the first failure hides any other.
    """
    if any(not faulty.nodes for faulty in found.faulty_nodes) or _has_failed(found):
        return True
    if any(note.code is Note.CPU_IS_WRONG for note in found.notes):
        return False
    explained = {name for faulty in found.faulty_nodes for name in faulty.affects or ()}
    results = [result for result in (found.whole, found.default) if result and result.fails]
    return any(not explained or not explained.issuperset(result.wrong) for result in results)


def is_open(found: TargetFindings) -> bool:
    """Whether nothing is blamed, and the whole has no verdict because an output is left open."""
    reasons = [result.unjudged for result in (found.whole, found.default) if result and result.unjudged]
    return not found.faulty_nodes and any(reason.code is Reason.OUTPUT_OPEN for reason in reasons)


def blame_instead_of_whole(
    cutter: SubgraphCutter, found: TargetFindings, faults: Sequence[FaultyNodes]
) -> None:
    """Adds the faults of Ifs that lead to a failed output, in place of the findings of the whole."""
    failed = _failed_outputs(cutter, found)
    for faulty in faults:
        reached = cutter.reached_by(faulty.nodes, set(cutter.nodes))
        if affects := [name for name in failed if name in reached]:
            found.faulty_nodes.append(replace(faulty, affects=affects))
    explained = {name for faulty in found.faulty_nodes if faulty.nodes for name in faulty.affects or ()}
    for faulty in list(found.faulty_nodes):
        if not faulty.nodes and faulty.affects and explained.issuperset(faulty.affects):
            found.faulty_nodes.remove(faulty)


def _has_failed(found: TargetFindings) -> bool:
    return any(call and call.failure for call in (found.whole, found.default, found.deployed))


def _failed_outputs(cutter: SubgraphCutter, found: TargetFindings) -> list[str]:
    """The outputs that are wrong in either kind of session, or all if a call failed."""
    if _has_failed(found):
        return list(cutter.graph.outputs)
    results = [result for result in (found.whole, found.default) if result]
    return list(dict.fromkeys(name for result in results for name in result.wrong))
