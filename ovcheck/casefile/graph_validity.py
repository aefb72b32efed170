"""Tells a graph's mistakes from what only some of its data brings about."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import onnx

from ovcheck.casefile.case import Case
from ovcheck.errors import InputError, Mistakes, SourceLocation
from ovcheck.ir.graph import Graph, declared_shape, has_shape
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import numpy_type
from ovcheck.numerics import Array, dtypes
from ovcheck.operators.registry import operator
from ovcheck.operators.validity import Invalid
from ovcheck.plan.points import Block, Points
from ovcheck.reference.validator import Validator


@dataclass
class GraphCheck:
    """Collects a graph's mistakes over the points that it is shown.

    A node is a mistake if it is valid at no point, or invalid for a setting or shape as written.
    """

    case: Case
    graph: Graph
    validator: Validator
    _misdeclared: dict[str, list[InputError]] = field(default_factory=dict)  # empty once an output fits

    @cached_property
    def _origins(self) -> dict[str, str]:
        """The graph's input whose values each tensor holds unchanged."""
        origins = {port.name: port.name for port in self.graph.model.graph.input}
        for node in self.graph.nodes:
            if operator(node.op).in_graphs.keeps_values and node.inputs[0] in origins:
                origins[node.outputs[0]] = origins[node.inputs[0]]
        return origins

    @property
    def settings(self) -> set[str]:
        """The inputs whose values have mattered so far."""
        return {self._origins[name] for name in self.validator.read if name in self._origins}

    def point(self, block: Block) -> None:
        """Looks at one point. Raises InputError only if its inputs disagree on a named dimension."""
        Mistakes(_dimensions_at_odds(self.case, self.graph, block.tensors)).check()
        if self.case.larger:
            return
        outputs = self.validator.walk(self.graph, block.tensors)
        place = self.case.place_of("graph", "model")
        for port in self.graph.model.graph.output:
            has_fitted = self._misdeclared.get(port.name) == []
            if port.name in outputs and not has_fitted:
                errors = _against_declaration(self.graph, port, outputs[port.name], place)
                self._misdeclared[port.name] = list(errors)

    def mistakes(self, points: Points) -> list[InputError]:
        """The mistakes that the points so far have shown."""
        written = {*self.settings, *points.mixed_shapes} if self.case.inputs else set()
        first: dict[Node, Invalid] = {}
        for invalid in self.validator.invalid:
            operands = (self._origins.get(name) for name in invalid.node.inputs)
            if invalid.node not in self.validator.valid or not written.isdisjoint(operands):
                first.setdefault(invalid.node, invalid)
        place = self.case.place_of("graph", "model")
        advice = ""
        if self.settings and not self.case.inputs:
            advice = " The case has no 'inputs', so its values are random. Add them."
        errors = []
        for node, invalid in first.items():
            for violation in invalid.violations:
                errors.append(self.graph.mistake(node.proto, place, violation.message + advice))
        for of_one_output in self._misdeclared.values():
            errors += of_one_output
        return errors


def _dimensions_at_odds(case: Case, graph: Graph, tensors: Mapping[str, Array]) -> Iterator[InputError]:
    """A mistake for each named dimension whose size differs from the first size that had this name.

    An optimizer may assume that equal names mean equal sizes, so a provider would not be to blame.
    """
    first: dict[str, tuple[str, int]] = {}
    for port in graph.model.graph.input:
        shape = tensors[port.name].shape if port.name in tensors else ()
        for name, size in zip(declared_shape(port) or (), shape, strict=False):
            if not isinstance(name, str) or name == "?":
                continue
            other, wanted = first.setdefault(name, (port.name, size))
            if size != wanted:
                written = {str(key).lower(): spec.place for key, spec in case.inputs.items()}
                place = written.get(port.name.lower()) or case.place_of("inputs", "shape", "graph", "model")
                yield place.error(
                    f"'{port.name}' needs the size {wanted} for {name}, as '{other}' has, and has "
                    f"{size}. Change it, or give the dimension another name."
                )


def _against_declaration(
    graph: Graph, port: onnx.ValueInfoProto, result: Array, place: SourceLocation
) -> Iterator[InputError]:
    """The mistake, if there is one, in the dtype or the shape that an output is declared with."""
    code = port.type.tensor_type.elem_type
    place = graph.places.get("", place)
    if code and numpy_type(code) != result.dtype and result.dtype in dtypes.TYPES:
        declared, found = numpy_type(code).name, result.dtype.name
        yield place.error(f"the output '{port.name}' is declared as {declared}, and is {found}. Change one.")
    elif not has_shape(port, result.shape) and not graph.must_load:
        sizes = ", ".join(map(str, declared_shape(port) or ()))
        yield place.error(
            f"the output '{port.name}' is declared with the shape [{sizes}], and has {list(result.shape)}. "
            "Change one."
        )
