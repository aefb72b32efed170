"""ONNX Runtime's own attention operators, and its rotary position embedding."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from ovcheck.ir.onnxruntime_schemas import DOMAIN
from ovcheck.operators import (
    Budget,
    Call,
    Operator,
    Spec,
    Truth,
)
from ovcheck.operators.constraints import onnxruntime_attention as constraints
from ovcheck.operators.math.attention import FUSED_BUDGET
from ovcheck.operators.math.sums import SUM_BUDGET
from ovcheck.operators.onnx_reference import unspecified
from ovcheck.operators.onnxruntime import group_query, group_query_probes, multi_head, multi_head_probes
from ovcheck.operators.onnxruntime.attention_steps import Unspecified
from ovcheck.operators.operator import Convention, NoReference, Readings
from ovcheck.operators.probe import ProbeSource

_ANGLES = "the angles and pairs of do_rotary"


def _record(
    name: str, compute: Callable[[Call], list[Truth]], budget: Budget, source: ProbeSource, spec: Spec
) -> Operator:
    """The record of an operator whose `compute` may raise Unspecified."""

    def reference(call: Call) -> list[Truth]:
        try:
            return compute(call)
        except Unspecified as why:
            return unspecified(call, str(why))

    return Operator(name, reference, budget, source, domain=DOMAIN, spec=spec)


def _where_specified(readings: Readings) -> Readings:
    """The same readings, up to the first that has no result."""

    def guarded(call: Call) -> Iterator[tuple[Convention, Sequence[Truth] | None]]:
        with contextlib.suppress(Unspecified, NoReference):
            yield from readings(call)

    return guarded


OPERATORS = (
    _record(
        "Attention",
        multi_head.attention,
        FUSED_BUDGET,
        multi_head_probes.attention,
        spec=Spec(
            constraints=constraints.attention,
            needed_outputs=multi_head.needed_outputs,
            readings=_where_specified(multi_head.readings),
            from_source=_ANGLES,
        ),
    ),
    _record(
        "QAttention",
        multi_head.attention,
        FUSED_BUDGET,
        multi_head_probes.quantized_attention,
        spec=Spec(
            constraints=constraints.quantized_attention,
            needed_outputs=multi_head.needed_outputs,
            readings=_where_specified(multi_head.readings),
            from_source=f"masks other than lengths, and {_ANGLES}",
        ),
    ),
    _record(
        "MultiHeadAttention",
        multi_head.multi_head_attention,
        FUSED_BUDGET,
        multi_head_probes.multi_head_attention,
        spec=Spec(
            constraints=constraints.multi_head_attention,
            needed_outputs=multi_head.needed_outputs,
            readings=_where_specified(multi_head.readings),
        ),
    ),
    _record(
        "GroupQueryAttention",
        group_query.group_query_attention,
        FUSED_BUDGET,
        group_query_probes.group_query_attention,
        spec=Spec(
            constraints=constraints.group_query_attention,
            constant_inputs=("total_sequence_length",),
            needed_outputs=group_query.needed_outputs,
            readings=_where_specified(group_query.readings),
        ),
    ),
    _record(
        "RotaryEmbedding",
        group_query.rotary_embedding,
        SUM_BUDGET,
        group_query_probes.rotary_embedding,
        spec=Spec(constraints=constraints.rotary_embedding),
    ),
)
