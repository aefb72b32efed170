"""Finds an operator's record: each module in `families.py` lists its own in OPERATORS."""

import importlib
import unicodedata
from functools import cache

from onnx import defs
from onnx.defs import ONNX_ML_DOMAIN

from ovcheck.errors import SourceLocation, suggest
from ovcheck.ir import onnxruntime_schemas
from ovcheck.ir.schemas import standard_operators
from ovcheck.operators import Operator
from ovcheck.operators.families import FAMILIES, FAMILY_OF
from ovcheck.operators.onnx_reference import unverified

_records: dict[str, Operator] = {}


def register(record: Operator) -> None:
    for schema in record.spec.schemas:
        if not defs.has(schema.name, schema.since_version, schema.domain):
            defs.register_schema(schema)
    _records[record.op] = record


@cache
def _load(family: str) -> tuple[Operator, ...]:
    """Imports a family's module, and registers its records."""
    records = tuple(importlib.import_module(f"{__package__}.{family}").OPERATORS)
    for record in records:
        register(record)
    return records


def operators_by_family() -> dict[str, tuple[Operator, ...]]:
    """The built-in records. The name of a family outside the standard starts with its package's name."""
    return {family.removeprefix("standard.").replace(".", "_"): _load(family) for family in FAMILIES}


def recorded_operators() -> dict[str, Operator]:
    """Every record, by its operator. This imports every family, which is slow."""
    for family in FAMILIES:
        _load(family)
    return _records


def operator(op: str) -> Operator:
    """The operator's record. An operator with no record gets an unverified reference."""
    if op not in _records and op in FAMILY_OF:
        _load(FAMILY_OF[op])
    return _records.get(op) or unverified(op)


def _spellings() -> dict[str, str]:
    """The operator for each way to write one. A name with no domain means the standard one, if any."""
    records = recorded_operators()
    spellings = {record.name: op for op, record in records.items() if record.domain == ONNX_ML_DOMAIN}
    for op, name in onnxruntime_schemas.OPERATORS.items():
        if op in records:
            spellings[name] = op
            spellings[f"{onnxruntime_schemas.DOMAIN}.{name}"] = op
    return spellings | {op: op for op in (*standard_operators(), *records)}


def parse_op(text: str, place: SourceLocation) -> str:
    """The operator that a user's text names, in any letter case. Raises InputError."""
    if text.isascii() and defs.has(text):
        return text
    spellings = _spellings()
    by_lower = {key.lower(): op for key, op in spellings.items()}
    name = unicodedata.normalize("NFKC", text).strip().lower()
    if name not in by_lower:
        raise place.error(f"'{text}' is not an ONNX operator. {suggest(text, spellings)}")
    return by_lower[name]
