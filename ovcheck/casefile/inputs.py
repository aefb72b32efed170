"""Reads one input's source for one dtype."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from ovcheck import limits
from ovcheck.casefile import literals
from ovcheck.casefile.case import SOURCES, InputSpec
from ovcheck.casefile.container_literals import TensorReader, read_item
from ovcheck.casefile.sweeps import read_sweep
from ovcheck.casefile.yaml_tree import YamlNode
from ovcheck.errors import InputError, Mistakes, read_each
from ovcheck.numerics import Array, DType, containers, dtypes
from ovcheck.numerics.conversion import Overflow, convert, refuse_overflow
from ovcheck.numerics.sources import Listed, Seeded, Source, Swept, fixed
from ovcheck.results.remarks import Remark

_SCALAR_SHAPE: tuple[int, ...] = ()
OutputType = DType | onnx.TypeProto  # of a tensor, or of a container


@dataclass(frozen=True)
class InputPort:
    """What the operator or graph says about the input."""

    name: str
    position: int
    dtype: DType
    shape: tuple[int, ...] | None = None  # used where the case gives no shape
    container: onnx.TypeProto | None = None  # the type of a sequence, an optional or a map


def read_source(
    spec: InputSpec, port: InputPort, folder: Path, notes: list[Remark], *, zipped: bool
) -> Source:
    """The values that an input takes. Raises InputError, or Overflow if its dtype cannot hold them."""
    if spec.mistakes:
        raise InputError.of([*spec.mistakes, *mistakes_alone(spec, folder)])
    fields = spec.fields
    if port.container:
        return _read_containers(spec, port.container, port.name, folder)
    if dtypes.is_string(port.dtype) and spec.source in ("sweep", "random"):
        raise fields[spec.source].error("this makes numbers, and the input holds strings. Use 'points'.")
    if not spec.source:
        raise spec.place.error(f"the input needs a source. Add one of: {', '.join(SOURCES)}.")
    mistakes = Mistakes(defer=(Overflow,))
    for key in ("pattern", "at"):
        if key in fields and spec.source != "sweep":
            mistakes.add(fields[key].error("this key goes with 'sweep'. Add a sweep, or remove it."))
    shape = None
    if "shape" in fields:
        with mistakes:
            shape = literals.shape(fields["shape"])
    shape_is_wrong = "shape" in fields and shape is None
    item = fields[spec.source]
    if spec.source == "sweep":
        if not shape_is_wrong:
            with mistakes:
                template, slots = _template(spec, port, shape)
        with mistakes:
            sweep = read_sweep(item, port.dtype, notes, keep_order=zipped)
        mistakes.check()
        return Swept(sweep, template, slots)
    with mistakes:
        source = _read_unswept(spec.source, item, port, shape, folder)
    mistakes.check()
    return source


def mistakes_alone(spec: InputSpec, folder: Path) -> list[InputError]:
    """The mistakes that the input has whatever its operator, dtype and other keys turn out to be."""
    mistakes = Mistakes()
    if "shape" in spec.fields:
        with mistakes:
            literals.shape(spec.fields["shape"])
    if item := spec.fields.get(spec.source):
        with mistakes, contextlib.suppress(Overflow):
            if spec.source == "sweep":
                read_sweep(item, spec.dtype or dtypes.FLOAT32, notes=[], keep_order=False)
            elif spec.source == "file":
                _read_file(item, folder)
            elif spec.dtype is not None or not literals.holds_only_words(item):
                any_port = InputPort(name="", position=0, dtype=spec.dtype or dtypes.FLOAT64)
                _read_unswept(spec.source, item, any_port, shape=None, folder=folder)
    return mistakes.found


def _read_containers(spec: InputSpec, declared: onnx.TypeProto, name: str, folder: Path) -> Source:
    """The values of an input that is a sequence, an optional or a map."""
    for key, item in spec.fields.items():
        if key not in ("value", "points") and (key != "constant" or spec.constant):
            raise item.error(f"'{name}' is no tensor, so it takes only 'value' or 'points'. Remove this key.")
    if spec.source == "points":
        written = spec.fields["points"].items()
        if not written:
            raise spec.fields["points"].error("the list is empty. Add a point.")
    else:
        written = [spec.fields.get("value") or YamlNode(None, spec.place)]
    read_tensor = partial(_tensor_in_container, name=name, folder=folder)
    items = read_each(lambda item: read_item(item, declared, name, read_tensor), written)
    return Listed(np.stack([containers.wrap(item) for item in items]))


def _tensor_in_container(item: YamlNode, dtype: DType, name: str, folder: Path) -> Array:
    if isinstance(item.value, dict) and "file" in item.value:
        return _from_file(item.fields(("file",))["file"], InputPort(name, 0, dtype), folder)
    return _written_tensor(item, dtype, literals.tensor)


def read_stated(item: YamlNode, declared: OutputType) -> Array:
    """An output under `expect`."""
    read_tensor = partial(_written_tensor, read_values=_rounded_tensor)
    if isinstance(declared, onnx.TypeProto):
        name = item.place.key.partition(".")[2]
        return containers.wrap(read_item(item, declared, name, read_tensor))
    return read_tensor(item, declared)


def _rounded_tensor(item: YamlNode, dtype: DType) -> Array:
    """Like `literals.tensor`, but a value beyond the dtype is rounded to infinity, like a real result."""
    if dtypes.is_string(dtype):
        return literals.strings(item)
    values, written = literals.nested(item, lambda leaf: literals.number(leaf, dtype))
    return literals.as_array(values, dtype).reshape(written)


def _written_tensor(item: YamlNode, dtype: DType, read_values: TensorReader) -> Array:
    """A literal tensor, or one that is given by `value` and `shape`."""
    fields = item.fields(("value", "shape")) if isinstance(item.value, dict) else {"value": item}
    shape = literals.shape(fields["shape"]) if "shape" in fields else None
    if "value" not in fields:
        if shape is None or 0 not in shape:
            raise item.error("the values are missing. Add 'value'; only an empty tensor needs none.")
        return np.zeros(shape, dtype)
    tensor = read_values(fields["value"], dtype)
    shapeless_port = InputPort(name="", position=0, dtype=dtype)
    return _reshaped_or_filled(tensor, shape, shapeless_port, fields["value"]).copy()


def _read_unswept(
    key: str, item: YamlNode, port: InputPort, shape: tuple[int, ...] | None, folder: Path
) -> Source:
    """The source under `key`, which is `value`, `points`, `random` or `file`."""
    if key == "random":
        return _read_random(item, port, _first_shape(shape, port.shape))
    if key == "file":
        return fixed(_reshaped_or_filled(_from_file(item, port, folder), shape, port, item))
    points = [item]
    if key == "points" and dtypes.is_string(port.dtype):
        points = item.value if isinstance(item.value, list) else points
    elif key == "points":
        points = literals.numbers(item).items()
    if not points:
        raise item.error("the list is empty. Add a tensor.")
    mistakes = Mistakes(defer=(Overflow,))
    tensors = mistakes.each(
        lambda one: _reshaped_or_filled(literals.tensor(one, port.dtype), shape, port, one), points
    )
    mistakes.check()
    return Listed(np.stack(tensors) if len({tensor.shape for tensor in tensors}) == 1 else tensors)


def _first_shape(*shapes: tuple[int, ...] | None, default: tuple[int, ...] = (1,)) -> tuple[int, ...]:
    """The first of these shapes that is not None, or else `default`."""
    return next((shape for shape in shapes if shape is not None), default)


def _reshaped_or_filled(
    tensor: Array, shape: tuple[int, ...] | None, port: InputPort, item: YamlNode
) -> Array:
    """The tensor reshaped to `shape`, which the case gives, or unchanged if `shape` is None.

    A single number fills `shape`, or else the port's shape, or else stays a scalar. Raises InputError at
    `item` if the number of values does not fit.
    """
    if tensor.ndim == 0:
        # A view, so that a large constant tensor takes no memory until it is sent.
        return np.broadcast_to(tensor, _first_shape(shape, port.shape, default=_SCALAR_SHAPE))
    if shape is not None and tensor.size != math.prod(shape):
        raise item.error(f"{tensor.size} values do not fill the shape {list(shape)}. Change one of them.")
    return tensor if shape is None else tensor.reshape(shape)


def _template(spec: InputSpec, port: InputPort, shape: tuple[int, ...] | None) -> tuple[Array, Array]:
    """The tensor that a swept value is put into, and a mask of the elements that take it."""
    fields = spec.fields
    if ("value" in fields) != ("at" in fields) or fields.keys() >= {"value", "pattern"}:
        choices = "'shape', or a 'pattern', or the element 'at' of a 'value'"
        raise spec.place.error(f"a sweep fills {choices}. Keep one.")
    if "at" in fields:
        template = _reshaped_or_filled(
            literals.tensor(fields["value"], port.dtype), shape, port, fields["value"]
        )
        index = tuple(literals.whole(item) for item in fields["at"].items())
        sizes = list(template.shape)
        inside = len(index) == len(sizes) and all(-n <= i < n for i, n in zip(index, sizes, strict=True))
        if not inside:
            raise fields["at"].error(f"{list(index)} is no element of shape {sizes}. Count from 0.")
        slots = np.zeros(template.shape, bool)
        slots[index] = True
        return template, slots
    if "pattern" in fields:
        return _pattern_template(fields["pattern"], port.dtype, shape)
    size = _first_shape(shape, port.shape)
    return np.zeros(size, port.dtype), np.ones(size, bool)


def _pattern_template(item: YamlNode, dtype: DType, shape: Sequence[int] | None) -> tuple[Array, Array]:
    """The tensor that a `pattern` spells out, and a mask of its x elements, which take the swept value."""

    def is_slot(leaf: YamlNode) -> bool:
        return leaf.text().strip().lower() == "x"

    marks, dimensions = literals.nested(item, is_slot)
    if not any(marks):
        raise item.error("the pattern has no x. Write x where the swept value goes, as in [x, 0].")
    if shape is not None and tuple(shape) != dimensions:
        raise item.error(f"the pattern sets the shape {list(dimensions)}. Remove 'shape'.")
    values, _ = literals.nested(item, lambda leaf: 0 if is_slot(leaf) else literals.number(leaf, dtype))
    template = refuse_overflow(np.array(values, np.float64), literals.as_array(values, dtype), item.place)
    return template.reshape(dimensions), np.array(marks).reshape(dimensions)


def _read_random(item: YamlNode, port: InputPort, shape: tuple[int, ...]) -> Seeded:
    mistakes = Mistakes(defer=(Overflow,))
    fields = item.fields(("low", "high", "mean", "std", "count", "seed"), mistakes)
    with mistakes:
        normal, parameters = _distribution(item, fields, port)
    with mistakes:
        count = literals.whole(fields["count"], least=1) if "count" in fields else 1
        fields.get("count", item).place.check_limit(count, "points", limits.POINTS)
    with mistakes:
        seed = literals.whole(fields["seed"], least=0) if "seed" in fields else 0
    mistakes.check()
    return Seeded(normal, parameters, count, seed, port.position, shape, port.dtype)


def _distribution(
    item: YamlNode, fields: dict[str, YamlNode], port: InputPort
) -> tuple[bool, tuple[float, float]]:
    """Whether the distribution is normal, and its parameters: mean and std if so, else low and high."""
    normal = bool(fields.keys() & {"mean", "std"})
    if normal and fields.keys() & {"low", "high"}:
        raise item.error("give low and high, or mean and std, not both.")
    signed = dtypes.is_float(port.dtype) or dtypes.integer_range(port.dtype)[0] < 0
    lowest = -1 if signed else 0
    defaults = {"mean": 0, "std": 1} if normal else {"low": lowest, "high": 1}
    read_as = dtypes.FLOAT64 if normal and not dtypes.is_float(port.dtype) else port.dtype

    def parameter(key: str) -> float:
        return literals.finite(fields[key], read_as) if key in fields else defaults[key]

    a, b = read_each(parameter, defaults)
    if normal and b < 0:
        raise item.error("std must not be negative.")
    if not normal and b < a:
        raise item.error(f"low ({a}) is above high ({b}). Swap them.")
    if dtypes.is_float(port.dtype):
        refuse_overflow(np.array([a, b], np.float64), literals.as_array([a, b], port.dtype), item.place)
    return normal, (a, b)


def _read_file(item: YamlNode, folder: Path) -> dict[str, Array]:
    from ovcheck.ir.tensor_files import read_tensors  # most cases name no file, and start sooner without it

    return read_tensors(folder / item.text(), item.place)


def _from_file(item: YamlNode, port: InputPort, folder: Path) -> Array:
    """The file's only tensor, or the one with the input's name, in the input's dtype."""
    tensors = _read_file(item, folder)
    chosen = [name for name in tensors if name.lower() == port.name.lower() or len(tensors) == 1]
    if not chosen:
        raise item.error(f"the file holds {', '.join(tensors) or 'nothing'}. Name one array '{port.name}'.")
    return convert(tensors[chosen[0]], port.dtype, item.place)
