"""Rewrites what ONNX Runtime loads against the spec, into the valid model that it takes it for."""

import contextlib
import copy
import heapq
from collections import Counter
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, checker, helper, numpy_helper

from ovcheck.ir import onnxruntime_schemas, schemas
from ovcheck.ir.graph import all_graphs, all_nodes, reads
from ovcheck.ir.node import Node
from ovcheck.ir.sparse import dense, values_and_positions
from ovcheck.ir.structure import in_node
from ovcheck.ir.weights import is_external

_ML_DOMAIN = "ai.onnx.ml"
_TYPED_FIELDS = ("float_data", "int32_data", "int64_data", "double_data", "uint64_data")
_CONSTANT_DTYPES: dict[int, type] = {
    AttributeProto.FLOAT: np.float32,
    AttributeProto.FLOATS: np.float32,
    AttributeProto.INT: np.int64,
    AttributeProto.INTS: np.int64,
    AttributeProto.STRING: object,
    AttributeProto.STRINGS: object,
}


def repair_imports(model: onnx.ModelProto) -> Iterator[str]:
    """Imports each domain that the graph uses exactly once. Yields a sentence on each breach."""
    nodes = list(all_nodes(model.graph))
    in_functions = [item for owner in model.functions for item in (*owner.opset_import, *all_nodes(owner))]
    for item in (*model.opset_import, *nodes, *in_functions):
        if item.domain == "ai.onnx":
            item.domain = ""
    versions = {item.domain: item.version for item in model.opset_import}  # the last counts
    if any(item.version != versions[item.domain] for item in model.opset_import):
        yield "a domain is imported at two opsets"
    if not versions:  # no runtime loads that
        return
    for node in nodes:
        if node.domain not in versions:
            versions[node.domain] = _assumed_opset(node.domain, nodes)
            yield in_node(node, f"the domain '{node.domain or 'ai.onnx'}' has no opset import")
    del model.opset_import[:]
    for domain, version in versions.items():
        model.opset_import.add(domain=domain, version=version)


def _assumed_opset(domain: str, nodes: list[onnx.NodeProto]) -> int:
    """The opset of a domain that is not imported. ONNX Runtime takes the newest that it has."""
    if domain == _ML_DOMAIN:
        return onnx.defs.onnx_ml_opset_version()
    if domain:
        return 1
    ops = {node.op_type for node in nodes if not node.domain and onnx.defs.has(node.op_type)}
    return max([schemas.DEFAULT_OPSET_CEILING, *map(schemas.default_opset, ops)])


def repair_graph(model: onnx.ModelProto, opset: int) -> Iterator[str]:
    """Repairs the nodes, weights and ports. Yields a sentence on each breach.

    Raises ValueError if a sparse tensor is damaged.
    """
    graph = model.graph
    yield from _keep_last_metadata(model)
    for part in all_graphs(graph):
        yield from _repair_constants(part, opset)
        yield from _drop_ignored_attributes(part, opset)
        yield from _repair_sparse_weights(part)
    yield from _keep_last_definitions(graph)
    yield from _repair_weights(graph)
    yield from _type_the_ports(graph)
    yield from _put_in_order(graph)
    for name, count in Counter(node.name for node in graph.node).items():
        if name and count > 1:  # loading names the nodes anew
            yield f"the name '{name}' is given to more than one node"


def _keep_last_metadata(model: onnx.ModelProto) -> Iterator[str]:
    entries = {entry.key: entry.value for entry in model.metadata_props}
    if len(entries) < len(model.metadata_props):
        helper.set_model_props(model, entries)
        yield "its metadata has a key twice"


def _is_constant(node: onnx.NodeProto) -> bool:
    return node.op_type == "Constant" and not node.domain and len(node.output) == 1


def _repair_constants(graph: onnx.GraphProto, opset: int) -> Iterator[str]:
    """Gives each Constant a plain tensor, if its value is sparse or is in an attribute that its opset lacks.

    ONNX Runtime makes a weight of a Constant's first attribute, and never holds the node to its schema.
    """
    schema = schemas.schema_at("Constant", opset)
    allowed = schema.attributes if schema else {}
    for node in graph.node:
        if not _is_constant(node) or not node.attribute:
            continue
        first = node.attribute[0]
        is_valid = len(node.attribute) == 1 and first.name in allowed
        if is_valid and first.type != AttributeProto.SPARSE_TENSOR:
            continue
        if (tensor := _constant_tensor(first)) is not None:
            if not is_valid:
                names = ", ".join(item.name for item in node.attribute)
                yield in_node(node, f"Constant at opset {opset} cannot have the attributes [{names}]")
            value = helper.make_attribute("value", tensor)
            del node.attribute[:]
            node.attribute.append(value)


def _constant_tensor(attribute: AttributeProto) -> onnx.TensorProto | None:
    """The attribute's value as a tensor, if it is of a kind that a Constant can hold."""
    if attribute.type == AttributeProto.TENSOR:
        return attribute.t
    if attribute.type == AttributeProto.SPARSE_TENSOR:
        return numpy_helper.from_array(dense(attribute.sparse_tensor))
    if attribute.type in _CONSTANT_DTYPES:
        value = helper.get_attribute_value(attribute)
        return numpy_helper.from_array(np.array(value, _CONSTANT_DTYPES[attribute.type]))
    return None


def _drop_ignored_attributes(graph: onnx.GraphProto, opset: int) -> Iterator[str]:
    """Drops the unknown attributes of a standard operator before its first opset. The kernel ignores them."""
    for node in graph.node:
        op = node.op_type
        if node.domain or op not in onnxruntime_schemas.EARLY or schemas.schema_at(op, opset):
            continue
        known = schemas.schema_history(op)[0].attributes
        for position, attribute in reversed(list(enumerate(node.attribute))):
            if attribute.name not in known:
                yield in_node(node, f"{op} has no attribute '{attribute.name}'")
                del node.attribute[position]


def _repair_sparse_weights(graph: onnx.GraphProto) -> Iterator[str]:
    """Gives each sparse weight indices of int64 in rising order."""
    for sparse in graph.sparse_initializer:
        values, positions = values_and_positions(sparse)
        try:
            checker.check_sparse_tensor(sparse)
        except checker.ValidationError:
            name = sparse.values.name
            order = np.argsort(positions)
            sparse.values.CopyFrom(numpy_helper.from_array(values[order], name))
            sparse.indices.CopyFrom(numpy_helper.from_array(positions[order]))
            yield f"the indices of the sparse weight '{name}' are not int64 in rising order"


def _keep_last_definitions(graph: onnx.GraphProto) -> Iterator[str]:
    """Keeps the last of the weights that share a name: the dense ones, then Constants, then sparse ones."""
    constants = [(at, node.output[0]) for at, node in enumerate(graph.node) if _is_constant(node)]
    groups: list[tuple[Any, list[tuple[int, str]]]] = [
        (graph.sparse_initializer, list(enumerate(item.values.name for item in graph.sparse_initializer))),
        (graph.node, constants),
        (graph.initializer, list(enumerate(item.name for item in graph.initializer))),
    ]
    seen = Counter[str]()
    for items, names in groups:
        for position, name in reversed(names):
            seen[name] += 1
            if seen[name] > 1:
                del items[position]
    made_by_constants = {name for _, name in constants}
    for position, port in reversed(list(enumerate(graph.input))):
        if port.name in made_by_constants:
            seen[port.name] += 1
            del graph.input[position]
    for name, count in seen.items():
        if count > 1:
            yield f"the name '{name}' is given to more than one tensor"


def _repair_weights(graph: onnx.GraphProto) -> Iterator[str]:
    """Drops the damaged weights that nothing reads, and the values that raw data overrides."""
    used = {name for node in all_nodes(graph) for name in node.input if name}
    used.update(port.name for part in all_graphs(graph) for port in (*part.input, *part.output))
    for position, tensor in reversed(list(enumerate(graph.initializer))):
        if is_external(tensor):
            continue
        filled = [field for field in _TYPED_FIELDS if getattr(tensor, field)]
        if filled and tensor.HasField("raw_data"):
            for field in filled:
                tensor.ClearField(field)
            yield f"the weight '{tensor.name}' holds its values twice"
        if tensor.name not in used and not _is_sound(tensor):
            yield f"the weight '{tensor.name}', which nothing reads, is damaged"
            del graph.initializer[position]


def _is_sound(tensor: onnx.TensorProto) -> bool:
    try:
        checker.check_tensor(tensor)
        numpy_helper.to_array(tensor)
    except (checker.ValidationError, ValueError, TypeError, KeyError):
        return False
    return bool(tensor.name)


def _type_the_ports(graph: onnx.GraphProto) -> Iterator[str]:
    """Gives an input with no type that of its default value. An output's type is left to inference."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for port in graph.input:
        if lacks_type(port) and port.name in stored:
            tensor = stored[port.name]
            port.type.CopyFrom(helper.make_tensor_type_proto(tensor.data_type, tensor.dims))
            yield f"the input '{port.name}' has no type"
    for port in filter(lacks_type, graph.output):
        yield f"the output '{port.name}' has no type"


def lacks_type(port: onnx.ValueInfoProto) -> bool:
    return port.type.WhichOneof("value") is None


def _put_in_order(graph: onnx.GraphProto) -> Iterator[str]:
    """Sorts the nodes, so that each comes after the nodes whose results it reads.

    They keep the file's order as far as they can. A graph with a cycle is not changed.
    """
    maker_position = {
        name: position for position, node in enumerate(graph.node) for name in node.output if name
    }
    # For each node's position, the positions of the other nodes whose results it reads.
    read_from: dict[int, set[int]] = {}
    for position, node in enumerate(graph.node):
        names_read = reads(Node(node, opsets={}))  # what a node reads depends on no opset
        read_positions = {maker_position[name] for name in names_read if name in maker_position}
        read_from[position] = read_positions - {position}
    early = [reader for reader, makers in read_from.items() if max(makers, default=0) > reader]
    if early:
        with contextlib.suppress(CycleError):
            nodes = [copy.copy(graph.node[position]) for position in _lowest_first(read_from)]
            yield in_node(graph.node[early[0]], "an input comes from a later node")
            del graph.node[:]
            graph.node.extend(nodes)


def _lowest_first(read_from: dict[int, set[int]]) -> Iterator[int]:
    """A topological order that always takes the lowest position that is ready. Raises CycleError."""
    sorter = TopologicalSorter(read_from)
    sorter.prepare()
    ready: list[int] = []
    while sorter.is_active():
        for position in sorter.get_ready():
            heapq.heappush(ready, position)
        position = heapq.heappop(ready)
        sorter.done(position)
        yield position
