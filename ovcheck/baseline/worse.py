"""How a fault goes beyond the entries that name its findings."""

from collections.abc import Sequence
from typing import NamedTuple

from ovcheck.baseline.matching import Match, Spot
from ovcheck.results.kinds import FindingKind, Severity
from ovcheck.results.report import WorseFault


class _Beyond(NamedTuple):
    """Where some findings reach beyond what is accepted."""

    ops: set[str]
    variants: set[tuple[str, str, int]]
    kinds: set[str]


def how_worse(fault_id: str, matches: Sequence[Match]) -> WorseFault:
    """What is new in a fault of which the list names some findings, and does not accept all."""
    beyond = _Beyond(set(), set(), set())
    _add_of_listed(beyond, matches)
    _add_of_unlisted(beyond, matches)
    excesses = {excess for match in matches for excess in match.excesses}
    exceeded = {item.entry.id for match in matches if not match.accepted for item in match.entries}
    still_accepted = [
        match.finding.id
        for match in matches
        if match.accepted and any(item.entry.id not in exceeded for item in match.holders)
    ]
    return WorseFault(
        fault_id,
        was=_exceeded_severity(matches),
        ops=sorted(beyond.ops),
        variants=[f"{op} {dtype}@{opset}" for op, dtype, opset in sorted(beyond.variants)],
        kinds=list(map(FindingKind, sorted(beyond.kinds))),
        points=sum(excess.points for excess in excesses),
        accepted_points=sum(excess.accepted_points for excess in excesses),
        still_accepted=still_accepted,
        unlisted=[match.finding.id for match in matches if not match.entries],
    )


def _exceeded_severity(matches: Sequence[Match]) -> Severity:
    """The accepted severity of the worst finding that is more severe than its entries, if there is one."""
    for match in matches:
        if match.entries and not any(item.allows_severity(match) for item in match.entries):
            return min((item.entry.severity for item in match.entries), key=lambda severity: severity.rank)
    return Severity.UNKNOWN


def _add_of_listed(beyond: _Beyond, matches: Sequence[Match]) -> None:
    """Adds the operators, variants and kinds that a finding's own entries lack."""
    for match in matches:
        if not match.entries or any(item.reaches(match) for item in match.entries):
            continue
        known = {variant for item in match.entries for variant in item.by_variant}
        for spot in match.points:
            _add_variant(beyond, spot, known)
            if any(item.lacks_kind(spot) for item in match.entries):
                beyond.kinds.add(spot.kind)


def _add_of_unlisted(beyond: _Beyond, matches: Sequence[Match]) -> None:
    """Adds the operators, variants and kinds that only findings with no entry have."""
    listed = {(spot.variant, spot.kind) for match in matches if match.entries for spot in match.points}
    known = {variant for variant, _ in listed}
    unlisted = {spot for match in matches if not match.entries for spot in match.points}
    for spot in unlisted:
        _add_variant(beyond, spot, known)
        if spot.variant in known and (spot.variant, spot.kind) not in listed:
            beyond.kinds.add(spot.kind)


def _add_variant(beyond: _Beyond, spot: Spot, known: set[tuple[str, str, int]]) -> None:
    """Adds the spot's operator if no known variant has it, or else its variant if that is not known."""
    if spot.variant in known:
        return
    op, _, _ = spot.variant
    if any(op == known_op for known_op, _, _ in known):
        beyond.variants.add(spot.variant)
    else:
        beyond.ops.add(op)
