"""ONNX Runtime's own attention operators, and its rotary position embedding."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ovcheck.ir.onnxruntime_schemas import DOMAIN
from ovcheck.operators import Budget, Call, Operator, Truth
from ovcheck.operators.constraints import onnxruntime_attention as constraints
from ovcheck.operators.math.attention import FUSED_BUDGET
from ovcheck.operators.math.sums import SUM_BUDGET
from ovcheck.operators.onnx_reference import unspecified
from ovcheck.operators.onnxruntime import group_query, group_query_probes, multi_head, multi_head_probes
from ovcheck.operators.onnxruntime.attention_steps import Unspecified
from ovcheck.operators.operator import NoReference, Readings
from ovcheck.operators.probe import ProbeSource


def _record(
    name: str,
    compute: Callable[[Call], list[Truth]],
    budget: Budget,
    source: ProbeSource,
    others: Readings | None = None,
    **facts: Any,
) -> Operator:
    def reference(call: Call) -> list[Truth]:
        try:
            return compute(call)
        except Unspecified as why:
            return unspecified(call, str(why))

    def readings(call: Call) -> Iterator[tuple[str, Sequence[Truth] | None]]:
        with contextlib.suppress(Unspecified, NoReference):
            yield from others(call) if others else ()

    return Operator(name, reference, budget, source, domain=DOMAIN, readings=others and readings, **facts)


OPERATORS = (
    _record(
        "Attention",
        multi_head.attention,
        FUSED_BUDGET,
        multi_head_probes.attention,
        multi_head.readings,
        constraints=constraints.attention,
        needed_outputs=multi_head.needed_outputs,
    ),
    _record(
        "MultiHeadAttention",
        multi_head.multi_head_attention,
        FUSED_BUDGET,
        multi_head_probes.multi_head_attention,
        multi_head.readings,
        constraints=constraints.multi_head_attention,
        needed_outputs=multi_head.needed_outputs,
    ),
    _record(
        "GroupQueryAttention",
        group_query.group_query_attention,
        FUSED_BUDGET,
        group_query_probes.group_query_attention,
        group_query.readings,
        constraints=constraints.group_query_attention,
        needed_outputs=group_query.needed_outputs,
        constant_inputs=("total_sequence_length",),
    ),
    _record(
        "RotaryEmbedding",
        group_query.rotary_embedding,
        SUM_BUDGET,
        group_query_probes.rotary_embedding,
        constraints=constraints.rotary_embedding,
    ),
)
