"""Finds an operator's record, and the opsets and dtypes that its schema allows."""

import importlib
import pkgutil
import unicodedata
from functools import cache

from onnx import defs

from ovcheck import dtypes
from ovcheck.dtypes import DType
from ovcheck.errors import Place, suggest
from ovcheck.operators import families
from ovcheck.operators.fallback import unverified
from ovcheck.operators.record import Operator

# Fixed for good, so that a case file means the same in every release.
DEFAULT_OPSET_CEILING = 23


@cache
def operators_by_family() -> dict[str, tuple[Operator, ...]]:
    names = sorted(module.name for module in pkgutil.iter_modules(families.__path__))
    return {name: tuple(importlib.import_module(f"{families.__name__}.{name}").OPERATORS) for name in names}


@cache
def recorded_operators() -> dict[str, Operator]:
    return {record.name: record for family in operators_by_family().values() for record in family}


def operator(name: str) -> Operator:
    return recorded_operators().get(name) or unverified(name)


@cache
def schema_history() -> dict[str, list[defs.OpSchema]]:
    """Every schema of the default domain, oldest first, by operator."""
    history: dict[str, list[defs.OpSchema]] = {}
    for schema in sorted(defs.get_all_schemas_with_history(), key=lambda schema: schema.since_version):
        if schema.domain == "":
            history.setdefault(schema.name, []).append(schema)
    return dict(sorted(history.items()))


def parse_op(text: str, place: Place) -> str:
    by_lower = {name.lower(): name for name in schema_history()}
    name = unicodedata.normalize("NFKC", text).strip().lower()
    if name not in by_lower:
        raise place.error(f"'{text}' is not an ONNX operator. {suggest(text, schema_history())}")
    return by_lower[name]


def since_versions(op: str) -> list[int]:
    schemas = schema_history()[op]
    return [schema.since_version for schema in [item for item in schemas if not item.deprecated] or schemas]


def default_opset(op: str) -> int:
    versions = since_versions(op)
    return max((version for version in versions if version <= DEFAULT_OPSET_CEILING), default=versions[0])


def all_opsets(op: str) -> list[int]:
    """Each version of the operator, and the opset after it, where a runtime may pick other code."""
    opsets = {version + step for version in since_versions(op) for step in (0, 1)}
    return sorted(opset for opset in opsets if opset <= defs.onnx_opset_version())


def allowed_dtypes(formal: defs.OpSchema.FormalParameter) -> list[DType]:
    """In the order in which they are preferred."""
    names = {text.replace("(float)", "(float32)").replace("(double)", "(float64)") for text in formal.types}
    return [dtype for name, dtype in dtypes.BY_NAME.items() if f"tensor({name})" in names]


def variant_dtypes(schema: defs.OpSchema) -> list[DType]:
    """What `dtype` may be: the choices of the first open input type, else the first input's type."""
    choices = [allowed for formal in schema.inputs if (allowed := allowed_dtypes(formal))]
    if not choices:
        return [dtypes.FLOAT32]
    return next((allowed for allowed in choices if len(allowed) > 1), choices[0])
