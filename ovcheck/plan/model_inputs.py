"""The inputs for `ovcheck model`: from the user's files, or seeded."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from ovcheck.errors import InputError, SourceLocation, suggest
from ovcheck.ir.graph import Graph, check_fit, declared_shape, known_shape
from ovcheck.ir.schemas import numpy_type
from ovcheck.ir.tensor_files import read_tensors
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.conversion import Overflow, as_tensor, checked_shape, convert
from ovcheck.numerics.sources import Seeded
from ovcheck.operators.registry import operator


@dataclass
class ModelInputs:
    graph: Graph
    tensors: dict[str, Array] = field(default_factory=dict)
    seeded: list[str] = field(default_factory=list)
    sizes: dict[str, int] = field(default_factory=dict)  # of the named dimensions
    _sources: dict[str, str] = field(default_factory=dict)  # what gave each of those its size

    @property
    def ports(self) -> dict[str, onnx.ValueInfoProto]:
        return {port.name: port for port in self.graph.model.graph.input}

    def needs(self) -> str:
        needed = {name: port for name, port in self.ports.items() if name in self.graph.inputs}
        described = (f"{name} {_dtype(port).name}{_shape_text(port)}" for name, port in needed.items())
        return f"The model needs: {'; '.join(described) or 'no input'}."

    def add(self, name: str, tensor: Array, place: SourceLocation) -> None:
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
        """Holds the shape to the model's dimensions, and binds those that have names."""
        check_fit(self.ports[name], shape, place)
        for wanted, size in zip(declared_shape(self.ports[name]) or (), shape, strict=False):
            if isinstance(wanted, str) and wanted != "?":
                self.bind(wanted, size, f"'{name}'", place)

    def bind(self, dimension: str, size: int, source: str, place: SourceLocation) -> None:
        """Runtimes plan their memory on one name being one size, and may fail where it is two."""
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
    code = port.type.tensor_type.elem_type
    if not code or numpy_type(code) not in dtypes.TYPES:
        raise InputError(
            f"the model's input '{port.name}' is not a numeric tensor, and ovcheck feeds no other kind. "
            "Cut the model after that input with onnx.utils.extract_model."
        )
    return numpy_type(code)


def _shape_text(port: onnx.ValueInfoProto) -> str:
    shape = declared_shape(port)
    return " of any shape" if shape is None else f"[{', '.join(map(str, shape))}]"


def model_inputs(
    graph: Graph, files: Sequence[str], shapes: Sequence[str], seed: int, arrays: Mapping[str, Any] = {}
) -> ModelInputs:
    """With files or arrays, every input needs one of them or a shape. Raises InputError."""
    inputs = ModelInputs(graph)
    for name, values in arrays.items():
        place = SourceLocation(f"inputs[{name!r}]")
        inputs.add(name, as_tensor(values, place), place)
    for text in files:
        for name, tensor, place in _given(inputs, text):
            inputs.add(name, tensor, place)
    chosen = _chosen_shapes(inputs, shapes)
    for position, name in enumerate(graph.inputs):
        if name in inputs.tensors:
            continue
        if (files or arrays) and name not in chosen:
            raise InputError(f"no --input gives '{name}'. Add --input {name}=FILE.npy. {inputs.needs()}")
        wanted = chosen[name] if name in chosen else _bound_shape(inputs, name)
        shape = checked_shape(wanted, SourceLocation("--shape"))
        inputs.tensors[name] = _seeded(graph, inputs.ports[name], shape, seed, position)
        inputs.seeded.append(name)
    inputs.tensors = {name: inputs.tensors[name] for name in inputs.ports if name in inputs.tensors}
    return inputs


def input_sets(graph: Graph, files: Sequence[str], shapes: Sequence[str], seed: int) -> list[ModelInputs]:
    """A file that gives an input again starts the next set."""
    groups: list[list[str]] = [[]]
    taken: set[str] = set()
    for text in files:
        names = {name for name, _, _ in _given(ModelInputs(graph), text)}
        if not taken.isdisjoint(names):
            groups.append([])
            taken.clear()
        groups[-1].append(text)
        taken |= names
    return [model_inputs(graph, group, shapes, seed) for group in groups]


def _given(inputs: ModelInputs, text: str) -> Iterator[tuple[str, Array, SourceLocation]]:
    named = [name for name in inputs.ports if text.startswith(f"{name}=")]
    name = max(named, key=len) if named else "" if Path(text).exists() else text.rpartition("=")[0]
    path = Path(text[len(name) + 1 :] if name else text).expanduser()
    place = SourceLocation(f"--input {text}")
    if name and not named:
        raise place.error(f"the model has no input '{name}'. {inputs.needs()}")
    if path.is_dir() and not name:
        yield from _data_set(inputs, path, place)
        return
    tensors = read_tensors(path, place)
    if name:
        if name not in tensors and len(tensors) != 1:
            raise place.error(f"the file holds {', '.join(tensors) or 'nothing'}. Name one array '{name}'.")
        yield name, tensors[name] if name in tensors else next(iter(tensors.values())), place
        return
    needed = inputs.graph.inputs
    for stored, tensor in tensors.items():
        if stored in inputs.ports:
            yield stored, tensor, place
        elif len(needed) == len(tensors) == 1:
            yield needed[0], tensor, place
        elif (unnamed := re.fullmatch(r"arr_(\d+)", stored)) and int(unnamed[1]) < len(needed):
            yield needed[int(unnamed[1])], tensor, place
        elif not stored:
            raise place.error(f"say which input it is, as in --input NAME={text}. {inputs.needs()}")
        elif not tensors.keys() >= set(needed):  # beside all the inputs, it is a label or an output
            raise place.error(f"the model has no input '{stored}'. {inputs.needs()}")


def _data_set(
    inputs: ModelInputs, folder: Path, place: SourceLocation
) -> Iterator[tuple[str, Array, SourceLocation]]:
    """input_0.pb, input_1.pb and so on: by their stored names if the model knows them, else by number."""
    matches = (re.fullmatch(r"input_(\d+)\.pb", path.name) for path in folder.iterdir())
    numbered = {int(match[1]): folder / match[0] for match in matches if match}
    if not numbered:
        raise place.error("the folder has no input_0.pb. Name one test_data_set folder, or a file.")
    for number, path in sorted(numbered.items()):
        ((name, tensor),) = read_tensors(path, place).items()
        if name not in inputs.ports and number < len(inputs.graph.inputs):
            name = inputs.graph.inputs[number]
        yield name or path.stem, tensor, SourceLocation(str(path))


def _chosen_shapes(inputs: ModelInputs, texts: Sequence[str]) -> dict[str, tuple[int, ...]]:
    """By input. A dimension's own name sets its size in `inputs`."""
    dimensions = {size for port in inputs.ports.values() for size in declared_shape(port) or ()} - {"?"}
    chosen = {}
    for text in texts:
        place = SourceLocation(f"--shape {text}")
        match = re.fullmatch(r"(.+)=\[?(\d{1,18}(?: *[x,] *\d{1,18})*)?\]?", text)
        if not match:
            raise place.error(f"write it as NAME=1x128. {inputs.needs()}")
        name, shape = match[1], tuple(map(int, re.findall(r"\d+", match[2] or "")))
        if name in inputs.tensors:
            raise place.error(f"--input gives '{name}' already. Remove one.")
        if name in inputs.graph.inputs:
            inputs.fit(name, shape, place)
            chosen[name] = shape
        elif name in dimensions and len(shape) == 1:
            inputs.bind(name, shape[0], f"--shape {text}", place)
        else:
            hint = suggest(name, inputs.graph.inputs)
            raise place.error(f"the model has no input '{name}'. {hint} {inputs.needs()}")
    return chosen


def _bound_shape(inputs: ModelInputs, name: str) -> tuple[int, ...]:
    port = inputs.ports[name]
    if (shape := known_shape(port, inputs.sizes)) is not None:
        return shape
    sizes, example = dict(inputs.sizes), []
    for axis, size in enumerate(declared_shape(port) or [1, 16]):
        usual = 16 if axis else 1
        if isinstance(size, int):
            example.append(size)
        else:
            example.append(usual if size == "?" else sizes.setdefault(size, usual))
    raise InputError(
        f"the shape of '{name}' is open. Add --shape {name}={'x'.join(map(str, example))} with the sizes "
        f"that you use, or give --input. {inputs.needs()}"
    )


def _seeded(
    graph: Graph, port: onnx.ValueInfoProto, shape: tuple[int, ...], seed: int, position: int
) -> Array:
    dtype = _dtype(port)
    if "mask" in port.name.lower():
        return np.ones(shape, dtype)
    if dtypes.is_float(dtype):
        return seeded_floats(shape, dtype, seed, position)
    rows = _table_rows(graph, port.name)
    if rows is None and dtype.itemsize > 1:
        return np.ones(shape, dtype)  # it may be a size, a count or a divisor
    low, high = dtypes.integer_range(dtype)
    ends = (low, high) if rows is None else (0, min(rows - 1, high))
    source = Seeded(False, ends, 1, seed, position, shape, dtypes.INT64)
    return source.take(np.zeros(1, int))[0, ...].astype(dtype)


def seeded_floats(shape: tuple[int, ...], dtype: DType, seed: int, position: int) -> Array:
    return Seeded(True, (0, 1), 1, seed, position, shape, dtype).take(np.zeros(1, int))[0, ...]


def _table_rows(graph: Graph, name: str) -> int | None:
    """The rows of the smallest stored table that the input is an index into."""
    tables = {tensor.name: tensor.dims for tensor in graph.model.graph.initializer}
    indices, rows = {name}, []
    for node in graph.nodes:
        if operator(node.op).keeps_values and node.inputs[0] in indices:
            indices.add(node.outputs[0])
        elif operator(node.op).looks_up and node.inputs[1] in indices and node.inputs[0] in tables:
            sizes, axis = (
                tables[node.inputs[0]],
                node.settings.get("axis", node.settings.get("gather_axis", 0)),
            )
            rows += [sizes[axis]] if -len(sizes) <= axis < len(sizes) else []
        inputs = dict(enumerate(node.inputs))
        for ids, table in operator(node.op).tables.items():
            if inputs.get(ids) in indices and inputs.get(table) in tables:
                rows += tables[inputs[table]][:1]
    return min(filter(None, rows), default=None)
