"""Expands a model's local functions, for the reference and for naming nodes."""

from graphlib import TopologicalSorter

import onnx
from onnx import inliner

from ovcheck.ir.graph import all_nodes


def inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model with each call replaced by its body. It changes `model`, and raises as the inliner does."""
    imported = {item.domain for item in model.opset_import}
    for function in model.functions:
        for opset in function.opset_import:
            if opset.domain not in imported:
                imported.add(opset.domain)
                model.opset_import.append(opset)
    if not any(function.attribute_proto for function in model.functions):
        return inliner.inline_local_functions(model)
    # The inliner drops default attributes, so each call gets them written out before it is expanded.
    # Callers are expanded first, which brings the calls in their bodies into the main graph in time.
    defaults = {(item.domain, item.name, item.overload): item.attribute_proto for item in model.functions}
    for name in _callers_first(model):
        for node in all_nodes(model.graph):
            given = {item.name for item in node.attribute}
            of_callee = defaults.get((node.domain, node.op_type, node.overload), ())
            node.attribute.extend(item for item in of_callee if item.name not in given)
        model = inliner.inline_selected_functions(model, [name])
    return model


def _callers_first(model: onnx.ModelProto) -> list[tuple[str, str]]:
    """The domain and name of each function, each before those that it calls."""
    callers: dict[tuple[str, str], set[tuple[str, str]]] = {
        (function.domain, function.name): set() for function in model.functions
    }
    for function in model.functions:
        caller = function.domain, function.name
        for node in all_nodes(function):
            callee = node.domain, node.op_type
            if callee in callers and callee != caller:
                callers[callee].add(caller)
    return list(TopologicalSorter(callers).static_order())
