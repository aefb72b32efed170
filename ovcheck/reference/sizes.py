"""Finds a graph's arithmetic on sizes, which noise would turn into other shapes."""

from collections.abc import Iterator

from ovcheck.ir.graph import Graph, Subject, bodies
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import numpy_type
from ovcheck.numerics import dtypes
from ovcheck.operators.registry import operator
from ovcheck.operators.signature import shape_inputs


def size_arithmetic(graph: Graph) -> set[str]:
    """The results that decide a shape, and those that turn sizes and constants into an index or a choice."""
    nodes = list(_at_every_depth(graph))
    choices = {name for node in nodes if _gives_a_choice(node) for name in node.inputs}
    return _upstream(nodes, _fixing_shapes(nodes)) | (_upstream(nodes, choices) & _free_of_data(graph, nodes))


def sizes(subject: Subject) -> set[str]:
    """The tensors that decide a shape element by element. What is summed up into a size is data."""
    nodes = list(_at_every_depth(subject))
    return _upstream([node for node in nodes if _is_by_element(node)], _fixing_shapes(nodes))


def _fixing_shapes(nodes: list[Node]) -> set[str]:
    """The tensors that some node takes as a shape."""
    return {name for node in nodes for name in shape_inputs(node)}


def _is_by_element(node: Node) -> bool:
    """Whether each element of its result follows from single elements of its inputs."""
    record = operator(node.op)
    return record.numerics.elementwise or record.in_graphs.keeps_values or record.in_graphs.carries_sizes


def _at_every_depth(subject: Subject) -> Iterator[Node]:
    for node in subject.nodes:
        for body in bodies(node).values():
            yield from _at_every_depth(body)
        yield node


def _gives_a_choice(node: Node) -> bool:
    """Whether it may make an integer or a boolean of a float."""
    numerics = operator(node.op).numerics
    if numerics.casts and "to" in node.attributes:
        target = node.attributes["to"]
        return isinstance(target, int) and not dtypes.is_float(numpy_type(target))
    return numerics.casts or numerics.compares


def _upstream(nodes: list[Node], names: set[str]) -> set[str]:
    """Those tensors, and all whose values go into them."""
    found = set(names)
    for node in reversed(nodes):
        if not operator(node.op).in_graphs.measures and not found.isdisjoint(filter(None, node.outputs)):
            found.update(node.inputs)
    return found


def _free_of_data(graph: Graph, nodes: list[Node]) -> set[str]:
    """The tensors that follow from sizes and constants alone."""
    found = {"", *graph.weights}
    for node in nodes:
        for body in bodies(node).values():
            found.update(body.weights)
    for node in nodes:
        if operator(node.op).in_graphs.measures or (found.issuperset(node.inputs) and not bodies(node)):
            found.update(node.outputs)
    return found
