"""Which nodes a provider took, for runtimes that tell only which kernels they ran."""

from collections.abc import Sequence

import onnx

from ovcheck.ir.schemas import has_body

Placement = list[tuple[str, str, bool]]


def placement_from_trace(model: bytes, kernels: Sequence[tuple[str, str, bool]]) -> Placement:
    """Each node's name and operator, and whether the provider took it, from the kernels that ran.

    A provider's nodes run as nameless fused kernels, so they are the nodes that the CPU provider did not run.
    In doubt a node counts as the CPU provider's.
    """
    nodes = [node for node in onnx.load_from_string(model).graph.node if node.op_type != "Constant"]
    on_cpu = {name: op for name, op, taken in kernels if not taken}
    # The runtime calls a node that has no name OP_POSITION.
    names = [node.name or f"{node.op_type}_{position}" for position, node in enumerate(nodes)]
    unmatched_ops = {op for name, op in on_cpu.items() if name not in names}  # of kernels that are no node
    provider_ran = any(taken for _, _, taken in kernels)

    def taken(name: str, op: str) -> bool:
        in_doubt = op in unmatched_ops or (unmatched_ops and _may_be_inlined(op))
        return provider_ran and name not in on_cpu and not in_doubt

    named = zip(names, nodes, strict=True)
    return [(node.name, node.op_type, taken(name, node.op_type)) for name, node in named]


def _may_be_inlined(op: str) -> bool:
    """Whether the runtime may have put the operator's function body in its place."""
    if not onnx.defs.has(op):
        return True
    return has_body(onnx.defs.get_schema(op))
