"""Tells whether an attribute that the spec does not define is all that a wrong result rests on."""

import copy
from collections.abc import Collection
from dataclasses import replace

from ovcheck.engine.counts import FindingKey
from ovcheck.engine.expected import expected_blocks
from ovcheck.engine.findings.severity import Grade, grade
from ovcheck.engine.judge_block import JudgedBlock
from ovcheck.engine.trial import Trial
from ovcheck.ir.graph import Graph, Subject, all_nodes
from ovcheck.ir.node import Node


def grade_without_them(graded: Grade, key: FindingKey, trial: Trial, seen: JudgedBlock) -> Grade:
    """The grade of the call without the attributes that excuse it, if that call is wrong too."""
    if graded.convention is None or not graded.convention.undefined_attributes:
        return graded
    block = seen.expected.block
    plain = replace(block, subject=_without(block.subject, graded.convention.undefined_attributes))
    (expected,) = expected_blocks(replace(seen.expected.experiment, expect={}), plain)
    outcome = trial.check(expected)
    keys = [key._replace(kind=item.kind) for item in outcome.mismatches if item.output == key.output]
    grades = [grade(outcome, other)._replace(element=graded.element) for other in keys]
    return min([graded, *grades], key=lambda item: item.severity.rank)


def _without(subject: Subject, names: Collection[str]) -> Subject:
    if isinstance(subject, Graph):
        model = copy.deepcopy(subject.model)
        protos = list(all_nodes(model.graph))
        plain: Subject = Graph(model, folder=subject.folder)
    else:
        protos = [copy.deepcopy(subject.proto)]
        plain = Node(protos[0], subject.opsets)
    for proto in protos:
        for attribute in [item for item in proto.attribute if item.name in names]:
            proto.attribute.remove(attribute)
    return plain
