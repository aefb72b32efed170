"""Finds an operator's record, and the opsets and dtypes that its schema allows."""

import importlib
import pkgutil
import unicodedata
from functools import cache

from ovcheck.errors import SourceLocation, suggest
from ovcheck.ir.schemas import schema_history
from ovcheck.operators import standard
from ovcheck.operators.onnx_reference import unverified
from ovcheck.operators.operator import Operator


@cache
def operators_by_family() -> dict[str, tuple[Operator, ...]]:
    names = sorted(module.name for module in pkgutil.iter_modules(standard.__path__))
    modules = {name: importlib.import_module(f"{standard.__name__}.{name}") for name in names}
    return {name: tuple(module.OPERATORS) for name, module in modules.items() if hasattr(module, "OPERATORS")}


@cache
def recorded_operators() -> dict[str, Operator]:
    return {record.name: record for family in operators_by_family().values() for record in family}


def operator(name: str) -> Operator:
    return recorded_operators().get(name) or unverified(name)


def parse_op(text: str, place: SourceLocation) -> str:
    by_lower = {name.lower(): name for name in schema_history()}
    name = unicodedata.normalize("NFKC", text).strip().lower()
    if name not in by_lower:
        raise place.error(f"'{text}' is not an ONNX operator. {suggest(text, schema_history())}")
    return by_lower[name]
