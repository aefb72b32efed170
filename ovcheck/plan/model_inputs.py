"""The inputs of a user's model: from files and arrays, or seeded."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import onnx

from ovcheck.errors import InputError, SourceLocation, suggest
from ovcheck.ir.container_types import innermost_type, is_container_port
from ovcheck.ir.graph import Graph, check_fit, declared_shape
from ovcheck.ir.schemas import numpy_type
from ovcheck.numerics import Array, containers, dtypes
from ovcheck.numerics.conversion import Overflow, checked_shape
from ovcheck.plan.given_inputs import GivenInputs
from ovcheck.plan.given_values import as_declared, type_text
from ovcheck.plan.input_choice import SeededInputs, tensor_port
from ovcheck.plan.input_search import InputSearch
from ovcheck.plan.stored_inputs import StoredInputs


@dataclass
class ModelInputs:
    """One value for each input of a model."""

    graph: Graph
    tensors: dict[str, Array] = field(default_factory=dict)
    seeded: list[str] = field(default_factory=list)
    sizes: dict[str, int] = field(default_factory=dict)  # of the named dimensions
    chosen: dict[str, int] = field(default_factory=dict)  # those of `sizes` that the user did not give
    _sources: dict[str, str] = field(default_factory=dict)  # what gave each named dimension its size

    @property
    def ports(self) -> dict[str, onnx.ValueInfoProto]:
        return {port.name: port for port in self.graph.model.graph.input}

    def needs(self) -> str:
        """The sentence that lists the model's inputs, with which errors end."""
        needed = {name: port for name, port in self.ports.items() if name in self.graph.inputs}
        described = (f"{name} {type_text(port.type)}" for name, port in needed.items())
        return f"The model needs: {'; '.join(described) or 'no input'}."

    def add(self, name: str, values: Any, place: SourceLocation) -> None:
        """Takes the values as the input of that name, in the input's type."""
        if name not in self.ports:
            raise place.error(f"the model has no input '{name}'. {self.needs()}")
        if name in self.tensors:
            raise place.error(f"the input '{name}' is given twice. Remove one.")
        port = self.ports[name]
        _require_feedable(port)
        # The tensors of a sequence may differ along a named dimension.
        fit = partial(check_fit, tensor_port(port)) if is_container_port(port) else partial(self.fit, name)
        try:
            item = as_declared(values, port.type, place, partial(fit, place=place))
            self.tensors[name] = containers.wrap(item)
        except Overflow as overflow:
            raise place.error(f"'{name}' does not fit its dtype: {overflow}. {self.needs()}") from overflow

    def completed(self, seeded: Mapping[str, Array], chosen: dict[str, int]) -> "ModelInputs":
        """A copy that also has these seeded values and chosen sizes, with the inputs in the model's order."""
        tensors = {**self.tensors, **seeded}
        in_order = {name: tensors[name] for name in self.ports if name in tensors}
        sizes = {**self.sizes, **chosen}
        return replace(self, tensors=in_order, seeded=list(seeded), sizes=sizes, chosen=chosen)

    def fit(self, name: str, shape: tuple[int, ...], place: SourceLocation) -> None:
        """Raises InputError unless the shape fits the input, and binds the dimensions that have names."""
        port = tensor_port(self.ports[name])
        check_fit(port, shape, place)
        # Optimum gives a merged decoder an empty cache for the branch that does not run.
        is_unused = 0 in shape and not any(name in node.inputs for node in self.graph.nodes)
        for wanted, size in zip(declared_shape(port) or (), shape, strict=False):
            if isinstance(wanted, str) and wanted != "?" and (size or not is_unused):
                self.bind(wanted, size, f"'{name}'", place)

    def bind(self, dimension: str, size: int, source: str, place: SourceLocation) -> None:
        """Gives a named dimension its size. Raises InputError if it already has another size.

        Runtimes plan their memory on one name being one size, and may fail where it is two.
        """
        known = self.sizes.setdefault(dimension, size)
        first = self._sources.setdefault(dimension, source)
        if known != size:
            where = f"both {known} and {size} in {source}"
            if first != source:
                where = f"both {known}, as in {first}, and {size}, as in {source}"
            raise place.error(
                f"the dimension '{dimension}' cannot be {where}. Give it one size or, if they are meant to "
                f"differ, export the model with a name for each. {self.needs()}"
            )


def _require_feedable(port: onnx.ValueInfoProto) -> None:
    """Raises InputError unless a runner can be given values of the input's type."""
    code = innermost_type(port.type)
    if not code or not dtypes.is_supported(numpy_type(code)):
        raise InputError(
            f"the model's input '{port.name}' is {type_text(port.type)}, which ovcheck cannot feed. "
            "Cut the model after that input with onnx.utils.extract_model."
        )


def input_sets(graph: Graph, given: GivenInputs) -> list[ModelInputs]:
    """Reads the sets of inputs, in the order given. Raises InputError.

    With no file and no array, every input is seeded. Otherwise only those that have a given shape are.
    """
    empty = ModelInputs(graph)
    given_sets = StoredInputs(empty.ports, graph.inputs, empty.needs(), given.from_python).sets(given.sources)
    sets = []
    for number, given_values in enumerate(given_sets, 1):
        inputs = ModelInputs(graph)
        for name, values, place in given_values:
            inputs.add(name, values, place)
        shapes = _apply_shapes(inputs, given)
        missing = [name for name in graph.inputs if name not in inputs.tensors and name not in shapes]
        if missing and any(given.sources):
            which = f" for input set {number}" if len(given_sets) > 1 else ""
            raise _missing_input(inputs, missing[0], which, given.from_python)
        sets += _with_the_rest_seeded(inputs, shapes, given)
    return sets


def _with_the_rest_seeded(
    inputs: ModelInputs, shapes: Mapping[str, tuple[int, ...]], given: GivenInputs
) -> list[ModelInputs]:
    """The set, with a seeded value for each input that has none.

    If all are seeded and a flag among them chooses a branch, a second set takes the other branch.
    """
    names = [name for name in inputs.graph.inputs if name not in inputs.tensors]
    if not names:
        return [inputs.completed({}, {})]
    for name in names:
        _require_feedable(inputs.ports[name])
    seeded = SeededInputs(inputs.graph, names, given.seed, shapes, inputs.sizes)
    first = seeded.first_choice()
    for name in names:
        checked_shape(seeded.shape(name, first), SourceLocation("shapes" if given.from_python else "--shape"))
    search = InputSearch(seeded, inputs.tensors)
    choices = [search.run(first)]
    if not inputs.tensors and (other := search.other_branch(choices[0])):
        choices.append(other)
    return [
        inputs.completed({name: seeded.value(name, choice) for name in names}, choice.named_sizes)
        for choice in choices
    ]


def _missing_input(inputs: ModelInputs, name: str, which: str, from_python: bool) -> InputError:
    if from_python:
        return InputError(f"inputs= has no '{name}'{which}. Add it there, or to shapes=. {inputs.needs()}")
    return InputError(f"no --input gives '{name}'{which}. Add --input {name}=FILE.npy. {inputs.needs()}")


def _apply_shapes(inputs: ModelInputs, given: GivenInputs) -> dict[str, tuple[int, ...]]:
    """Binds the named dimensions that the given shapes set, and returns those of whole inputs, by input."""
    declared = (declared_shape(tensor_port(port)) or () for port in inputs.ports.values())
    dimensions = {size for shape in declared for size in shape} - {"?"}
    shapes = {}
    for name, sizes, place, _ in given.shapes:
        if name in inputs.tensors:
            option = "inputs=" if given.from_python else "--input"
            raise place.error(f"{option} gives '{name}' already. Remove one.")
        if name in inputs.graph.inputs:
            inputs.fit(name, sizes, place)
            shapes[name] = sizes
        elif name in dimensions and len(sizes) == 1:
            inputs.bind(name, sizes[0], str(place), place)
        else:
            hint = suggest(name, inputs.graph.inputs)
            raise place.error(f"the model has no input '{name}'. {hint} {inputs.needs()}")
    return shapes
