"""Expands a model's local functions, for the reference and for naming nodes."""

from graphlib import TopologicalSorter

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
    if not any(function.attribute_proto for function in model.functions):
        return inliner.inline_local_functions(model)
    # The inliner drops default attributes. With callers expanded first, every call can be given them in time.
    defaults = {(item.domain, item.name, item.overload): item.attribute_proto for item in model.functions}
    for name in _callers_first(model):
        for node in all_nodes(model.graph):
            given = {item.name for item in node.attribute}
            own = defaults.get((node.domain, node.op_type, node.overload), ())
            node.attribute.extend(item for item in own if item.name not in given)
        model = inliner.inline_selected_functions(model, [name])
    return model


def _callers_first(model: onnx.ModelProto) -> list[tuple[str, str]]:
    callers: dict[tuple[str, str], set[tuple[str, str]]] = {
        (f.domain, f.name): set() for f in model.functions
    }
    for function in model.functions:
        name = function.domain, function.name
        for callee in {(node.domain, node.op_type) for node in all_nodes(function)} & callers.keys() - {name}:
            callers[callee].add(name)
    return list(TopologicalSorter(callers).static_order())
