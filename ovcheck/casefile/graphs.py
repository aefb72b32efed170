"""A case's graph, from ONNX text."""

import copy
import re
from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches

import onnx
import onnx.parser

from ovcheck.casefile import pasted
from ovcheck.casefile.graph_lines import constant_places, graph_places
from ovcheck.casefile.yaml_tree import TOO_DEEP, YamlNode
from ovcheck.errors import InputError, Mistakes, SourceLocation, one_line, read_each, suggest
from ovcheck.ir import onnxruntime_schemas
from ovcheck.ir.external_data import external_tensors
from ovcheck.ir.graph import Graph, all_nodes
from ovcheck.ir.onnx_text import nests_too_deep
from ovcheck.ir.packing import first_result
from ovcheck.ir.schemas import qualified
from ovcheck.ir.text_constants import settle, text_constants

_NEAR_MISS = 0.8  # two swapped letters of five


def read_text(item: YamlNode) -> onnx.ModelProto:
    """The header, graph and functions in a case's ONNX text, with its constants packed. Raises InputError."""
    model = _parsed(item)
    mistakes = Mistakes()
    places = constant_places(item) | graph_places(item)
    for name, tensor in text_constants(model):
        with mistakes:
            settle(name, tensor, places.get(name, item.place))
    for tensor in external_tensors(model):
        message = "a graph's tensor cannot be in a file. Write its values, or use the key 'model'."
        mistakes.add(places.get(tensor.name, item.place).error(message))
    for owner in (model.graph, *model.functions):
        for node in all_nodes(owner):
            place = places.get(first_result(node), item.place)
            mistakes.add(*map(place.error, _misspelled(node)))
    mistakes.check()
    return model


def _misspelled(node: onnx.NodeProto) -> Iterator[str]:
    """A sentence on each unknown attribute that is close to a known name, for ONNX Runtime's own operators.

    Any other unknown attribute may belong to a later release.
    """
    op = qualified(node.domain, node.op_type)
    if op not in onnxruntime_schemas.OPERATORS:
        return
    known = onnxruntime_schemas.schema(op).attributes
    written = [item.name for item in node.attribute]
    unused = {name.lower(): name for name in known if name not in written}
    for name in written:
        if name not in known:
            near = get_close_matches(name.lower()[:100], unused, n=1, cutoff=_NEAR_MISS)
            if near:
                yield f"{op} has no attribute '{name}'. Did you mean {unused[near[0]]}?"


def _parsed(item: YamlNode) -> onnx.ModelProto:
    text = item.text()
    if nests_too_deep(text):
        raise item.error(TOO_DEEP)
    try:
        return onnx.parser.parse_model(text)
    except Exception as error:
        raise _syntax_error(item.place, text, one_line(error)) from error


def _syntax_error(place: SourceLocation, text: str, message: str) -> InputError:
    """The parser's message at the line that it names, or the odd character that is to blame there."""
    suspect = text
    if match := re.search(r"line: (\d+)", message):
        number = int(match[1])
        lines = text.split("\n")
        suspect = lines[number - 1] if number <= len(lines) else ""
        if len(lines) > 1:  # text of several lines starts on the line below its key
            place = replace(place, line=place.line + number)
    if odd := pasted.odd_character(suspect):
        return place.error(f"not valid ONNX text. {odd}")
    return place.error(f"not valid ONNX text: {message.split(']', 1)[-1].strip()}")


def with_outputs(graph: Graph, names: YamlNode) -> Graph:
    """The graph with only the outputs that are named. Raises InputError."""
    ports: dict[str, onnx.ValueInfoProto] = {port.name: port for port in graph.model.graph.output}

    def port(item: YamlNode) -> onnx.ValueInfoProto:
        if item.text() not in ports:
            raise item.error(f"the graph has no output '{item.text()}'. {suggest(item.text(), ports)}")
        return ports[item.text()]

    is_one_name = str(names.value) in ports  # even if it holds a comma
    chosen = read_each(port, [names] if is_one_name else names.items())
    model = copy.copy(graph.model)
    del model.graph.output[:]
    model.graph.output.extend(chosen)
    return replace(graph, model=model)
