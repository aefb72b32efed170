"""Gives a `graph` or `model` case's inputs their values."""

from dataclasses import replace

import numpy as np
import onnx

from ovcheck import dtypes
from ovcheck.case.bind_op import with_shorthand
from ovcheck.case.columns import Slot, read_column
from ovcheck.case.points import Column, Drawn, Listed, Points
from ovcheck.case.schema import SHORTHAND_KEY, Case, InputSpec
from ovcheck.errors import Place, suggest
from ovcheck.operators.node import Graph, numpy_type

# The points that a graph gets when the case gives it no inputs.
_DEFAULT_DRAWS = 8


def graph_dtype(graph: Graph) -> str:
    """The name of the first float input's type, or failing that of the first port's."""
    ports = (*graph.model.graph.input, *graph.model.graph.output)
    types = [numpy_type(code) for port in ports if (code := port.type.tensor_type.elem_type)]
    return str(next(filter(dtypes.is_float, types), types[0] if types else dtypes.FLOAT32).name)


def declared_shape(port: onnx.ValueInfoProto) -> list[int | str] | None:
    """Open dimensions are their names, or "?"; None if even the rank is open."""
    tensor = port.type.tensor_type
    sizes = tensor.shape.dim
    known = [size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else None for size in sizes]
    shape: list[int | str] = [
        (size.dim_param or "?") if n is None else n for size, n in zip(sizes, known, strict=True)
    ]
    return shape if tensor.HasField("shape") else None


def port_slot(port: onnx.ValueInfoProto, position: int, place: Place) -> Slot:
    code = port.type.tensor_type.elem_type
    if not code or numpy_type(code) not in dtypes.BY_NAME.values():
        raise place.error(f"the input '{port.name}' is not a numeric tensor. Make it inside the graph.")
    shape = declared_shape(port)
    sizes = tuple(size for size in shape or () if isinstance(size, int))
    return Slot(
        port.name,
        position,
        numpy_type(code),
        sizes if shape is not None and len(sizes) == len(shape) else None,
    )


def check_fit(port: onnx.ValueInfoProto, shape: tuple[int, ...], place: Place) -> None:
    declared = declared_shape(port)
    if declared is not None and (
        len(declared) != len(shape)
        or any(
            isinstance(wanted, int) and wanted != size for wanted, size in zip(declared, shape, strict=True)
        )
    ):
        wanted = ", ".join(map(str, declared))
        raise place.error(f"'{port.name}' needs the shape [{wanted}], but this has {list(shape)}.")


def bind_graph(case: Case, graph: Graph, notes: list[str]) -> Points:
    specs = _locate_inputs(case, graph)
    place = case.place_of("inputs", "graph", "model")
    columns: dict[str, Column] = {}
    for position, port in enumerate(graph.model.graph.input):
        spec = specs.get(port.name)
        if spec is None and port.name not in graph.inputs:
            continue
        slot = port_slot(port, position, place)
        if (declared := declared_shape(port)) is not None:
            slot = replace(slot, shape=tuple(size if isinstance(size, int) else 1 for size in declared))
        if spec is None:
            if specs or slot.shape is None:
                raise place.error(f"the graph needs the input '{port.name}'. Add it under 'inputs'.")
            columns[port.name] = Drawn(
                dtypes.is_float(slot.dtype), (0, 1), _DEFAULT_DRAWS, 0, position, slot.shape, slot.dtype
            )
            continue
        if spec.dtype is not None and spec.dtype != slot.dtype:
            raise spec.place.error(f"the graph declares '{port.name}' as {slot.dtype.name}. Remove 'dtype'.")
        column = columns[port.name] = read_column(spec, slot, case.folder, notes, zipped=case.zipped)
        for tensor in column.tensors if isinstance(column, Listed) else column.take(np.zeros(1, int)):
            check_fit(port, tensor.shape, spec.place)
    return Points(
        graph, columns, frozenset(name for name, spec in specs.items() if spec.constant), case.zipped
    )


def _locate_inputs(case: Case, graph: Graph) -> dict[str, InputSpec]:
    names = [port.name for port in graph.model.graph.input]
    known: dict[str | int, str] = {name.lower(): name for name in names}
    known.update({name: name for name in names})
    known.update(enumerate(graph.inputs))
    specs: dict[str, InputSpec] = {}
    for key, spec in case.inputs.items():
        name = known.get(0 if key == SHORTHAND_KEY else key) or known.get(str(key).lower())
        if name is None:
            raise spec.place.error(f"the graph has no input '{key}'. {suggest(str(key), names)}")
        if key == SHORTHAND_KEY:
            specs[name] = with_shorthand(case, specs.get(name)) or spec
        elif specs.setdefault(name, spec) is not spec:
            raise spec.place.error("this input is given twice. Remove one.")
    return specs
