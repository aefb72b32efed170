"""Expands a model's local functions, for the reference and for naming nodes."""

import copy
from collections.abc import Iterator
from graphlib import TopologicalSorter

import onnx
from onnx import inliner

from ovcheck.ir import onnxruntime_names
from ovcheck.ir.graph import Graph, all_nodes, set_structure, structure_of
from ovcheck.ir.node import Node


def expand_functions(model: onnx.ModelProto) -> list[str]:
    """Replaces each call by its body, as ONNX Runtime does. Raises as the inliner does.

    Returns a sentence on each node that the spec would have read at another opset.
    """
    structure = structure_of(model)
    _keep_called_functions(structure)
    breaches = list(_align_opsets(structure))
    set_structure(model, _inlined(structure))
    return breaches


def _keep_called_functions(model: onnx.ModelProto) -> None:
    """Drops the functions that ONNX Runtime never runs.

    Of two functions with one name it takes the last, and it prefers an operator of that name to both.
    """
    opsets = Graph(model).opsets
    functions = {(item.domain, item.name, item.overload): item for item in model.functions}
    called = []
    waiting = list(all_nodes(model.graph))
    while waiting:
        node = waiting.pop()
        function = functions.pop((node.domain, node.op_type, node.overload), None)
        is_operator = Node(node, opsets).schema or onnxruntime_names.is_known(node.domain, node.op_type)
        if function and not is_operator:
            called.append(copy.copy(function))
            waiting += all_nodes(function)
    del model.functions[:]
    model.functions.extend(called)


def _align_opsets(model: onnx.ModelProto) -> Iterator[str]:
    """Gives the functions the model's opsets, and yields a sentence where that changes a node's schema."""
    versions = dict(Graph(model).opsets)
    for function in model.functions:
        written = {item.domain: item.version for item in function.opset_import}
        for opset in function.opset_import:
            if opset.domain not in versions:
                versions[opset.domain] = opset.version
                model.opset_import.append(opset)
            opset.version = versions[opset.domain]
        for proto in all_nodes(function):
            as_written, as_run = Node(proto, written), Node(proto, versions)
            if as_written.opset and _since(as_written) != _since(as_run):
                yield (
                    f"in the function '{function.name}', {as_run.op} at opset {as_written.opset} is not the "
                    f"same as at the model's opset {as_run.opset}"
                )


def _since(node: Node) -> int | None:
    return node.schema.since_version if node.schema else None


def _inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model with each call replaced by its body. It changes `model`."""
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
