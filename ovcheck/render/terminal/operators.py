"""What `ovcheck ops` says about the operators."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from ovcheck.ir import onnxruntime_schemas, schemas
from ovcheck.numerics import dtypes
from ovcheck.operators import registry
from ovcheck.operators.operator import Operator
from ovcheck.operators.signature import Signature, case_dtypes
from ovcheck.plan.scan import scan_opsets


class Line(NamedTuple):
    text: str = ""
    label: str = ""  # stands before the text, which wraps beside it
    heading: bool = False


def _reference_text(record: Operator) -> str:
    if record.evaluation.borrowed:
        return "onnx.reference" if record.evaluation.verified else "onnx.reference, unverified"
    return "stable + naive" if record.evaluation.naive else "stable"


def _short_name(op: str) -> str:
    """The shortest name by which a command or a case can ask for the operator."""
    name = onnxruntime_schemas.OPERATORS.get(op, op)
    return op if name in _standard_names() else name


@cache
def _standard_names() -> frozenset[str]:
    return frozenset(schemas.standard_operators())


def listing() -> Iterator[Line]:
    """The probed operators by family, and then those left out."""
    every = [(_short_name(op), record) for op, record in registry.recorded_operators().items()]
    every.sort(key=lambda pair: pair[1].name)
    width = max(len(op) for op, _ in every) + 2
    for family, records in registry.operators_by_family().items():
        probed = [(op, record) for op, record in every if record.probes and record in records]
        if not probed:
            continue
        yield Line(family.replace("onnxruntime_", "ONNX Runtime's own: ").replace("_", " "), heading=True)
        for op, record in probed:
            yield Line(f"{_reference_text(record)}; {record.budget}", f"  {op:<{width}}")
        yield Line()
    yield Line("left out", heading=True)
    for op, record in every:
        if record.unprobed:
            yield Line(record.unprobed, f"  {op:<{width}}")
    yield Line()
    yield Line(
        f"{sum(bool(record.probes) for _, record in every)} of {len(every)} operators are probed and judged. "
        "Budgets are for float32; n is the reduced length, and integers must be exact."
    )


def detail(op: str) -> Iterator[Line]:
    record = registry.operator(op)
    opset = schemas.default_opset(op)
    schema = Signature(op, opset).schema
    facts = {
        "reference": _reference_text(record),
        "budget": str(record.budget),
        "left out": record.unprobed,
        "versions": f"{', '.join(map(str, schemas.since_versions(op)))} (default {opset})",
        "scanned at": ", ".join(map(str, scan_opsets(op))) if record.probes else "",
        "dtypes": ", ".join(map(dtypes.name_of, case_dtypes(schema))),
        "inputs": ", ".join(formal.name for formal in schema.inputs),
        "outputs": ", ".join(formal.name for formal in schema.outputs),
        "attributes": ", ".join(sorted(schema.attributes)),
        "choices": "; ".join(f"{name}: {', '.join(values)}" for name, values in record.spec.choices.items()),
        "defined by": "ONNX Runtime's documentation" if op in onnxruntime_schemas.OPERATORS else "",
        "from source": record.spec.from_source,
    }
    yield Line(op, heading=True)
    yield from (Line(text, f"  {label:<12}") for label, text in facts.items() if text)
