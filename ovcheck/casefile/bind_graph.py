"""Gives a `graph` or `model` case's inputs their values."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import onnx

from ovcheck.casefile.bind_op import with_shorthand
from ovcheck.casefile.case import SHORTHAND_KEY, Case, InputSpec, name_or_position
from ovcheck.casefile.inputs import InputPort, mistakes_alone, read_source
from ovcheck.errors import Mistakes, SourceLocation, suggest
from ovcheck.ir.container_types import is_container_port
from ovcheck.ir.graph import Graph, check_fit, declared_shape
from ovcheck.ir.schemas import numpy_type
from ovcheck.numerics import containers, dtypes
from ovcheck.numerics.conversion import Overflow, checked_shape
from ovcheck.numerics.sources import Listed, Seeded, Source, fixed
from ovcheck.plan.points import Points
from ovcheck.results.remarks import Remark

# The points that a graph gets when the case gives it no inputs.
_DEFAULT_DRAWS = 8


def input_port(port: onnx.ValueInfoProto, position: int, place: SourceLocation) -> InputPort:
    """What the graph declares of an input, with a shape only if every size is known. Raises InputError."""
    if is_container_port(port):
        return InputPort(port.name, position, dtypes.CONTAINER, container=port.type)
    code = port.type.tensor_type.elem_type
    if not code or not dtypes.is_supported(numpy_type(code)):
        raise place.error(f"ovcheck does not support the type of the input '{port.name}'. Declare another.")
    shape = declared_shape(port)
    sizes = tuple(size for size in shape or () if isinstance(size, int))
    fully_known = shape is not None and len(sizes) == len(shape)
    return InputPort(port.name, position, numpy_type(code), sizes if fully_known else None)


def bind_graph(case: Case, graph: Graph, notes: list[Remark]) -> Points:
    """The case's points for this graph, random if it gives no inputs. Raises InputError or Overflow."""
    mistakes = Mistakes(case.unread_among("inputs", *graph.inputs), defer=(Overflow,))
    specs = _locate_inputs(case, graph, mistakes)
    all_named = not mistakes.found  # or else a wrong name may stand for a missing input
    place = case.place_of("inputs", "graph", "model")
    sources: dict[str, Source] = {}
    sizes: dict[str, int] = {}  # of the named dimensions
    ports = list(enumerate(graph.model.graph.input))
    # Inputs with a shape come first, as they settle the named dimensions for the others.
    for position, port in sorted(ports, key=lambda pair: not _brings_a_shape(specs.get(pair[1].name))):
        spec = specs.get(port.name)
        if spec is None and not (port.name in graph.inputs and all_named):
            continue
        with mistakes:
            wanted = input_port(port, position, place)
            declared = declared_shape(port)
            if declared is not None:
                shape = tuple(size if isinstance(size, int) else sizes.get(size, 1) for size in declared)
                wanted = replace(wanted, shape=checked_shape(shape, case.place_of("graph", "model")))
            if spec is None and port.type.HasField("optional_type"):
                sources[port.name] = fixed(containers.wrap(()))
                continue
            if spec is None:
                if specs or wanted.shape is None or dtypes.is_string(wanted.dtype):
                    raise place.error(f"the graph needs the input '{port.name}'. Add it under 'inputs'.")
                normal = dtypes.is_float(wanted.dtype)
                sources[port.name] = Seeded(
                    normal,
                    parameters=(0, 1),
                    count=_DEFAULT_DRAWS,
                    seed=0,
                    position=position,
                    shape=wanted.shape,
                    dtype=wanted.dtype,
                )
                continue
            if spec.dtype is not None and spec.dtype != wanted.dtype and not wanted.container:
                kind = dtypes.name_of(wanted.dtype)
                raise spec.place.error(f"the graph declares '{port.name}' as {kind}. Remove 'dtype'.")
            sources[port.name] = read_source(spec, wanted, case.folder, notes, zipped=case.zipped)
            for given in _shapes_of(sources[port.name]):
                check_fit(port, given, spec.place)
                sizes = _named_sizes(port, given) | sizes
    mistakes.check()
    in_order = {port.name: sources[port.name] for _, port in ports if port.name in sources}
    constants = frozenset(name for name, spec in specs.items() if spec.constant)
    return Points(graph, in_order, constants, case.zipped)


def _shapes_of(source: Source) -> Iterator[tuple[int, ...]]:
    """The shapes of a source's tensors. Only the tensors of a Listed source can differ in shape."""
    tensors = source.tensors if isinstance(source, Listed) else source.take(np.zeros(1, int))
    return (tensor.shape for tensor in tensors)


def _named_sizes(port: onnx.ValueInfoProto, shape: tuple[int, ...]) -> dict[str, int]:
    """The size that this shape gives each named dimension of the port."""
    pairs = zip(declared_shape(port) or (), shape, strict=False)
    return {name: size for name, size in pairs if isinstance(name, str) and name != "?"}


def _brings_a_shape(spec: InputSpec | None) -> bool:
    fields = spec.fields if spec else {}
    listed = "value" in fields and isinstance(fields["value"].value, list)
    return listed or not fields.keys().isdisjoint(("shape", "pattern", "points", "file"))


def _locate_inputs(case: Case, graph: Graph, mistakes: Mistakes) -> dict[str, InputSpec]:
    """The case's inputs by the graph's names for them. An input that the graph lacks goes to `mistakes`."""
    names = [port.name for port in graph.model.graph.input]
    known: dict[str | int, str] = {name.lower(): name for name in names}
    known.update({name: name for name in names})
    known.update(enumerate(graph.inputs))
    specs: dict[str, InputSpec] = {}

    def locate(key: str | int) -> None:
        spec = case.inputs[key]
        name = known.get(name_or_position(key)) or known.get(str(key).lower())
        if name is None:
            mistakes.add(*mistakes_alone(spec, case.folder))
            raise spec.place.error(f"the graph has no input '{key}'. {suggest(str(key), names)}")
        if key == SHORTHAND_KEY:
            specs[name] = with_shorthand(case, specs.get(name)) or spec
        elif name in specs:
            raise spec.place.error("this input is given twice. Remove one.")
        else:
            specs[name] = spec

    mistakes.each(locate, case.inputs)
    return specs
