"""Numbers and tensors as they are written, and their values in a dtype."""

import contextlib
import math
import re
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np

from ovcheck.casefile import commas, pasted
from ovcheck.casefile.yaml_tree import YamlNode
from ovcheck.errors import suggest
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.conversion import checked_shape, refuse_overflow
from ovcheck.numerics.ulp import round_to

NAMES = ("max", "lowest", "tiny", "subnormal", "eps", "inf", "nan")
SWEEP_WORDS = ("edges", "all")
TENSOR_SUFFIXES = (".npy", ".npz", ".pb")
_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0", ".inf": "inf", ".nan": "nan"}


def _decimal(text: str) -> Decimal | None:
    """The exact number that the text spells, so that a large integer keeps every digit, or else None."""
    sign, body = ("-", text[1:]) if text.startswith("-") else ("", text.removeprefix("+"))
    with contextlib.suppress(InvalidOperation, ValueError, OverflowError):
        if body.startswith("0x"):
            is_float = "p" in body or "." in body
            return Decimal(float.fromhex(text) if is_float else int(text, 16))
        value = Decimal(sign + _WORDS.get(body, body))
        return None if value.is_snan() else value
    return None


def number(item: YamlNode, dtype: DType) -> int | float:
    """A Python number: for a float dtype not yet rounded, for the others checked to fit."""
    text = pasted.plain_signs(item.text().strip().lower())
    if text.startswith("000") and not text.strip("0"):
        raise item.error(f"'{text[:40]}' looks like the end of a number such as 1,000. Write 1000, or 0.")
    value = _decimal(text)
    if value is None:
        value = _named_value(item, text, dtype)
    if dtypes.is_float(dtype):
        if value.is_finite() and math.isinf(float(value)):
            raise item.error(f"{text} is beyond every float type. Write max or inf.")
        return float(value)
    low, high = dtypes.integer_range(dtype)
    if not (value.is_finite() and low <= value <= high and value == value.to_integral_value()):
        raise item.error(f"{dtype.name} cannot hold {text}. Use a whole number from {low} to {high}.")
    return int(value)


def _named_value(item: YamlNode, text: str, dtype: DType) -> Decimal:
    """The value that a name such as `max` or `-tiny` has in the dtype. Raises InputError for other text."""
    name = text.removeprefix("-").removeprefix("+")
    if name == "min":
        fix = "Write lowest (the most negative value) or tiny (the least normal one)."
        raise item.error(f"'min' is ambiguous. {fix}")
    if name not in NAMES:
        choices = NAMES + SWEEP_WORDS if item.place.key.lower().endswith("sweep") else NAMES
        if comma := commas.as_one_number(text):
            raise item.error(comma)
        fix = _likely_fix(item) or suggest(name, choices)
        raise item.error(f"'{item.text()[:40]}' is not a number or the name of one. {fix}")
    values: dict[str, float]
    if dtypes.is_float(dtype):
        info = dtypes.float_info(dtype)
        values = {**info._asdict(), "lowest": -info.max}
    else:
        low, high = dtypes.integer_range(dtype)
        values = {"lowest": low, "max": high}
    if name not in values:
        raise item.error(f"{dtype.name} has no '{name}'. Use lowest, max or a whole number.")
    return Decimal(-values[name] if text.startswith("-") else values[name])


def _likely_fix(item: YamlNode) -> str:
    """A sentence on why the text is no number, or nothing if its look gives no hint."""
    text = item.text().strip()
    if item.absent:
        return "Give a number, or remove the key to get its default."
    if text.lower().endswith(TENSOR_SUFFIXES):
        return f"Only an input can come from a file, as in {{file: {text}}}."
    if text.count("(") != text.count(")"):
        return "Its brackets do not match. Write a list as [2, 3]."
    if commas.split(text) is not None:
        return "One number goes here, not a list."
    if re.match(r"[+-]?[\d.,]+\s*[\s;x\xd7'*]\s*[+-]?\.?\d", text[:100]):
        return "Write a list as [2, 3], and one number with nothing between its digits."
    return pasted.odd_character(text)


def numbers(item: YamlNode) -> YamlNode:
    """Like `listed`, where a number may have a fraction: `0,5` is then refused, as it may be one or two."""
    listed = item.listed()
    if listed is not item:
        groups = re.split(r",\s+", item.text().strip())
        tuple_of_two = len(groups) == 1 and groups[0].startswith("(")
        doubtful = commas.doubtful(group.strip("()") for group in groups)
        if doubtful and not tuple_of_two:
            raise item.error(f"{commas.as_one_number(doubtful)} In a list, put a space after each comma.")
    return listed


def whole(item: YamlNode, least: int = -(2**63)) -> int:
    value = int(number(item, dtypes.INT64))
    if value < least:
        raise item.error(f"must be at least {least}, not {value}.")
    return value


def finite(item: YamlNode, dtype: DType = dtypes.FLOAT64) -> float:
    value = number(item, dtype)
    if not math.isfinite(value):
        raise item.error("must be a finite number.")
    return value


def shape(item: YamlNode) -> tuple[int, ...]:
    return checked_shape(tuple(whole(size, least=0) for size in item.items()), item.place)


def nested(
    item: YamlNode, convert: Callable[[YamlNode], Any], as_list: Callable[[YamlNode], YamlNode] = numbers
) -> tuple[list[Any], tuple[int, ...]]:
    """The converted leaves of nested lists, and their shape. `as_list` reads text that stands for a list."""
    item = as_list(item)
    if not isinstance(item.value, list):
        return [convert(item)], ()
    parts = [nested(child, convert, as_list) for child in item.value]
    row_shape = parts[0][1] if parts else ()
    for child, (_, child_shape) in zip(item.value, parts, strict=True):
        if child_shape != row_shape:
            raise child.error("the rows differ in length. Make them equal.")
    dimensions = checked_shape((len(parts), *row_shape), item.place)
    return [leaf for leaves, _ in parts for leaf in leaves], dimensions


def strings(item: YamlNode) -> Array:
    """A string or nested lists of them as a tensor. A comma or a bracket in a string is just a character."""

    def read(leaf: YamlNode) -> str:
        if leaf.value is None:
            raise leaf.error("a string is missing. Put it in quotes, as in '' or 'null'.")
        return leaf.string()

    values, dimensions = nested(item, read, as_list=lambda node: node)
    return np.array(values, dtypes.STRING).reshape(dimensions)


def holds_only_words(item: YamlNode) -> bool:
    """Whether several texts are written, and none is a number, so that they are likely meant as strings."""

    def leaves(node: YamlNode) -> list[str]:
        if isinstance(node.value, list | dict):
            children = node.value.values() if isinstance(node.value, dict) else node.value
            return [text for child in children for text in leaves(child)]
        return [node.value or ""]

    texts = leaves(item)
    return len(texts) > 1 and all(_decimal(text.strip().lower()) is None for text in texts)


def as_array(values: list[int | float], dtype: DType) -> Array:
    return round_to(np.array(values, np.float64 if dtypes.is_float(dtype) else dtype), dtype)


def tensor(item: YamlNode, dtype: DType) -> Array:
    """A number or nested lists as a tensor. Raises Overflow if a finite value is beyond the dtype."""
    if dtypes.is_string(dtype):
        return strings(item)
    values, dimensions = nested(item, lambda leaf: number(leaf, dtype))
    flat = refuse_overflow(np.array(values, np.float64), as_array(values, dtype), item.place)
    return flat.reshape(dimensions)
