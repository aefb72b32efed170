"""Expands a model's local functions, for the reference and for naming nodes."""

import onnx
from onnx import inliner

from ovcheck.ir.graph import all_nodes


def inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    """Changes `model` on the way. Raises whatever the inliner raises."""
    imported = {item.domain for item in model.opset_import}
    for item in (item for function in model.functions for item in function.opset_import):
        if item.domain not in imported:
            imported.add(item.domain)
            model.opset_import.append(item)
    whole = inliner.inline_local_functions(model)  # this also refuses a cycle
    if not any(function.attribute_proto for function in model.functions):
        return whole
    # The inliner drops default attributes. One function at a time, every call can be given them first.
    stuck = {_callee(node) for node in all_nodes(whole.graph)}
    functions = {(item.domain, item.name, item.overload): item for item in model.functions}
    while calls := [node for node in all_nodes(model.graph) if _callee(node) in functions.keys() - stuck]:
        for node in calls:
            given = {item.name for item in node.attribute}
            defaults = functions[_callee(node)].attribute_proto
            node.attribute.extend(item for item in defaults if item.name not in given)
        model = inliner.inline_selected_functions(model, [_callee(calls[0])[:2]])
    return model


def _callee(node: onnx.NodeProto) -> tuple[str, str, str]:
    return node.domain, node.op_type, node.overload
