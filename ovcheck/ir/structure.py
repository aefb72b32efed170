"""Says in plain words what ONNX's checker refuses in a graph."""

import re
from collections.abc import Iterator

import onnx
from onnx import defs

from ovcheck.errors import one_line, suggest
from ovcheck.ir import onnxruntime_schemas, schemas
from ovcheck.ir.graph import Graph, all_nodes
from ovcheck.ir.node import Node
from ovcheck.ir.packing import first_result
from ovcheck.text import counted

_Attribute = onnx.AttributeProto
_WRITTEN_AS: dict[int, str] = {
    _Attribute.INT: "a whole number",
    _Attribute.FLOAT: "a number with a decimal point",
    _Attribute.STRING: "text in quotes",
    _Attribute.INTS: "a list of whole numbers",
    _Attribute.FLOATS: "a list of numbers with decimal points",
    _Attribute.STRINGS: "a list of texts in quotes",
    _Attribute.TENSOR: "a tensor",
    _Attribute.GRAPH: "a graph",
}


def onnx_message(error: Exception) -> str:
    """ONNX's own message without its tags, for a refusal that we have no words for."""
    text = re.sub(r"\[\w+Error\]|Inference error\(s\):|==> Context:.*", "", one_line(error))
    text = re.sub(r"\(op_type:(\w+)[^)]*\)", r"\1", text)
    return " ".join(text.split()).rstrip(".") + "."


def in_node(node: onnx.NodeProto, message: str) -> str:
    """The message after the name of its node, with no full stop."""
    return f"in the node '{node.name or first_result(node)}', {message.rstrip('.')}"


def structure_mistakes(graph: Graph) -> Iterator[tuple[onnx.NodeProto | None, str]]:
    """Each mistake in the graph's nodes and their wiring, as the node (or None) and a message."""
    for proto in all_nodes(graph.model.graph):
        node = Node(proto, graph.opsets)
        if node.op not in onnxruntime_schemas.OPERATORS:
            for message in against_schema(node):
                yield proto, message
    yield from _wiring_mistakes(graph)


def _wiring_mistakes(graph: Graph) -> Iterator[tuple[onnx.NodeProto | None, str]]:
    proto = graph.model.graph
    known = dict.fromkeys([*(port.name for port in proto.input), *(item.name for item in proto.initializer)])
    known |= dict.fromkeys(item.values.name for item in proto.sparse_initializer)
    results = {name for node in graph.nodes for name in node.outputs}
    for node in graph.nodes:
        for name in node.inputs:
            if name and name not in known:
                fix = "Move the node that gives it up." if name in results else suggest(name, known)
                yield node.proto, f"{node.op} reads '{name}', which nothing before it gives. {fix}"
        for name in filter(None, node.outputs):
            if name in known:
                yield node.proto, f"the name '{name}' is given twice. Rename this result."
            known[name] = None
    for name in graph.outputs:
        if name not in known:
            yield None, f"no node gives the output '{name}'. {suggest(name, known)}"


def against_schema(node: Node) -> Iterator[str]:
    """A sentence on each way in which the node breaks its schema."""
    schema = schemas.schema_at(node.op, node.opset)
    if schema is None or schema.deprecated:
        if versions := schemas.since_versions(node.op):
            later = [version for version in versions if version > node.opset]
            fix = f"Use opset {later[0]} or later." if later else "It was withdrawn: use another operator."
            yield f"{node.op} does not exist at opset {node.opset}. {fix}"
        return
    title = f"{node.op} at opset {node.opset}"
    yield from _port_mistakes(node, schema, title)
    yield from _attribute_mistakes(node, schema, title)


def _port_mistakes(node: Node, schema: defs.OpSchema, title: str) -> Iterator[str]:
    for noun, names, formals, least, most in (
        ("input", node.inputs, schema.inputs, schema.min_input, schema.max_input),
        ("output", node.outputs, schema.outputs, schema.min_output, schema.max_output),
    ):
        if len(names) > most:
            yield f"{title} has at most {counted(most, noun)}, and this has {len(names)}."
        for position, formal in enumerate(formals[: max(least, len(names))]):
            single = formal.option == defs.OpSchema.FormalParameterOption.Single
            if position >= len(names) or (single and not names[position]):
                yield f"{title} needs the {noun} '{formal.name}'. Add it."


def _attribute_mistakes(node: Node, schema: defs.OpSchema, title: str) -> Iterator[str]:
    written = {item.name: item.type for item in node.proto.attribute}
    for name, kind in written.items():
        if name in schema.attributes:
            wanted = schemas.attribute_type(schema.attributes[name])
            if kind != wanted:
                yield f"{node.op}'s {name} must be {_WRITTEN_AS.get(wanted, 'of another type')}."
        elif name in node.formal_inputs:
            yield f"'{name}' is an input of {title}, and no attribute. Pass it as a tensor."
        else:
            yield f"{title} has no attribute '{name}'. {suggest(name, schema.attributes)}"
    all_names_known = written.keys() <= schema.attributes.keys()
    if all_names_known:  # otherwise, an attribute that seems missing may only be misspelled
        for name, attribute in schema.attributes.items():
            if attribute.required and name not in written:
                yield f"{title} needs the attribute '{name}'. Add it."
