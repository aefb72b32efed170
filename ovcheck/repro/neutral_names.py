"""Gives a model's parts names that say nothing of it, and strips what its exporter noted."""

import copy
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
import onnx

from ovcheck.ir.graph import Graph, all_nodes, subgraphs
from ovcheck.ir.schemas import qualified
from ovcheck.numerics import Array, containers, dtypes

# These fields of any part hold stack traces, paths, authors and the like. No runtime computes with them.
_METADATA = (
    *("doc_string", "metadata_props", "denotation", "quantization_annotation", "training_info"),
    *("producer_name", "producer_version", "model_version", "configuration", "device_configurations"),
)
# The string attributes that hold a model's own words. All other string attributes choose a mode.
_WORDS = re.compile(
    r"(?:classlabels|keys|values?|cats|pool|default|string)_(?:strings?|vocabulary)|stopwords"
)
# These are regular expressions or separators. Those with several letters or digits in a row may hold words.
_PATTERNS = ("pattern", "tokenexp", "separators", "delimiter", "pad_value")
_HAS_A_WORD = re.compile(rb"[A-Za-z0-9\x80-\xff]{3}")
_CLASS_OF_CHARACTERS = re.compile(rb"a-z|A-Z|0-9|\\.")
_PUBLIC_DOMAIN = re.compile(r"|(?:ai\.onnx|com\.microsoft|com\.ms|org\.openvinotoolkit)\b.*")
# In a sentence, these are more likely to be plain words than a model's names, and they give nothing away.
_PLAIN_WORDS = re.compile(r".{0,2}|[\W\d]+|(?:in|out)puts?|data|shape|size|axes|axis|value|model|graph|node")

Proto = TypeVar("Proto", onnx.ModelProto, onnx.NodeProto)


class NeutralNames:
    """A node is called by its operator and position, and a tensor by its role and a number."""

    def __init__(self, *, keep_words: bool = False) -> None:
        """With `keep_words`, the strings that a model computes with stay as they are."""
        self._keep_words = keep_words
        self._names = {"": "", "?": "?"}
        self._counts = Counter[str]()

    def learn(self, graph: Graph) -> None:
        """Names all the parts of a graph, so that a subgraph cut from it later gets the same names."""
        for position, node in enumerate(graph.nodes):
            self._name_node(node.proto, position)
        for model in filter(None, (graph.model, graph.written)):
            self._name_tensors(model.graph)
            for function in model.functions:
                self.of(function.name, "Op")

    def add(self, name: str, neutral: str) -> None:
        """Gives a name this neutral one, unless it has one already."""
        self._names.setdefault(name, neutral)

    def of(self, name: str, role: str = "t") -> str:
        """The neutral name. A new one is `role` and a number, but an operator's name stands for itself."""
        if name not in self._names:
            self._counts[role] += 1
            self._names[name] = name if onnx.defs.has(name) else f"{role}{self._counts[role]}"
        return self._names[name]

    def in_text(self, text: str) -> str:
        """A name or a sentence with its names replaced, also inside longer names that a runtime made."""
        if text in self._names:
            return self._names[text]
        found = [name for name in self._names if name in text and not _PLAIN_WORDS.fullmatch(name)]
        if not found:
            return text
        longest_first = sorted(found, key=len, reverse=True)
        pattern = "|".join(re.escape(name) for name in longest_first)
        return re.sub(rf"(?<![A-Za-z])(?:{pattern})(?![A-Za-z])", lambda match: self._names[match[0]], text)

    def model(self, model: onnx.ModelProto) -> onnx.ModelProto:
        """A copy with neutral names and no metadata."""
        model = without_metadata(model)
        model.ClearField("domain")
        local = {function.name for function in model.functions}
        for part in _parts(model):
            self._rename(part, local)
        return model

    def node(self, node: onnx.NodeProto) -> onnx.NodeProto:
        """A copy of a lone node. Only its attributes are renamed: its other names come from its schema."""
        node = without_metadata(node)
        for attribute in node.attribute:
            for part in _parts(attribute):
                self._rename(part, functions=set())
        return node

    def strings(self, value: Array) -> Array:
        """A tensor or a container with neutral words in place of its strings, a map's keys included."""
        item = containers.with_tensors(containers.unwrap(value), self._in_tensor)
        if isinstance(item, dict):
            item = {self._text(key) if isinstance(key, str) else key: entry for key, entry in item.items()}
        return containers.wrap(item)

    def _in_tensor(self, tensor: Array) -> Array:
        if not dtypes.is_string(tensor.dtype):
            return tensor
        return np.array([self._text(text) for text in tensor.flat], object).reshape(tensor.shape)

    def _text(self, text: str) -> str:
        """The neutral word for a string. A sentence gets one for each word, so that they still match."""
        words = re.findall(r"\w+", text)
        if text in self._names or len(words) < 2:
            return self.of(text, "word")
        neutral_words = [self.of(word if word in self._names else word.lower(), "word") for word in words]
        # A runtime's message may quote the sentence, or a part of it, as it was written.
        self.add(text, " ".join(neutral_words))
        for word, neutral in zip(words, neutral_words, strict=True):
            if not onnx.defs.has(word):
                self.add(word, neutral)
        return self.of(text)

    def _name_node(self, node: onnx.NodeProto, position: int) -> None:
        op = node.op_type
        if not _PUBLIC_DOMAIN.fullmatch(node.domain):
            op = self.of(node.op_type, "Op")
            self.add(qualified(node.domain, node.op_type), f"{self._domain(node.domain)}.{op}")
        self.add(node.name, node.name if onnx.defs.has(node.name) else f"{op}_{position}")

    def _name_tensors(self, graph: onnx.GraphProto) -> None:
        for role, items in (("w", graph.initializer), ("x", graph.input), ("y", graph.output)):
            for item in items:
                self.of(item.name, role)
        for node in all_nodes(graph):
            self.of(node.name, "n")
            for name in node.output:
                self.of(name)
            for body in subgraphs(node):
                for item in (*body.initializer, *body.input):
                    self.of(item.name)
        for port in (*graph.input, *graph.output, *graph.value_info):
            for dimension in port.type.tensor_type.shape.dim:
                self.of(dimension.dim_param, "d")

    def _domain(self, domain: str) -> str:
        return domain if _PUBLIC_DOMAIN.fullmatch(domain) else self.of(domain, "local")

    def _word(self, word: bytes) -> bytes:
        return word if self._keep_words else self.of(word.decode(errors="replace"), "word").encode()

    def _pattern(self, pattern: bytes) -> bytes:
        may_hold_words = _HAS_A_WORD.search(_CLASS_OF_CHARACTERS.sub(b" ", pattern))
        return self._word(pattern) if may_hold_words else pattern

    def _rename(self, part: object, functions: set[str]) -> None:
        """Renames one message in place, and not those inside it. `functions` are the model's own."""
        match part:
            case onnx.GraphProto():
                part.name = "g"
            case onnx.ValueInfoProto():
                part.name = self.of(part.name)
            case onnx.TensorProto():
                part.name = self.of(part.name, "w")
                part.string_data[:] = map(self._word, list(part.string_data))
            case onnx.TensorShapeProto.Dimension() if part.dim_param:
                part.dim_param = self.of(part.dim_param, "d")
            case onnx.OperatorSetIdProto():
                part.domain = self._domain(part.domain)
            case onnx.AttributeProto():
                self._rename_attribute(part)
            case onnx.NodeProto():
                self._rename_node(part, functions)
            case onnx.FunctionProto():
                self._rename_function(part)

    def _rename_node(self, node: onnx.NodeProto, functions: set[str]) -> None:
        node.name = self.of(node.name, "n")
        if node.op_type in functions and not onnx.defs.has(node.op_type, node.domain):
            for attribute in node.attribute:
                attribute.name = self.of(attribute.name, "a")
            node.op_type = self.of(node.op_type, "Op")
        elif not _PUBLIC_DOMAIN.fullmatch(node.domain):
            node.op_type = self.of(node.op_type, "Op")
        self._rename_ports(node)

    def _rename_function(self, function: onnx.FunctionProto) -> None:
        function.name = self.of(function.name, "Op")
        function.attribute[:] = [self.of(name, "a") for name in function.attribute]
        for attribute in function.attribute_proto:
            attribute.name = self.of(attribute.name, "a")
        self._rename_ports(function)

    def _rename_ports(self, part: onnx.NodeProto | onnx.FunctionProto) -> None:
        part.domain = self._domain(part.domain)
        part.input[:] = [self.of(name) for name in part.input]
        part.output[:] = [self.of(name) for name in part.output]
        if part.overload:
            part.overload = self.of(part.overload, "v")

    def _rename_attribute(self, attribute: onnx.AttributeProto) -> None:
        if attribute.ref_attr_name:
            attribute.ref_attr_name = self.of(attribute.ref_attr_name, "a")
        if _WORDS.fullmatch(attribute.name) or attribute.name in _PATTERNS:
            neutral = self._pattern if attribute.name in _PATTERNS else self._word
            attribute.strings[:] = map(neutral, list(attribute.strings))
            if attribute.s:
                attribute.s = neutral(attribute.s)


def without_metadata(message: Proto) -> Proto:
    """A copy without the fields in which exporters leave their notes."""
    message = copy.copy(message)
    message.DiscardUnknownFields()
    for part in _parts(message):
        for name in _METADATA:
            if name in part.DESCRIPTOR.fields_by_name:
                part.ClearField(name)
    return message


def _parts(message: Any) -> Iterator[Any]:
    """The message and all those inside it. Each is yielded before its own parts are looked for."""
    yield message
    for field in message.DESCRIPTOR.fields:
        if field.message_type is None:
            continue
        value = getattr(message, field.name)
        if not hasattr(value, "DESCRIPTOR"):  # a repeated field
            for item in value:
                yield from _parts(item)
        elif message.HasField(field.name):
            yield from _parts(value)
