"""The inputs of a user's model: from files and arrays, or seeded."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import onnx

from ovcheck.errors import InputError, SourceLocation, suggest
from ovcheck.ir.container_types import innermost_type
from ovcheck.ir.graph import Graph, check_fit, declared_shape
from ovcheck.ir.schemas import numpy_type
from ovcheck.ir.tensor_files import read_tensors
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.conversion import Overflow, as_tensor, checked_shape, convert
from ovcheck.plan.given_inputs import GivenInputs
from ovcheck.plan.input_choice import SeededInputs, tensor_port
from ovcheck.plan.input_search import InputSearch
from ovcheck.plan.seeded_values import seeded_floats as seeded_floats

NamedTensor = tuple[str, Array, SourceLocation]  # an input's name, its value, and where that came from


@dataclass
class ModelInputs:
    """One value for each input of a model."""

    graph: Graph
    tensors: dict[str, Array] = field(default_factory=dict)
    seeded: list[str] = field(default_factory=list)
    sizes: dict[str, int] = field(default_factory=dict)  # of the named dimensions
    _sources: dict[str, str] = field(default_factory=dict)  # what gave each named dimension its size

    @property
    def ports(self) -> dict[str, onnx.ValueInfoProto]:
        return {port.name: port for port in self.graph.model.graph.input}

    def needs(self) -> str:
        """The sentence that lists the model's inputs, with which errors end."""
        needed = {name: port for name, port in self.ports.items() if name in self.graph.inputs}
        described = (f"{name} {_type_text(port.type)}" for name, port in needed.items())
        return f"The model needs: {'; '.join(described) or 'no input'}."

    def add(self, name: str, tensor: Array, place: SourceLocation) -> None:
        """Takes a tensor as the input of that name, in the input's dtype."""
        if name not in self.ports:
            raise place.error(f"the model has no input '{name}'. {self.needs()}")
        if name in self.tensors:
            raise place.error(f"the input '{name}' is given twice. Remove one.")
        self.fit(name, tensor.shape, place)
        try:
            self.tensors[name] = convert(tensor, _dtype(self.ports[name]), place)
        except Overflow as overflow:
            raise place.error(f"'{name}' does not fit its dtype: {overflow}. {self.needs()}") from overflow

    def fit(self, name: str, shape: tuple[int, ...], place: SourceLocation) -> None:
        """Raises InputError unless the shape fits the input, and binds the dimensions that have names."""
        port = tensor_port(self.ports[name])
        check_fit(port, shape, place)
        for wanted, size in zip(declared_shape(port) or (), shape, strict=False):
            if isinstance(wanted, str) and wanted != "?":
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


def _dtype(port: onnx.ValueInfoProto) -> DType:
    """The dtype of a tensor, or of the tensors in a container. Raises InputError if it cannot be fed."""
    code = innermost_type(port.type)
    if not code or not dtypes.is_supported(numpy_type(code)):
        raise InputError(
            f"the model's input '{port.name}' is {_type_text(port.type)}, which ovcheck cannot feed. "
            "Cut the model after that input with onnx.utils.extract_model."
        )
    return numpy_type(code)


def _type_text(kind: onnx.TypeProto) -> str:
    match kind.WhichOneof("value"):
        case "sequence_type":
            return f"a sequence of {_type_text(kind.sequence_type.elem_type)}"
        case "optional_type":
            return f"an optional {_type_text(kind.optional_type.elem_type)}"
        case "map_type":
            keys, values = (numpy_type(code) for code in (kind.map_type.key_type, innermost_type(kind)))
            return f"a map from {dtypes.name_of(keys)} to {dtypes.name_of(values)}"
        case "sparse_tensor_type":
            return "a sparse tensor"
    if not kind.tensor_type.elem_type:
        return "of no known type"
    dtype = dtypes.name_of(numpy_type(kind.tensor_type.elem_type))
    shape = declared_shape(onnx.ValueInfoProto(type=kind))
    return f"{dtype} of any shape" if shape is None else f"{dtype}[{', '.join(map(str, shape))}]"


def one_input_set(graph: Graph, given: GivenInputs) -> ModelInputs:
    """Reads all the files and arrays as one set of inputs. Raises InputError.

    With no file and no array, every input is seeded. Otherwise only those that have a given shape are.
    """
    inputs = ModelInputs(graph)
    for arrays in given.arrays:
        for name, values in arrays.items():
            place = SourceLocation(f"inputs[{name!r}]")
            inputs.add(name, as_tensor(values, place), place)
    for text in given.files:
        for name, tensor, place in _read_file(inputs, text, given.from_python):
            inputs.add(name, tensor, place)
    _seed_the_rest(inputs, given)
    inputs.tensors = {name: inputs.tensors[name] for name in inputs.ports if name in inputs.tensors}
    return inputs


def input_sets(graph: Graph, given: GivenInputs) -> list[ModelInputs]:
    """Reads several sets: each dict of arrays is one, and a file that gives an input again starts another."""
    sets = [one_input_set(graph, given._replace(files=(), arrays=[arrays])) for arrays in given.arrays]
    if given.files or not sets:
        for files in _files_by_set(graph, given):
            sets.append(one_input_set(graph, given._replace(files=files, arrays=())))
    return sets


def _files_by_set(graph: Graph, given: GivenInputs) -> list[list[str]]:
    groups: list[list[str]] = [[]]
    taken: set[str] = set()
    for text in given.files:
        names = {name for name, _, _ in _read_file(ModelInputs(graph), text, given.from_python)}
        if not taken.isdisjoint(names):
            groups.append([])
            taken.clear()
        groups[-1].append(text)
        taken |= names
    return groups


def _read_file(inputs: ModelInputs, text: str, from_python: bool) -> Iterator[NamedTensor]:
    """The tensors that one FILE, NAME=FILE or folder gives."""
    place = SourceLocation(f"inputs={text!r}" if from_python else f"--input {text}")
    name = _name_before_file(inputs, text, place)
    path = Path(text.removeprefix(f"{name}=") if name else text).expanduser()
    if name:
        yield name, _named_tensor(read_tensors(path, place), name, place), place
    elif path.is_dir():
        yield from _read_data_set(inputs, path, place)
    else:
        tensors = read_tensors(path, place)
        for stored_name, tensor in tensors.items():
            if input_name := _input_for(inputs, stored_name, len(tensors)):
                yield input_name, tensor, place
            elif not stored_name:
                example = f"inputs='NAME={text}'" if from_python else f"--input NAME={text}"
                raise place.error(f"say which input it is, as in {example}. {inputs.needs()}")
            elif not tensors.keys() >= set(inputs.graph.inputs):
                # Only in a file that has all the inputs is an extra tensor taken for a label or an output.
                raise place.error(f"the model has no input '{stored_name}'. {inputs.needs()}")


def _name_before_file(inputs: ModelInputs, text: str, place: SourceLocation) -> str:
    """The NAME of NAME=FILE, or "" for a bare path. Names and paths may both hold an equals sign."""
    names = [name for name in inputs.ports if text.startswith(f"{name}=")]
    if names:
        return max(names, key=len)
    unknown = text.rpartition("=")[0]
    if unknown and not Path(text).exists():
        raise place.error(f"the model has no input '{unknown}'. {inputs.needs()}")
    return ""


def _named_tensor(tensors: Mapping[str, Array], name: str, place: SourceLocation) -> Array:
    """The file's tensor of that name, or else its only one."""
    if name in tensors:
        return tensors[name]
    if len(tensors) != 1:
        raise place.error(f"the file holds {', '.join(tensors) or 'nothing'}. Name one array '{name}'.")
    (tensor,) = tensors.values()
    return tensor


def _input_for(inputs: ModelInputs, stored_name: str, tensors_in_file: int) -> str | None:
    """The input that a file's tensor is for: by its name, as the only one, or by numpy's arr_0 and so on."""
    needed = inputs.graph.inputs
    if stored_name in inputs.ports:
        return stored_name
    if len(needed) == tensors_in_file == 1:
        return needed[0]
    numbered = re.fullmatch(r"arr_(\d+)", stored_name)
    if numbered and int(numbered[1]) < len(needed):
        return needed[int(numbered[1])]
    return None


def _read_data_set(inputs: ModelInputs, folder: Path, place: SourceLocation) -> Iterator[NamedTensor]:
    """Reads input_0.pb, input_1.pb and so on: by their stored names if the model has them, else by number."""
    numbered = {}
    for path in folder.iterdir():
        if match := re.fullmatch(r"input_(\d+)\.pb", path.name):
            numbered[int(match[1])] = path
    if not numbered:
        raise place.error("the folder has no input_0.pb. Name one test_data_set folder, or a file.")
    for number, path in sorted(numbered.items()):
        ((name, tensor),) = read_tensors(path, place).items()
        if name not in inputs.ports and number < len(inputs.graph.inputs):
            name = inputs.graph.inputs[number]
        yield name or path.stem, tensor, SourceLocation(str(path))


def _seed_the_rest(inputs: ModelInputs, given: GivenInputs) -> None:
    """Gives a seeded value to each input that has none."""
    shapes = _apply_shapes(inputs, given)
    names = [name for name in inputs.graph.inputs if name not in inputs.tensors]
    if not names:
        return
    for name in names:
        if name not in shapes and (given.files or any(given.arrays)):
            raise _missing_input(inputs, name, given.from_python)
        _dtype(inputs.ports[name])
    seeded = SeededInputs(inputs.graph, names, given.seed, shapes, dict(inputs.sizes))
    choice = seeded.first_choice()
    for name in names:
        checked_shape(
            seeded.shape(name, choice), SourceLocation("shapes" if given.from_python else "--shape")
        )
    choice = InputSearch(seeded, inputs.tensors).run(choice)
    inputs.tensors |= {name: seeded.value(name, choice) for name in names}
    inputs.sizes |= {name: size for name, size in choice.sizes.items() if isinstance(name, str)}
    inputs.seeded = names


def _missing_input(inputs: ModelInputs, name: str, from_python: bool) -> InputError:
    if from_python:
        return InputError(f"inputs= has no '{name}'. Add it there, or to shapes=. {inputs.needs()}")
    return InputError(f"no --input gives '{name}'. Add --input {name}=FILE.npy. {inputs.needs()}")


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
