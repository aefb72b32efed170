"""The order of faults: by severity, then by how likely a user is to meet one unawares.

See docs/judging/faults.md. It rests only on what a report stores of each finding.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from ovcheck.results.kinds import DEADLY, FindingKind, SessionKind
from ovcheck.results.report import Finding, Run
from ovcheck.triage.alike import Member, features

_USUAL_DTYPE = "float32"
# Shapes, indices and masks have these in any float32 graph.
_COMPANION_DTYPES = {"int64", "int32", "bool"}
_SILENT_OR_DEADLY = (
    *DEADLY,
    FindingKind.SHAPE,
    FindingKind.NAN,
    FindingKind.INF,
    FindingKind.VALUE,
    FindingKind.MASKED,
)


def only_isolated(members: Sequence[Member]) -> bool:
    """Whether a default session is known to lack these findings, and was not seen to have one otherwise."""
    return all(item.only_in is SessionKind.ISOLATED and not item.in_larger_graph for _, item in members)


def rank(fault_id: str, members: Sequence[Member]) -> tuple[object, ...]:
    """A sort key that puts the worst fault first. The id settles a tie, so the order of runs never does."""
    severity = min(finding.severity.rank for _, finding in members)
    worst = [(run, finding) for run, finding in members if finding.severity.rank == severity]
    return severity, only_isolated(members), min(_rarity(run, finding) for run, finding in worst), fault_id


def _rarity(run: Run, finding: Finding) -> tuple[int, ...]:
    """A sort key that puts first the finding that a user is likeliest to meet unawares."""
    return (
        finding.affects == [],  # it is known to leave the model's outputs right
        finding.kind is FindingKind.SHAPE and _reshapes_one_element(finding),
        _has_empty_or_only_scalars(finding),
        finding.kind not in _SILENT_OR_DEADLY,
        not _is_float32(run, finding),
        any("." in op for op in finding.ops or [run.op]),  # only an operator of another domain has a dot
        finding.kind not in DEADLY,
        len(features(finding)),
        finding.kind is FindingKind.SHAPE,  # a later node may well refuse a wrong shape
        len(finding.ops),
    )


def _reshapes_one_element(finding: Finding) -> bool:
    """Whether the output rightly has one element, but another number of axes, as a scalar that is [1]."""
    if finding.example is None:
        return False
    got = finding.example.got.get(finding.output)
    true_shape = finding.example.shapes.get(finding.output)
    if got is None or true_shape is None:
        return False
    seen = np.array(got, object)
    return seen.size == prod(true_shape) == 1 and seen.ndim != len(true_shape)


def _is_float32(run: Run, finding: Finding) -> bool:
    """Whether the call computes in float32, with no other dtype than those of indices and masks."""
    if finding.example is None or not finding.example.dtypes:
        return run.dtype == _USUAL_DTYPE
    return set(finding.example.dtypes.values()) - _COMPANION_DTYPES == {_USUAL_DTYPE}


def _has_empty_or_only_scalars(finding: Finding) -> bool:
    """Whether a tensor of the call is empty, or all are scalars."""
    shapes = list(finding.example.shapes.values()) if finding.example else []
    if any(0 in shape for shape in shapes):
        return True
    return bool(shapes) and not any(shapes)
