"""Finds an operator's record: each module of a domain's package lists its own in OPERATORS."""

import importlib
import unicodedata
from functools import cache
from pathlib import Path

from onnx import defs

from ovcheck.errors import SourceLocation, suggest
from ovcheck.ir.schemas import standard_operators
from ovcheck.operators import Operator
from ovcheck.operators.onnx_reference import unverified

_DOMAINS = ("standard",)
_records: dict[str, Operator] = {}


def register(record: Operator) -> None:
    for schema in record.schemas:
        if not defs.has(schema.name, schema.since_version, schema.domain):
            defs.register_schema(schema)
    _records[record.op] = record


@cache
def _sources() -> dict[Path, bytes]:
    paths = (path for name in _DOMAINS for path in sorted(Path(__file__).with_name(name).glob("*.py")))
    return {path: path.read_bytes() for path in paths}


@cache
def _family(path: Path) -> tuple[Operator, ...]:
    module = importlib.import_module(f"{__package__}.{path.parent.name}.{path.stem}")
    records = tuple(getattr(module, "OPERATORS", ()))
    for record in records:
        register(record)
    return records


def operators_by_family() -> dict[str, tuple[Operator, ...]]:
    return {path.stem: records for path in _sources() if (records := _family(path))}


def recorded_operators() -> dict[str, Operator]:
    operators_by_family()
    return _records


def operator(op: str) -> Operator:
    """Importing every family is slow, so those that spell the name go first, and it stops at the record."""
    if op not in _records:
        name = f'"{op.rpartition(".")[2]}"'.encode(errors="replace")
        for path in sorted(_sources(), key=lambda path: name not in _sources()[path]):
            if _family(path) and op in _records:
                break
    return _records.get(op) or unverified(op)


def parse_op(text: str, place: SourceLocation) -> str:
    if text.isascii() and defs.has(text):
        return text
    by_lower = {op.lower(): op for op in (*standard_operators(), *recorded_operators())}
    name = unicodedata.normalize("NFKC", text).strip().lower()
    if name not in by_lower:
        raise place.error(f"'{text}' is not an ONNX operator. {suggest(text, by_lower.values())}")
    return by_lower[name]
