"""The operators that hold bodies or tensors, and what writes each."""

from ovcheck.fuzzing.graphs.builder import Builder
from ovcheck.fuzzing.graphs.control_flow import Grow, write_if, write_loop, write_scan
from ovcheck.fuzzing.graphs.sequences import OPTIONAL_OPS, SEQUENCE_OPS, write_optional, write_sequence

_CONTROL_FLOW = {"If": write_if, "Loop": write_loop, "Scan": write_scan}
HOLDERS = (*_CONTROL_FLOW, *SEQUENCE_OPS, *OPTIONAL_OPS)


def some_holder(b: Builder) -> str:
    """One of those operators. Models have an If most often, and an optional seldom."""
    kind = b.pick(*[("If",)] * 8, *[("Loop",)] * 5, *[("Scan",)] * 2, *[SEQUENCE_OPS] * 4, OPTIONAL_OPS)
    return b.pick(*kind)


def write_holding(b: Builder, op: str, x: str, grow: Grow) -> str:
    """Writes the operator on the tensor, with all that it needs to give a tensor again."""
    if op in _CONTROL_FLOW:
        return _CONTROL_FLOW[op](b, x, grow)
    if op in SEQUENCE_OPS:
        return write_sequence(b, op, x, grow)
    return write_optional(b, op, x)
