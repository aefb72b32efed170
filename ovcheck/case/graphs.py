"""Graphs from ONNX text and from .onnx files."""

import contextlib
import copy
import re
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import onnx
from onnx import helper

from ovcheck import limits
from ovcheck.case.document import TOO_DEEP, Item
from ovcheck.errors import Place, suggest
from ovcheck.operators import registry
from ovcheck.operators.node import Graph, Node, all_nodes
from ovcheck.operators.walk import reads

_UNKNOWN_DOMAIN = "ovcheck.unknown"

_HEADER = re.compile(r"\A\s*<[^>]*>")


def ir_version(opset: int) -> int:
    """The oldest that fits, so that older runtimes load the model. Initializers need 4."""
    return max(4, int(helper.find_min_ir_version_for([helper.make_opsetid("", opset)], ignore_unknown=True)))


def one_line(error: object) -> str:
    text = (
        error.args[0].decode()
        if isinstance(error, Exception) and error.args and isinstance(error.args[0], bytes)
        else error
    )
    return " ".join(str(text).split())[:400]


def header_opset(item: Item) -> int | None:
    """The opset in a model header, such as `onnx.printer` puts before the graph."""
    header = _HEADER.match(item.text())
    opset = re.search(r'"(?:ai\.onnx)?"\s*:\s*(\d{1,3})', header[0]) if header else None
    return int(opset[1]) if opset else None


def parse_text(item: Item) -> onnx.GraphProto:
    import onnx.parser

    text = _HEADER.sub(lambda header: "\n" * header[0].count("\n"), item.text())
    depth = 0
    for bracket in re.findall(r"[(){}]", text):  # the parser recurses on the C stack
        depth += 1 if bracket in "({" else -1
        if depth > limits.NESTING:
            raise item.error(TOO_DEEP)
    try:
        return onnx.parser.parse_graph(text)
    except Exception as error:
        message = one_line(error)
        line = re.search(r"line: (\d+)", message)
        place = replace(item.place, line=item.place.line + (int(line[1]) if line and "\n" in text else 0))
        raise place.error(f"not valid ONNX text: {message.split(']', 1)[-1].strip()}") from error


def from_graph(graph: onnx.GraphProto, opset: int, place: Place) -> Graph:
    for node in _unknown_nodes(graph):
        raise place.error(
            f"'{node.op_type}' is not an ONNX operator. {suggest(node.op_type, registry.schema_history())}"
        )
    domains = {node.domain for node in all_nodes(graph)} - {""}
    imports = [
        helper.make_opsetid("", opset),
        *(helper.make_opsetid(domain, 1) for domain in sorted(domains)),
    ]
    return _checked(helper.make_model(graph, opset_imports=imports, ir_version=ir_version(opset)), place)


def load_model(path: Path, place: Place) -> Graph:
    """External data is read only from the model's own folder; onnx refuses any other location."""
    named = "it" if place.file == str(path) else path
    try:
        if path.stat().st_size > limits.MODEL_BYTES:
            raise ValueError("it is over the limit of 2 GiB")
        model = onnx.load(path, format="protobuf", load_external_data=False)
        if not model.graph.output:
            raise ValueError("it has no outputs")
    except OSError as error:
        raise place.error(f"cannot read {named}: {error.strerror}.") from error
    except Exception as error:
        raise place.error(
            f"{named} is not a usable ONNX model ({one_line(error)}). Name an .onnx file."
        ) from error
    try:
        onnx.load_external_data_for_model(model, str(path.absolute().parent))
    except Exception as error:
        raise place.error(
            f"cannot read the external data of {path.name}: {one_line(error).rstrip('.')}. "
            "It must be an ordinary file in the model's own folder."
        ) from error
    if _too_large(model):
        raise place.error(f"with its external data, {named} is over the limit of 2 GiB. Check it in parts.")
    for item in (*model.opset_import, *all_nodes(model.graph)):
        if item.domain == "ai.onnx":
            item.domain = ""
    if model.functions:
        from onnx import inliner

        try:
            model = inliner.inline_local_functions(model)
        except Exception as error:
            raise place.error(f"cannot expand the functions of {path.name}: {one_line(error)}") from error
    # onnx stamps new files with its newest IR version, which runtimes refuse though nothing needs it.
    model.ir_version = max(4, min(model.ir_version, ir_version(Graph(model).opset or 1)))
    model.graph.name = model.graph.name or "graph"
    _put_in_order(model.graph)
    return _checked(model, place)


def _too_large(model: onnx.ModelProto) -> bool:
    try:
        return bool(model.ByteSize() > limits.MODEL_BYTES)
    except Exception:  # some builds of protobuf cannot even measure it
        return True


def _put_in_order(graph: onnx.GraphProto) -> None:
    """Runtimes take nodes in any order, so some tools write them so. A cycle is left for the checker."""
    maker = {name: position for position, node in enumerate(graph.node) for name in node.output if name}
    needs = {
        position: {maker[name] for name in reads(Node(node, 0)) if name in maker} - {position}
        for position, node in enumerate(graph.node)
    }
    if any(other > position for position, others in needs.items() for other in others):
        with contextlib.suppress(CycleError):
            order = list(TopologicalSorter(needs).static_order())
            nodes = [copy.copy(graph.node[position]) for position in order]
            del graph.node[:]
            graph.node.extend(nodes)


def _unknown_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    known = registry.schema_history()
    return [node for node in all_nodes(graph) if not node.domain and node.op_type not in known]


def _checked(model: onnx.ModelProto, place: Place) -> Graph:
    taken: set[str] = set()
    for position, node in enumerate(model.graph.node):
        while not node.name or node.name in taken:
            node.name = f"{node.name or node.op_type}_{position}"
        taken.add(node.name)
    # The checker demands shapes on the ports, though runtimes do not.
    shapeless = [
        port.type.tensor_type for port in (*model.graph.input, *model.graph.output) if _lacks_shape(port)
    ]
    # ONNX Runtime puts some operators of its own in the default domain.
    unknown = _unknown_nodes(model.graph)
    model.opset_import.append(helper.make_opsetid(_UNKNOWN_DOMAIN, 1))
    for node in unknown:
        node.domain = _UNKNOWN_DOMAIN
    try:
        for tensor_type in shapeless:
            tensor_type.shape.SetInParent()
        onnx.checker.check_model(model)
    except Exception as error:
        raise place.error(f"not a valid graph at opset {Graph(model).opset}: {one_line(error)}") from error
    for tensor_type in shapeless:
        tensor_type.ClearField("shape")
    for node in unknown:
        node.domain = ""
    del model.opset_import[-1]
    graph = Graph(model)
    try:
        _ = graph.weights  # the checker lets a tensor hold too many bytes
    except ValueError as error:
        raise place.error(
            f"a stored tensor is damaged: {one_line(error)}. Export the model again."
        ) from error
    return graph


def _lacks_shape(port: onnx.ValueInfoProto) -> bool:
    return port.type.HasField("tensor_type") and not port.type.tensor_type.HasField("shape")


def with_outputs(graph: Graph, names: Item) -> Graph:
    ports = {port.name: port for port in graph.model.graph.output}
    for item in names.items():
        if item.text() not in ports:
            raise item.error(f"the graph has no output '{item.text()}'. {suggest(item.text(), ports)}")
    model = onnx.ModelProto()
    model.CopyFrom(graph.model)
    del model.graph.output[:]
    model.graph.output.extend(ports[item.text()] for item in names.items())
    return Graph(model)
