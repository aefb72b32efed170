"""A case's graph, from ONNX text."""

import copy
import re
from dataclasses import replace

import onnx

from ovcheck import limits
from ovcheck.casefile import pasted
from ovcheck.casefile.yaml_tree import TOO_DEEP, YamlNode
from ovcheck.errors import one_line, read_each, suggest
from ovcheck.ir.graph import Graph

_HEADER = re.compile(r"\A\s*<[^>]*>")


def header_opset(item: YamlNode) -> int | None:
    """The opset in a model header, such as `onnx.printer` puts before the graph."""
    header = _HEADER.match(item.text())
    opset = re.search(r'"(?:ai\.onnx)?"\s*:\s*(\d{1,3})', header[0]) if header else None
    return int(opset[1]) if opset else None


def parse_text(item: YamlNode) -> onnx.GraphProto:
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
        odd = pasted.odd_character("".join(text.split("\n")[int(line[1]) - 1 :][:1]) if line else text)
        raise place.error(
            f"not valid ONNX text. {odd}"
            if odd
            else f"not valid ONNX text: {message.split(']', 1)[-1].strip()}"
        ) from error


def with_outputs(graph: Graph, names: YamlNode) -> Graph:
    ports: dict[str, onnx.ValueInfoProto] = {port.name: port for port in graph.model.graph.output}

    def port(item: YamlNode) -> onnx.ValueInfoProto:
        if item.text() not in ports:
            raise item.error(f"the graph has no output '{item.text()}'. {suggest(item.text(), ports)}")
        return ports[item.text()]

    model = copy.copy(graph.model)
    del model.graph.output[:]
    model.graph.output.extend(read_each(port, [names] if str(names.value) in ports else names.items()))
    return replace(graph, model=model)
