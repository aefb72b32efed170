"""Chooses the variants of a scan from the operators' schemas."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ovcheck import limits
from ovcheck.errors import InputError, SourceLocation
from ovcheck.ir import schemas
from ovcheck.ir.schemas import schema_at
from ovcheck.numerics import DType, dtypes, sweeps
from ovcheck.operators import registry
from ovcheck.operators.signature import Signature, scan_dtypes
from ovcheck.plan.derived import probed_dtypes
from ovcheck.plan.probes import Overrides, probe_context, probe_experiments
from ovcheck.plan.variant import Experiment, Variant
from ovcheck.text import listed

# What ONNX Runtime 1.24 loads. Other opsets are probed when they are asked for.
_OPSETS = range(7, 26)


def choose_operators(names: Sequence[str]) -> list[str]:
    """The named operators, or all that have probes."""
    chosen = list(dict.fromkeys(registry.parse_op(name, SourceLocation("")) for name in names))
    for op in chosen:
        if not registry.operator(op).probes:
            hint = f"'ovcheck ops {op}' says why; a case file can still give it inputs."
            raise InputError(f"{op} has no probes. {hint}")
    return chosen or sorted(op for op, record in registry.recorded_operators().items() if record.probes)


def parse_excluded(texts: Sequence[str]) -> list[str]:
    """The operators that --exclude names, in order of name. Each text may be a comma list."""
    place = SourceLocation("--exclude")
    names = [name for text in texts for name in text.split(",") if name]
    return sorted({registry.parse_op(name, place) for name in names})


def scan_opsets(op: str) -> list[int]:
    """Each opset at which a runtime may pick other code: a new version, or a function body."""
    if not schemas.is_standard(op):
        return schemas.since_versions(op)
    bodies = [opset for schema in schemas.schema_history(op) for opset in _function_opsets(schema)]
    opsets = {max(opset, _OPSETS.start) for opset in (*schemas.all_opsets(op), *bodies)}
    return [opset for opset in sorted(opsets) if _is_scanned(op, opset)]


def _is_scanned(op: str, opset: int) -> bool:
    schema = schema_at(op, opset)
    if schema is None or schema.deprecated:
        return False
    return opset in _OPSETS or opset == schemas.default_opset(op)


def _function_opsets(schema: Any) -> list[int]:
    """The opsets at which the schema has a function body."""
    return [*schema.function_opset_versions, *schema.context_dependent_function_opset_versions]


def scan_variants(op: str, wanted_dtypes: Sequence[DType], wanted_opsets: Sequence[int]) -> Iterator[Variant]:
    """An operator's variants at the wanted dtypes and opsets.

    By default, that is every dtype at the default opset, and the main dtype and float16 at the others.
    """
    for opset in wanted_opsets or scan_opsets(op):
        if schema_at(op, opset) is None:
            continue
        signature = Signature(op, opset)
        allowed = scan_dtypes(signature)
        if wanted_dtypes:
            chosen = wanted_dtypes
        elif wanted_opsets or opset == schemas.default_opset(op):
            chosen = probed_dtypes(op, allowed)
        else:
            chosen = [allowed[0], dtypes.FLOAT16]
        for dtype in allowed:
            if dtype in chosen:
                yield Variant(op, op, opset, dtypes.name_of(dtype), partial(_experiments, signature, dtype))


def _experiments(signature: Signature, dtype: DType) -> Iterator[Experiment]:
    """A variant's probes. Each call has a new context, so that its random numbers start over."""
    return probe_experiments(signature, probe_context(signature, dtype), Overrides())


def exhaustive_variants(
    op: str, wanted_dtypes: Sequence[DType], wanted_opsets: Sequence[int]
) -> Iterator[Variant]:
    """A one-input operator's variants with every value swept: by default, float32 at the default opset."""
    for dtype in wanted_dtypes:
        count = sweeps.every_value(dtype).count
        if count > limits.POINTS:
            raise InputError(
                f"--exhaustive in {dtype.name} is {count:,} points, over the limit of {limits.POINTS:,}. "
                "Choose a dtype of up to 32 bits."
            )
    if registry.operator(op).numerics.elementwise:
        opsets = wanted_opsets or [schemas.default_opset(op)]
        for variant in scan_variants(op, wanted_dtypes or [dtypes.FLOAT32], opsets):
            if any(map(_sweeps_values, variant.experiments())):
                yield replace(variant, experiments=partial(_with_every_value, variant))


def _sweeps_values(experiment: Experiment) -> bool:
    return experiment.probe == "values" and bool(experiment.points.swept)


def _with_every_value(variant: Variant) -> Iterator[Experiment]:
    """The variant's experiments, with its sweep of values widened to every value.

    The probe keeps its name, so that a finding has the same id as in an ordinary scan.
    """
    for experiment in variant.experiments():
        if _sweeps_values(experiment):
            points = experiment.points
            dtype = points.swept_source.sweep.dtype
            source = replace(points.swept_source, sweep=sweeps.Sweep.of([sweeps.every_value(dtype)], dtype))
            sources = {**points.sources, points.swept: source}
            yield replace(experiment, points=replace(points, sources=sources))
        else:
            yield experiment


def plan_scan(
    ops: Sequence[str],
    dtype_names: Sequence[str],
    opsets: Sequence[int],
    excluded: Collection[str] = (),
    *,
    exhaustive: bool,
) -> list[Variant]:
    """The variants to scan. Raises InputError, also for a named operator that has none."""
    names = [name for text in dtype_names for name in text.split(",")]
    types = [dtypes.parse_dtype(name, SourceLocation("--dtype")) for name in names]
    variants_of = exhaustive_variants if exhaustive else scan_variants
    chosen = [op for op in choose_operators(ops) if op not in excluded]
    if not chosen:
        raise InputError("--exclude leaves no operator to scan. Exclude fewer.")
    variants = []
    for op in chosen:
        found = list(variants_of(op, types, sorted(set(opsets))))
        if ops and exhaustive and not found:
            raise InputError(
                f"--exhaustive needs an elementwise operator of one {listed(types) or 'float32'} input, and "
                f"{op} is not one{' at that --opset' if opsets else ''}. Scan it without --exhaustive, "
                "or write a case that gives one input 'sweep: all'."
            )
        if ops and not found:
            hint = f"'ovcheck ops {op}' lists them."
            raise InputError(f"{op} has no variant with that --dtype and --opset. {hint}")
        variants += found
    return variants
