"""What `ovcheck ops` says about the operators."""

from collections.abc import Iterator
from typing import NamedTuple

from ovcheck.ir import schemas
from ovcheck.operators import registry
from ovcheck.operators.operator import Operator
from ovcheck.operators.standard.unprobed import LEFT_OUT
from ovcheck.plan.scan import scan_opsets


class Line(NamedTuple):
    text: str = ""
    label: str = ""  # stands before the text, which wraps beside it
    heading: bool = False


def _reference(record: Operator) -> str:
    if record.borrowed:
        return "onnx.reference" if record.verified else "onnx.reference, unverified"
    return "stable + naive" if record.naive else "stable"


def listing() -> Iterator[Line]:
    width = max(map(len, schemas.schema_history())) + 2
    probed = 0
    for family, records in registry.operators_by_family().items():
        yield Line(family.replace("_", " "), heading=True)
        for record in sorted((record for record in records if record.probes), key=lambda record: record.name):
            probed += 1
            yield Line(f"{_reference(record)}; {record.budget}", f"  {record.name:<{width}}")
        yield Line()
    yield Line("left out", heading=True)
    for name, reason in sorted(LEFT_OUT.items()):
        yield Line(reason, f"  {name:<{width}}")
    yield Line()
    yield Line(
        f"{probed} of {len(schemas.schema_history())} operators are probed and judged. "
        "Budgets are for float32; n is the reduced length, and integers must be exact."
    )


def detail(op: str) -> Iterator[Line]:
    record = registry.operator(op)
    opset = schemas.default_opset(op)
    schema = next(item for item in schemas.schema_history()[op] if item.since_version == opset)
    facts = {
        "reference": _reference(record),
        "budget": str(record.budget),
        "left out": LEFT_OUT.get(op, ""),
        "versions": f"{', '.join(map(str, schemas.since_versions(op)))} (default {opset})",
        "scanned at": ", ".join(map(str, scan_opsets(op))) if record.probes else "",
        "dtypes": ", ".join(dtype.name for dtype in schemas.variant_dtypes(schema)),
        "inputs": ", ".join(formal.name for formal in schema.inputs),
        "outputs": ", ".join(formal.name for formal in schema.outputs),
        "attributes": ", ".join(sorted(schema.attributes)),
    }
    yield Line(op, heading=True)
    yield from (Line(text, f"  {label:<12}") for label, text in facts.items() if text)
