"""A draft as people read it: with plain names, and as ONNX text."""

import copy
import re

import onnx.printer

from ovcheck.fuzzing.draft import Draft, rebuilt


def renamed(draft: Draft) -> Draft:
    """Inputs are x, constants c, outputs y and the rest t. Several of a kind are numbered."""
    inner = [name for name in draft.truths if name not in draft.outputs]
    stored = [name for name in draft.tensors if name in draft.constants]
    kinds = {"x": list(draft.fed), "c": stored, "y": list(draft.outputs), "t": inner}
    names = {"": ""} | {
        name: letter + str(at) * (len(own) > 1)
        for letter, own in kinds.items()
        for at, name in enumerate(own, 1)
    }
    return Draft(
        draft.opset,
        [
            rebuilt(
                node,
                inputs=[names[name] for name in node.inputs],
                outputs=[names[name] for name in node.outputs],
            )
            for node in draft.nodes
        ],
        {names[name]: tensor for name, tensor in draft.tensors.items()},
        frozenset(map(names.__getitem__, draft.constants)),
        [names[name] for name in draft.outputs],
        {names[name]: truth for name, truth in draft.truths.items()},
        {names[name]: axes for name, axes in draft.dynamic.items()},
    )


def graph_text(draft: Draft) -> str:
    """As a case file's `graph` takes it, and in fewer lines than onnx prints."""
    model = copy.copy(draft.graph.model)
    for node in model.graph.node:
        node.ClearField("name")
    header, _, graph = onnx.printer.to_text(model).partition("\n>\n")
    compact = re.sub(r" *\n\{\n", " {\n", graph).replace("=  {", "= {")
    return f"<{' '.join(header.split()[1:])}>\n" + re.sub(r" *\n   ", "\n  ", compact).rstrip()
