"""Probes at the sizes of real models, where runtimes block, tile and split their work."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from ovcheck.ir.schemas import schema_at
from ovcheck.operators import Array
from ovcheck.operators.probe import Probe, ProbeContext, ProbeSource
from ovcheck.operators.probes.layouts import Attributes, hazard_of, is_main_or_new_opset, is_main_variant

REAL_SIZE = "real-size"
HIDDEN, HEAD = 768, 64  # as in BERT and GPT-2
TOKENS = 5  # a block of rows and a tail. More would need a default session, which costs ten times as much.
_EXPORTED_OPSET = 17  # it stands for the opset of most exported models

T = TypeVar("T")


def real_hazard(attributes: Attributes, *ignored: str) -> str:
    """The name of a real-size probe with these attributes."""
    return f"{REAL_SIZE},{hazard_of(attributes, *ignored)}".removesuffix(",defaults")


def with_large(source: ProbeSource, large: Callable[[ProbeContext], Probe]) -> ProbeSource:
    """The probes of the source, and for the main variant a large one. Without it, a small one is grown."""

    def probes(context: ProbeContext) -> Iterator[Probe]:
        yield from source(context)
        if is_main_variant(context):
            yield large(context)

    return probes


def long_rows(
    context: ProbeContext, attributes: Attributes, *others: Array, length: int = HIDDEN
) -> Iterator[Probe]:
    """For the main variant, a probe on a matrix with a row for each token. Other inputs are constants."""
    if is_main_variant(context):
        stored: dict[Any, bool] = dict.fromkeys(range(1, 1 + len(others)), True)
        yield Probe(REAL_SIZE, [context.normal(TOKENS, length), *others], attributes, constant=stored)


def is_as_exported(context: ProbeContext) -> bool:
    """Whether it is the variant that stands for the operator's version in most exported models."""
    schema = schema_at(context.op, context.opset)
    exported = schema_at(context.op, _EXPORTED_OPSET)
    common = schema is not None and exported is not None and schema.since_version == exported.since_version
    return common and context.main_dtype and is_main_or_new_opset(context)


def feature_map_settings(context: ProbeContext, settings: list[T]) -> list[T]:
    """The settings that this variant is probed with at a real size.

    The version of the operator that most exported models hold gets them all, because ONNX Runtime 1.24 has
    blocked kernels for convolution and pooling only before their default opset. The main variant gets two.
    """
    if is_as_exported(context):
        return settings
    return settings[:2] if is_main_variant(context) else []
