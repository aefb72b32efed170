"""A draft as people read it: with plain names, and as ONNX text."""

import copy
import re
from collections.abc import Mapping

import onnx.printer

from ovcheck.fuzzing.bodies import inner_names, with_names
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.nodes import rebuilt
from ovcheck.ir.graph import all_nodes
from ovcheck.ir.node import Node


def _plain_names(draft: Draft, *, numbered: bool) -> dict[str, str]:
    """Each tensor's new name, by its old one."""
    by_letter = {
        "x": list(draft.fed),
        "c": [name for name in draft.tensors if name in draft.constants],
        "y": list(draft.outputs),
        "t": [name for name in draft.truths if name not in draft.outputs],
        "u": [name for node in draft.nodes for name in inner_names(node)],
    }
    names = {"": ""}  # an omitted input or output stays so
    for letter, old_names in by_letter.items():
        for number, name in enumerate(old_names, 1):
            names[name] = f"{letter}{number}" if numbered or len(old_names) > 1 else letter
    return names


def renamed(draft: Draft, *, numbered: bool = False) -> Draft:
    """The draft with inputs named x, constants c, outputs y, what is in a body u, and the rest t.

    Several of a kind get numbers, and with `numbered` all do.
    """
    names = _plain_names(draft, numbered=numbered)
    return Draft(
        draft.opset,
        [_with_plain_names(node, names) for node in draft.nodes],
        {names[name]: tensor for name, tensor in draft.tensors.items()},
        frozenset(names[name] for name in draft.constants),
        [names[name] for name in draft.outputs],
        {names[name]: truth for name, truth in draft.truths.items()},
        {names[name]: axes for name, axes in draft.dynamic.items()},
        draft.ordinary,
        draft.form,
    )


def _with_plain_names(node: Node, names: Mapping[str, str]) -> Node:
    return rebuilt(with_names(node, names))  # which also drops the node's own name


def graph_text(draft: Draft) -> str:
    """The draft as a case file's `graph` takes it."""
    return model_text(draft.model)


def model_text(model: onnx.ModelProto) -> str:
    """The model as ONNX text, in fewer lines than onnx prints."""
    model = copy.copy(model)
    for graph_or_function in (model.graph, *model.functions):
        for node in all_nodes(graph_or_function):
            node.ClearField("name")
    header, _, graph = onnx.printer.to_text(model).partition("\n>\n")
    one_line_header = " ".join(header.split()[1:])  # without its opening "<"
    graph = re.sub(r" *\n\{\n", " {\n", graph)  # the brace joins the line before it
    graph = graph.replace("=  {", "= {")
    graph = re.sub(r" *\n   ", "\n  ", graph)  # nodes are indented by two
    return f"<{one_line_header}>\n{graph.rstrip()}"
