"""Probes for MatMulNBits. Kernels differ by bits, block size, accuracy level and the number of rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ovcheck.numerics.sources import Listed
from ovcheck.operators import Array, dtypes
from ovcheck.operators.probe import Probe, ProbeContext
from ovcheck.operators.probes.layouts import hazard_of, is_main_variant
from ovcheck.operators.probes.quantized import any_bytes, as_deployed
from ovcheck.operators.probes.real_sizes import HEAD, HIDDEN, REAL_SIZE, TOKENS
from ovcheck.operators.probes.values import hazard_rows

_INT8 = {"accuracy_level": 4}
# 4 bits are the default, and no int8 kernel has 2 bits.
_KERNELS: tuple[dict[str, Any], ...] = ({}, _INT8, {"bits": 8}, {"bits": 8, **_INT8}, {"bits": 2})
# Sets of features for the kernels that compute in floats.
_RARE = ("zero-points", "float-zero-points", "g_idx", "g_idx,zero-points")
_ROWS, _COLUMNS = 7, 19  # each is a few full tiles and a tail


def _probe(
    context: ProbeContext,
    a: Array | Listed | tuple[int, ...],
    *features: str,
    columns: int = _COLUMNS,
    **settings: Any,
) -> Probe:
    """A probe whose first input is `a`, or has that shape. The features name it, and some add inputs."""
    if isinstance(a, tuple):
        a = context.normal(*a)
    terms = a.tensors[0].shape[-1] if isinstance(a, Listed) else a.shape[-1]
    attributes = {"K": terms, "N": columns, "block_size": 32, **settings}
    bits = attributes.get("bits", 4)
    block = attributes["block_size"]
    blocks = -(-terms // block)
    weights = any_bytes(context, dtypes.UINT8, columns, blocks, block * bits // 8)
    # Symmetric quantizers write scales of either sign.
    scales = context.uniform(0.5, 2, columns, blocks) * np.sign(context.gaussian(columns, blocks)) / 2**bits
    zeros = groups = None
    if "zero-points" in features:
        zeros = any_bytes(context, dtypes.UINT8, columns, -(-blocks * bits // 8))
    if "float-zero-points" in features:
        zeros = context.cast(context.uniform(0, 2**bits - 1, columns, blocks))
    if "g_idx" in features:
        groups = (np.argsort(context.uniform(0, 1, terms)) // block).astype(np.int32)
    if "full-range" in features:
        weights[::2] = 255
        weights[1::2] = 0
    if "flat" in features:
        scales = scales.ravel()
        if zeros is not None:
            zeros = zeros.ravel()
    bias = context.normal(columns) if "bias" in features else None
    inputs = [a, weights, context.cast(scales), zeros, groups, bias]
    names = [hazard_of(settings), *features] if settings else features
    return as_deployed(",".join(names) or "ordinary", inputs, attributes, all_fed="fed" in features)


def _kernel_probes(context: ProbeContext) -> Iterator[Probe]:
    """Probes for each kernel: by bits, by whether it computes in int8, and by block size."""
    for settings in _KERNELS:
        in_int8 = "accuracy_level" in settings
        if not in_int8:
            yield _probe(context, (2, 1024), **settings, block_size=512)  # larger than any kernel's block
        for block in (16, 32, 64, 128, 256):
            sized = settings if block == 32 else {**settings, "block_size": block}
            yield _probe(context, (_ROWS, 2 * block + 9), "partial-block", "zero-points", "bias", **sized)
            yield _probe(context, (1, 4 * block + 9), "one-row", "partial-block", "zero-points", **sized)
        yield _probe(context, (_ROWS, 256), **settings, block_size=128)
        yield _probe(context, (1, 256), "one-row", "zero-points", "bias", **settings)
        ends = context.cast([np.full((_ROWS, 64), end) for end in (1, -1)])
        yield _probe(context, Listed(ends), "full-range", **settings)
        feature_sets = ("zero-points", "fed") if in_int8 else _RARE
        for features in feature_sets:
            yield _probe(context, (_ROWS, 96), *features.split(","), **settings)


def _value_probes(context: ProbeContext, **settings: Any) -> Iterator[Probe]:
    """Probes with each hazard in A. They share their weights, and so a session."""
    base = _probe(context, (2, 32), columns=3, **settings)
    _, *weights = base.inputs
    outliers = context.gaussian(4, 2, 32) * np.where(np.arange(32) == 5, 1000, 1)
    for hazard, rows in [*hazard_rows(context, 2, 32), ("outliers", context.cast(outliers))]:
        name = f"{base.hazard},{hazard}".removeprefix("ordinary,").removesuffix(",ordinary")
        yield replace(base, hazard=name, inputs=[Listed(rows), *weights])


def probes(context: ProbeContext) -> Iterator[Probe]:
    yield _probe(context, (3, 64), columns=5)
    for settings in ({"bits": 8}, {"bits": 2}, _INT8, {"block_size": 16}):
        yield _probe(context, (3, 64), columns=5, **settings)
    for features in (["zero-points"], ["float-zero-points"], ["bias"], ["flat", "zero-points"]):
        yield _probe(context, (3, 64), *features, columns=5)
    yield _probe(context, (3, 41), "partial-block", columns=5)
    yield _probe(context, (2, 3, 32), "batches", columns=5)
    if not context.main_opset:
        return
    for settings in ({}, _INT8):
        yield from _value_probes(context, **settings)
        for rows, features in ((TOKENS, []), (1, ["one-row", "zero-points", "bias"])):
            yield _probe(context, (1, rows, HIDDEN), REAL_SIZE, *features, columns=2 * HEAD, **settings)
    for level in (1, 2, 3):
        yield _probe(context, (_ROWS, 64), accuracy_level=level)
    if not is_main_variant(context):
        return
    yield from _kernel_probes(context)
    yield _probe(context, (41,), "vector")
    yield _probe(context, (0, 32), "empty")
    yield _probe(context, (3, 5), "partial-block", columns=1)
    yield _probe(context, (3, 96), "flat", "float-zero-points")
    yield _probe(context, (3, 96), "fed", "zero-points", "bias")
