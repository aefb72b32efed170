"""Gives an `op` case's inputs and attributes their places and values in one variant."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import AttributeProto

from ovcheck.casefile import literals
from ovcheck.casefile.attributes import read_attribute
from ovcheck.casefile.case import SHORTHAND_KEY, Case, InputSpec
from ovcheck.casefile.inputs import InputPort, read_source
from ovcheck.errors import SourceLocation
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.sources import Source, fixed
from ovcheck.operators.signature import Mismatch, Signature
from ovcheck.plan.points import Points
from ovcheck.plan.probes import Overrides, assemble
from ovcheck.results.remarks import Remark


@contextmanager
def _blamed_on(place: SourceLocation) -> Iterator[None]:
    try:
        yield
    except Mismatch as mismatch:
        raise place.error(str(mismatch)) from mismatch


def with_shorthand(case: Case, first: InputSpec | None) -> InputSpec | None:
    """The first input, with the top-level shape, sweep and pattern merged in."""
    shorthand = case.inputs.get(SHORTHAND_KEY)
    if shorthand is None or first is None:
        return shorthand or first
    for key, item in shorthand.fields.items():
        if key in first.fields or (key == "sweep" and first.source not in ("", "value")):
            raise item.error(f"the first input already has this, on line {first.place.line}. Remove one.")
    fields = {**first.fields, **shorthand.fields}
    return replace(first, source=shorthand.source or first.source, fields=fields)


def read_overrides(
    case: Case, signature: Signature, dtype: DType, chosen: Mapping[int, DType] = {}
) -> Overrides:
    attributes: dict[str, Any] = {}
    constants: dict[int, Array] = {}
    for name, item in case.section("attributes").items():
        with _blamed_on(item.place):
            place = signature.locate(name, "attribute")
            if place in attributes or place in constants:
                raise Mismatch("this attribute is given twice. Remove one.")
            if isinstance(place, str):
                value = read_attribute(place, signature.attribute_types[place], item, dtype)
                attributes[place] = signature.choice(place, value)
            else:
                tensor = literals.tensor(item, signature.input_dtype(place, dtype, chosen))
                constants[place] = signature.attribute_as_input(place, tensor)
    outputs = [item.text() for item in case.fields["outputs"].items()] if "outputs" in case.fields else None
    if outputs:
        with _blamed_on(case.place_of("outputs")):
            signature.outputs(outputs, attributes, 1)
    return Overrides(attributes, constants, outputs, case.tolerance)


def bind_op(case: Case, signature: Signature, dtype: DType, notes: list[Remark]) -> Points:
    specs = _locate_inputs(case, signature)
    chosen = {at: spec.dtype for at, spec in specs.items() if isinstance(at, int) and spec.dtype is not None}
    overrides = read_overrides(case, signature, dtype, chosen)
    attributes = dict(overrides.attributes)
    sources: dict[int, Source] = {position: fixed(tensor) for position, tensor in overrides.constants.items()}
    constants = dict.fromkeys(sources, True)
    for place, spec in specs.items():
        with _blamed_on(spec.place):
            if place in attributes or place in sources:
                raise Mismatch("this is also given under 'attributes'. Remove one.")
            if isinstance(place, str):
                attributes[place] = _as_attribute(case, signature, place, spec, dtype)
                continue
            shape = () if signature.is_scalar(place) else None
            own = signature.input_dtype(place, dtype, chosen)
            port = InputPort(signature.input_name(place), place, own, shape)
            sources[place] = read_source(spec, port, case.folder, notes, zipped=case.zipped)
            if spec.constant is not None:
                constants[place] = spec.constant
    with _blamed_on(case.place_of("inputs", "sweep", "op")):
        return assemble(signature, sources, constants, attributes, overrides.outputs, zipped=case.zipped)


def _locate_inputs(case: Case, signature: Signature) -> dict[str | int, InputSpec]:
    specs: dict[str | int, InputSpec] = {}
    for key, spec in case.inputs.items():
        with _blamed_on(spec.place):
            place = signature.locate(0 if key == SHORTHAND_KEY else key, "input")
            if key == SHORTHAND_KEY:
                specs[place] = with_shorthand(case, specs.get(place)) or spec
            elif specs.setdefault(place, spec) is not spec:
                raise Mismatch("this input is given twice. Remove one.")
    return specs


def _as_attribute(case: Case, signature: Signature, name: str, spec: InputSpec, dtype: DType) -> Any:
    real = signature.attribute_types[name] in (AttributeProto.FLOAT, AttributeProto.FLOATS)
    if not real and signature.attribute_types[name] not in (AttributeProto.INT, AttributeProto.INTS):
        raise Mismatch(f"'{name}' is an attribute. Move it under 'attributes'.")
    read_as = (dtype if dtypes.is_float(dtype) else dtypes.FLOAT32) if real else dtypes.INT64
    source = read_source(spec, InputPort(name, 0, read_as), case.folder, [], zipped=False)
    if source.count != 1:
        fact = f"'{name}' is an attribute at opset {signature.opset}"
        raise Mismatch(f"{fact}, so it takes one value. Use a later opset.")
    return signature.input_as_attribute(name, source.take(np.zeros(1, int))[0, ...])
