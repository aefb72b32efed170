"""Tensors, containers and truths as records of plain data, and back."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import msgspec
import numpy as np

from ovcheck.judge.drift import Drift
from ovcheck.judge.truth import Truth
from ovcheck.numerics import Array, DType, containers, dtypes
from ovcheck.results.record import Record

_LONG_DOUBLE = "longdouble"
_MAP = "map"
_CONTAINERS = {"sequence": list, "optional": tuple}
# These fields of a Truth are stored apart, or not at all: a script never needs `also_right`.
_NOT_PLAIN = ("value", "dtype", "bounds", "drift", "why_undefined", "outline", "also_right")
_PLAIN_DEFAULTS = {item.name: item.default for item in fields(Truth) if item.name not in _NOT_PLAIN}


class StoredValue(Record, frozen=True):
    """A tensor, or a container of them."""

    kind: str  # the name of a dtype, or of a kind of container
    shape: tuple[int, ...] = ()
    data: bytes = b""
    strings: tuple[str, ...] = ()
    items: tuple["StoredValue", ...] = ()  # of a container; or a map's columns, or a long double's parts


class StoredTruth(Record, frozen=True):
    value: StoredValue
    dtype: str
    others: dict[str, StoredValue | bool | int | float]  # the plain fields that lack their default
    bounds: tuple[int | float, int | float] | None
    outline: containers.Outline | None
    drift: dict[int, float]  # the excess that it explains, at some flat positions


class Unstorable(Exception):
    """A tensor has a dtype that a report cannot hold."""


def _stored_dtypes() -> dict[str, DType]:
    return {dtypes.name_of(dtype): dtype for dtype in (*dtypes.TYPES, dtypes.STRING)}


def _dtype_named(name: str) -> DType:
    known = _stored_dtypes()
    if name not in known:
        raise ValueError(f"there is no dtype '{name}'")
    return known[name]


def stored_value(value: Array) -> StoredValue:
    """The record of a tensor or a wrapped container. Raises Unstorable."""
    return _stored_item(containers.unwrap(np.asarray(value)))


def _stored_item(item: containers.Item) -> StoredValue:
    if isinstance(item, dict):
        return StoredValue(_MAP, items=tuple(map(_stored_item, containers.map_columns(item))))
    if isinstance(item, list | tuple):
        kind = "sequence" if isinstance(item, list) else "optional"
        return StoredValue(kind, items=tuple(map(_stored_item, item)))
    if dtypes.is_string(item.dtype):
        return StoredValue(dtypes.name_of(item.dtype), item.shape, strings=tuple(map(str, item.flat)))
    if item.dtype in dtypes.TYPES:
        return StoredValue(dtypes.name_of(item.dtype), item.shape, item.tobytes())
    if item.dtype == np.longdouble:
        return StoredValue(_LONG_DOUBLE, items=tuple(map(_stored_item, _long_double_parts(item))))
    raise Unstorable


def _long_double_parts(values: Array) -> list[Array]:
    """Two float64 halves of the mantissas, and the exponents. The bytes themselves differ between hosts."""
    with np.errstate(all="ignore"):
        mantissas, exponents = np.frexp(values)
        high = np.asarray(mantissas, np.float64)
        low = np.where(np.isfinite(high), mantissas - high, 0).astype(np.float64)
    return [high, low, np.asarray(exponents, np.int32)]


def value_of(stored: StoredValue) -> Array:
    """Undoes `stored_value`. Raises ValueError if the record makes no sense."""
    return containers.wrap(_item_of(stored))


def _item_of(stored: StoredValue) -> containers.Item:
    if stored.kind in _CONTAINERS:
        container: containers.Item = _CONTAINERS[stored.kind](map(_item_of, stored.items))
        return container
    if stored.kind == _MAP:
        keys, values = map(value_of, stored.items)
        return dict(zip(keys.tolist(), values, strict=True))
    if stored.kind == _LONG_DOUBLE:
        high, low, exponents = map(value_of, stored.items)
        with np.errstate(all="ignore"):
            mantissas = np.where(low == 0, high, high.astype(np.longdouble) + low)  # keeps the sign of zero
            return np.asarray(np.ldexp(mantissas, exponents))
    dtype = _dtype_named(stored.kind)
    if dtypes.is_string(dtype):
        return np.array(stored.strings, dtype).reshape(stored.shape)
    return np.frombuffer(stored.data, dtype).reshape(stored.shape).copy()


def stored_truth(truth: Truth, checked: list[tuple[int, ...]]) -> StoredTruth:
    """The record of a truth. Its drift is a simulation, so that is kept only for the `checked` elements."""
    others: dict[str, Any] = {}
    for name, default in _PLAIN_DEFAULTS.items():
        field = getattr(truth, name)
        if isinstance(field, np.ndarray | np.generic):
            others[name] = stored_value(np.asarray(field))
        elif field != default:
            others[name] = field
    drift = {}
    for index in checked:
        element = truth.take(index)
        if element.drift:
            position = int(np.ravel_multi_index(index, truth.value.shape)) if index else 0
            drift[position] = float(element.drift.excess(np.array(True), element.allowance(at_floor=True)))
    return StoredTruth(
        stored_value(truth.value), dtypes.name_of(truth.dtype), others, truth.bounds, truth.outline, drift
    )


def truth_of(stored: StoredTruth) -> Truth:
    """Undoes `stored_truth`. Raises ValueError if the record makes no sense."""
    value = value_of(stored.value)
    others: dict[str, Any] = {}
    for name, field in stored.others.items():
        if name in _PLAIN_DEFAULTS:  # a later release may store more
            others[name] = value_of(field) if isinstance(field, StoredValue) else field
            np.broadcast_to(others[name], value.shape)  # raises if it does not fit
    truth = Truth(value, _dtype_named(stored.dtype), bounds=stored.bounds, outline=stored.outline, **others)
    return replace(truth, drift=Drift.of(_StoredSums(stored.drift), value)) if stored.drift else truth


@dataclass(frozen=True)
class _StoredSums:
    """Stands for the simulation of a call's sums, with the answers that were stored."""

    by_position: Mapping[int, float]

    def excess(self, positions: Array, priority: Array) -> Array:
        return np.array([self.by_position.get(position, 0.0) for position in positions.tolist()])

    def results(self, positions: Array, priority: Array, lanes: int) -> Array:
        return np.full(positions.shape, np.nan)


def plain_number(number: object) -> object:
    """The `enc_hook` for msgspec, which does not know numpy's scalars."""
    if isinstance(number, np.generic):
        return number.item()
    raise msgspec.EncodeError(f"cannot store a {type(number).__name__}")
