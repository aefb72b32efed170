"""Recognizes a result that comes from memory which holds none of the call's data."""

import numpy as np

from ovcheck.engine.findings.simulation import Observed, Run
from ovcheck.numerics import Array, dtypes
from ovcheck.plan.points import Block
from ovcheck.results.kinds import STRAY_MEMORY, UNWRITTEN
from ovcheck.runtimes.worker.memory import MOST_BYTES_WITH_MARGINS, UNWRITTEN_BYTE

_REPEATS = 8  # four with each filler, so that a result which follows the filler is no accident


def is_filler(values: Array) -> Array:
    """A mask of the values that are the filler of unwritten memory.

    It compares bits, because the filler is a NaN in float16. One-byte values never count, because they
    too easily equal the filler by chance.
    """
    width = values.itemsize
    filler = int.from_bytes(bytes([UNWRITTEN_BYTE] * width))
    return np.asarray((values.view(f"u{width}") == filler) & (width > 1))


def memory_cause(block: Block, failing: Observed, run: Run) -> str | None:
    """Names unwritten or stray memory as the cause, if the wrong elements hold the filler or follow it.

    It repeats the point in one request. Later repeats get unused memory, and two fillers take turns.
    """
    got = failing.seen.got[0, ...]
    wrong = failing.wrong[0, ...]
    if any(is_filler(rows).any() for rows in block.stacks.values()):
        return None
    results = np.stack([got, *_run_repeats(block, run)])
    all_wrong_are_filler = (is_filler(results) | ~wrong).reshape(len(results), -1).all(axis=1)  # by result
    if all_wrong_are_filler.any():
        return UNWRITTEN
    stray = np.asarray(is_filler(results).any(axis=0))
    if len(repeats := results[1:]) == _REPEATS:
        same_for_same_filler = dtypes.same_values(repeats[2:], repeats[:-2]).all(axis=0)
        stray |= same_for_same_filler & ~dtypes.same_values(repeats[0], repeats[1])
    # The filler is nearly the largest float, so arithmetic on it leaves Inf and NaN beside it.
    shown = stray[wrong] if np.isfinite(got[wrong]).all() else stray
    return STRAY_MEMORY if shown.any() else None


def _run_repeats(block: Block, run: Run) -> list[Array]:
    """Repeats the point, and returns the outputs. Empty if the inputs are too large for filler margins."""
    fed = {name: rows for name, rows in block.stacks.items() if name not in block.constants}
    if _REPEATS * max((rows.nbytes for rows in fed.values()), default=0) > MOST_BYTES_WITH_MARGINS:
        return []
    stacks = {**block.stacks, **{name: rows.repeat(_REPEATS, axis=0) for name, rows in fed.items()}}
    results = run(Block(block.subject, stacks, block.constants, np.zeros(_REPEATS, int)))
    return [got for got in results if got is not None]
