"""Whether two models take and give the same tensors."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import onnx

from ovcheck.errors import InputError, SourceLocation
from ovcheck.ir.container_types import innermost_type, is_container_port
from ovcheck.ir.graph import Graph, check_fit, declared_shape
from ovcheck.ir.schemas import numpy_type
from ovcheck.numerics import Array, containers, dtypes
from ovcheck.numerics.ulp import round_to
from ovcheck.text import listed

_MOST_SHOWN = 8  # differences; two unrelated models may have hundreds
_FIX = "Compare a model with its own converted, quantized or optimized form."


def check_ports(original: Graph, other: Graph, paths: tuple[Path, Path]) -> None:
    """Raises InputError unless both models have the same inputs and outputs.

    Floats and integers may have other widths. An output's shape is judged later.
    """
    mistakes = [
        message
        for kind in ("input", "output")
        for message in _differences(kind, _ports(original, kind), _ports(other, kind), paths)
    ]
    if mistakes:
        raise InputError(f"the models do not correspond: {'; '.join(mistakes[:_MOST_SHOWN])}. {_FIX}")


def _ports(graph: Graph, kind: str) -> dict[str, onnx.ValueInfoProto]:
    names = graph.inputs if kind == "input" else graph.outputs
    return {port.name: port for port in getattr(graph.model.graph, kind) if port.name in names}


def _differences(
    kind: str,
    first: Mapping[str, onnx.ValueInfoProto],
    second: Mapping[str, onnx.ValueInfoProto],
    paths: tuple[Path, Path],
) -> Iterator[str]:
    for present, others, path in ((first, second, paths[0]), (second, first, paths[1])):
        if names := [f"'{name}'" for name in present if name not in others]:
            noun = f"{kind}s" if len(names) > 1 else kind
            yield f"only {path} has the {noun} {listed(names)}"
    for name in first:
        if name not in second:
            continue
        ports = first[name], second[name]
        if not _is_same_kind(*ports) or (kind == "input" and not _is_same_shape(*ports)):
            one, other = _type_text(first[name]), _type_text(second[name])
            yield f"the {kind} '{name}' is {one} in {paths[0]}, and {other} in {paths[1]}"


def _is_same_kind(first: onnx.ValueInfoProto, second: onnx.ValueInfoProto) -> bool:
    """Whether both hold floats, both strings, or both neither. A port with no declared type fits any."""
    codes = [innermost_type(port.type) for port in (first, second)]
    if not all(codes):
        return True
    kinds = {
        (port.type.WhichOneof("value"), dtypes.is_float(dtype), dtypes.is_string(dtype))
        for port, dtype in zip((first, second), map(numpy_type, codes), strict=True)
    }
    return len(kinds) == 1


def _is_same_shape(first: onnx.ValueInfoProto, second: onnx.ValueInfoProto) -> bool:
    """Whether the declared shapes can be equal. An open dimension fits any."""
    one, other = declared_shape(first), declared_shape(second)
    if one is None or other is None:
        return True
    sizes = zip(one, other, strict=False)
    return len(one) == len(other) and all(
        a == b or isinstance(a, str) or isinstance(b, str) for a, b in sizes
    )


def _type_text(port: onnx.ValueInfoProto) -> str:
    """A port's type and shape for a message, such as float32[n, 3] or sequence(int64)."""
    code = innermost_type(port.type)
    kind = dtypes.name_of(numpy_type(code)) if code else "of no declared type"
    if is_container_port(port):
        return f"{str(port.type.WhichOneof('value')).removesuffix('_type')}({kind})"
    shape = declared_shape(port)
    return kind if shape is None else f"{kind}[{', '.join(map(str, shape))}]"


def inputs_for(other: Graph, tensors: Mapping[str, Array], path: Path) -> dict[str, Array]:
    """The tensors cast to the other model's input dtypes, even if they overflow. Raises InputError."""
    ports = {port.name: port for port in other.model.graph.input}
    place = SourceLocation(str(path))
    for name, tensor in tensors.items():
        if name not in ports:
            raise place.error(f"it has no input '{name}'. Give only the inputs that both models take.")
        check_fit(ports[name], tensor.shape, place)
    return {name: _cast_for(ports[name], tensor) for name, tensor in tensors.items()}


def _cast_for(port: onnx.ValueInfoProto, value: Array) -> Array:
    """The tensor, or each tensor in the container, in the port's dtype."""
    dtype = numpy_type(innermost_type(port.type))
    return containers.wrap(
        containers.with_tensors(containers.unwrap(value), lambda item: round_to(item, dtype))
    )
