"""Gives an `op` case's inputs and attributes their places and values in one variant."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import AttributeProto

from ovcheck.casefile import literals
from ovcheck.casefile.attributes import read_attribute
from ovcheck.casefile.case import SHORTHAND_KEY, Case, InputSpec, name_or_position
from ovcheck.casefile.inputs import InputPort, mistakes_alone, read_source
from ovcheck.errors import InputError, Mistakes, SourceLocation
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.conversion import Overflow
from ovcheck.numerics.sources import Source, fixed
from ovcheck.operators.signature import NotInSchema, Signature
from ovcheck.plan.points import Points
from ovcheck.plan.probes import Overrides, assemble
from ovcheck.results.remarks import Remark

# A variadic input that comes in groups: for each member, the earlier input whose dtype it has.
_GROUPS = {"com.microsoft.QLinearConcat": (1, 0, 1)}


@contextmanager
def _blamed_on(place: SourceLocation) -> Iterator[None]:
    """Turns a NotInSchema in the block into an InputError at this place."""
    try:
        yield
    except NotInSchema as mismatch:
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


def read_overrides(case: Case, signature: Signature, dtype: DType) -> Overrides:
    """What a case with no inputs changes in the built-in probes. Raises InputError or Overflow."""
    mistakes = Mistakes(defer=(Overflow,))
    overrides = _overrides(case, signature, dtype, chosen={}, mistakes=mistakes)
    mistakes.check()
    return overrides


def _overrides(
    case: Case, signature: Signature, dtype: DType, chosen: Mapping[int, DType], mistakes: Mistakes
) -> Overrides:
    """The case's attributes, outputs and tolerance.

    An attribute that this opset takes as an input becomes a constant input.
    """
    attributes: dict[str, Any] = {}
    constants: dict[int, Array] = {}

    def read(name: str) -> None:
        item = case.section("attributes")[name]
        with _blamed_on(item.place):
            place = signature.locate(name, "attribute")
            if place in attributes or place in constants:
                raise NotInSchema("this attribute is given twice. Remove one.")
            if isinstance(place, str):
                value = read_attribute(place, signature.attribute_types[place], item, dtype)
                attributes[place] = signature.choice(place, value)
            else:
                tensor = literals.tensor(item, signature.input_dtype(place, dtype, chosen))
                constants[place] = signature.attribute_as_input(place, tensor)

    with mistakes:
        mistakes.each(read, case.section("attributes"))
    outputs = None
    if "outputs" in case.fields:
        with mistakes, _blamed_on(case.place_of("outputs")):
            outputs = [item.text() for item in case.fields["outputs"].items()]
            if outputs:
                signature.outputs(outputs, attributes, 1)  # only for its check of the names
    return Overrides(attributes, constants, outputs, case.tolerance)


def bind_op(case: Case, signature: Signature, dtype: DType, notes: list[Remark]) -> Points:
    """The case's points for one opset and dtype. Raises InputError or Overflow."""
    names = (*signature.attribute_types, *(formal.name for formal in signature.formals))
    mistakes = Mistakes(case.unread_among("inputs", *names), defer=(Overflow,))
    specs = _locate_inputs(case, signature, mistakes)
    chosen = _chosen_dtypes(signature, dtype, specs, mistakes)
    overrides = _overrides(case, signature, dtype, chosen, mistakes)
    attributes = dict(overrides.attributes)
    sources: dict[int, Source] = {position: fixed(tensor) for position, tensor in overrides.constants.items()}
    constants = dict.fromkeys(sources, True)
    for place, spec in specs.items():
        with mistakes, _blamed_on(spec.place):
            if place in attributes or place in sources:
                raise NotInSchema("this is also given under 'attributes'. Remove one.")
            if isinstance(place, str):
                attributes[place] = _as_attribute(case, signature, place, spec, dtype)
                continue
            if spec.dtype is not None and place not in chosen:
                mistakes.add(*mistakes_alone(spec, case.folder))
                continue
            shape = () if signature.takes_scalar(place) else None
            input_dtype = _input_dtype(signature, place, dtype, chosen)
            port = InputPort(signature.input_name(place), place, input_dtype, shape)
            sources[place] = read_source(spec, port, case.folder, notes, zipped=case.zipped)
            if spec.constant is not None:
                constants[place] = spec.constant
    mistakes.add(*_missing_mistakes(case, signature))
    mistakes.check()
    with _blamed_on(case.place_of("inputs", "sweep", "op")):
        return assemble(signature, sources, constants, attributes, overrides.outputs, zipped=case.zipped)


def _input_dtype(signature: Signature, position: int, dtype: DType, chosen: Mapping[int, DType]) -> DType:
    """The dtype of the input at this position, given the variant's and those that other inputs chose."""
    group = _GROUPS.get(signature.op)
    if not group or position in chosen:
        return signature.input_dtype(position, dtype, chosen)
    first_variadic = len(signature.formals) - 1

    def leader(at: int) -> int:
        return at if at < first_variadic else group[(at - first_variadic) % len(group)]

    shared: dict[int, DType] = {}
    for at in sorted(chosen):
        shared.setdefault(leader(at), chosen[at])
    return signature.input_dtype(leader(position), dtype, shared)


def _locate_inputs(case: Case, signature: Signature, mistakes: Mistakes) -> dict[str | int, InputSpec]:
    """The case's inputs by position, or by name for an input that is an attribute at this opset."""
    specs: dict[str | int, InputSpec] = {}

    def locate(key: str | int) -> None:
        spec = case.inputs[key]
        try:
            place = signature.locate(name_or_position(key), "input")
        except NotInSchema as mismatch:
            errors = [spec.place.error(str(mismatch)), *mistakes_alone(spec, case.folder)]
            raise InputError.of(errors) from None
        if key == SHORTHAND_KEY:
            specs[place] = with_shorthand(case, specs.get(place)) or spec
        elif place in specs:
            raise spec.place.error("this input is given twice. Remove one.")
        else:
            specs[place] = spec

    mistakes.each(locate, case.inputs)
    return specs


def _chosen_dtypes(
    signature: Signature, dtype: DType, specs: Mapping[str | int, InputSpec], mistakes: Mistakes
) -> dict[int, DType]:
    """The dtypes that inputs name, by position. A wrong dtype is left out, so no other input inherits it."""
    chosen = {}
    for position, spec in specs.items():
        if isinstance(position, int) and spec.dtype is not None:
            with mistakes, _blamed_on(spec.place):
                chosen[position] = signature.input_dtype(position, dtype, {position: spec.dtype})
    return chosen


def _missing_mistakes(case: Case, signature: Signature) -> list[InputError]:
    """A mistake for each required input and attribute that is not written."""
    positions = set(range(len(signature.formals)))
    names = set(signature.attribute_types)
    mistakes = Mistakes()
    inputs_first = sorted(_unwritten(case, signature), key=lambda one: (isinstance(one, str), one))
    for one in inputs_first:
        name = one if isinstance(one, str) else signature.formal(one).name
        if not case.unread_among(name):
            with mistakes, _blamed_on(case.place_of("inputs", "sweep", "op")):
                signature.require(list(positions - {one}), list(names - {one}))
    return mistakes.found


def _unwritten(case: Case, signature: Signature) -> set[str | int]:
    """The inputs by position and the attributes by name that the case surely leaves out.

    A wrong input name may have been meant for any input, so then no input counts as left out. The same holds
    for attributes, and for a section that cannot be read.
    """
    positions = set(range(len(signature.formals)))
    names = set(signature.attribute_types)
    absent: set[str | int] = set()
    if "inputs" not in case.unread:
        absent |= positions
    written = [(name_or_position(key), "input") for key in case.inputs]
    attributes = case.fields["attributes"].value if "attributes" in case.fields else {}
    if isinstance(attributes, dict):
        absent |= names
        written += [(key, "attribute") for key in attributes]
    for key, kind in written:
        try:
            absent.discard(signature.locate(key, kind))
        except NotInSchema:
            absent -= positions if kind == "input" else names
    return absent


def _as_attribute(case: Case, signature: Signature, name: str, spec: InputSpec, dtype: DType) -> Any:
    """The value of what the case gives as an input, and this opset has as an attribute."""
    kind = signature.attribute_types[name]
    if kind in (AttributeProto.FLOAT, AttributeProto.FLOATS):
        read_as = dtype if dtypes.is_float(dtype) else dtypes.FLOAT32
    elif kind in (AttributeProto.INT, AttributeProto.INTS):
        read_as = dtypes.INT64
    else:
        raise NotInSchema(f"'{name}' is an attribute. Move it under 'attributes'.")
    source = read_source(
        spec, InputPort(name, position=0, dtype=read_as), case.folder, notes=[], zipped=False
    )
    if source.count != 1:
        fact = f"'{name}' is an attribute at opset {signature.opset}"
        raise NotInSchema(f"{fact}, so it takes one value. Use a later opset.")
    return signature.input_as_attribute(name, source.take(np.zeros(1, int))[0, ...])
