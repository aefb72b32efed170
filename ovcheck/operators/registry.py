"""Finds an operator's record: each module of a domain's package lists its own in OPERATORS."""

import importlib
import unicodedata
from functools import cache
from pathlib import Path

from onnx import defs
from onnx.defs import ONNX_ML_DOMAIN

from ovcheck.errors import SourceLocation, suggest
from ovcheck.ir import onnxruntime_schemas
from ovcheck.ir.schemas import standard_operators
from ovcheck.operators import Operator
from ovcheck.operators.onnx_reference import unverified

_DOMAINS = ("standard", "onnxruntime", "ml")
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
    """A family outside the standard has its package's name before its own."""
    names = {path: f"{path.parent.name}_{path.stem}".removeprefix("standard_") for path in _sources()}
    return {name: records for path, name in names.items() if (records := _family(path))}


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
    own = {op: name for op, name in onnxruntime_schemas.OPERATORS.items() if op in recorded_operators()}
    spellings = {
        key: op for op, name in own.items() for key in (name, f"{onnxruntime_schemas.DOMAIN}.{name}")
    }
    bare = {record.name: op for op, record in recorded_operators().items() if record.domain == ONNX_ML_DOMAIN}
    spellings = bare | spellings
    spellings |= {op: op for op in (*standard_operators(), *recorded_operators())}
    by_lower = {key.lower(): op for key, op in spellings.items()}
    name = unicodedata.normalize("NFKC", text).strip().lower()
    if name not in by_lower:
        raise place.error(f"'{text}' is not an ONNX operator. {suggest(text, spellings)}")
    return by_lower[name]
