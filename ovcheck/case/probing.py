"""Turns an operator's built-in probes into experiments."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx

from ovcheck import dtypes
from ovcheck.case.onnx_model import infer_shapes
from ovcheck.case.points import Column, Listed, Points, Swept, fixed
from ovcheck.case.signature import Mismatch, Signature
from ovcheck.case.variant import Experiment
from ovcheck.dtypes import Array, DType
from ovcheck.judge.truth import Tolerance
from ovcheck.operators import registry
from ovcheck.operators.node import Node
from ovcheck.operators.probe import Each, Over, Probe, ProbeContext

INVALID_MODEL = (onnx.shape_inference.InferenceError, onnx.checker.ValidationError)


@dataclass(frozen=True)
class Overrides:
    """What a case without inputs says itself. It wins over each probe."""

    attributes: Mapping[str, Any] = field(default_factory=dict)
    constants: Mapping[int, Array] = field(default_factory=dict)  # attributes that are inputs here
    outputs: Sequence[str] | None = None
    tolerance: Tolerance | None = None


def assemble(
    signature: Signature,
    columns: Mapping[int, Column],
    constants: Mapping[int, bool],
    attributes: Mapping[str, Any],
    outputs: Sequence[str] | int | None,
    *,
    zipped: bool,
) -> Points:
    """Raises Mismatch."""
    signature.require(list(columns), list(attributes))
    names = [signature.input_name(i) if i in columns else "" for i in range(max(columns, default=-1) + 1)]
    parts = len(attributes.get("split", ())) or (columns[1].size if 1 in columns else 0)
    results = signature.outputs(outputs, attributes, parts)
    if "num_outputs" in signature.attribute_types and not parts:
        attributes = {"num_outputs": len(results), **attributes}
    # A few schemas give an input and an output the same name.
    results = [f"{name}_out" if name and name in names else name for name in results]
    try:
        node = Node.make(signature.schema.name, signature.opset, names, results, attributes)
    except (TypeError, ValueError) as error:
        raise Mismatch(f"an attribute has another type at opset {signature.opset}: {error}") from error
    return Points(
        node,
        {names[position]: columns[position] for position in sorted(columns)},
        frozenset(names[i] for i in columns if constants.get(i, signature.constant_by_default(i))),
        zipped,
    )


def probe_context(signature: Signature, dtype: DType) -> ProbeContext:
    op = signature.schema.name
    main_dtype = dtype == registry.variant_dtypes(signature.schema)[0]
    return ProbeContext(op, signature.opset, dtype, main_dtype, signature.opset == registry.default_opset(op))


def probe_experiments(
    signature: Signature, context: ProbeContext, overrides: Overrides
) -> Iterator[Experiment]:
    source = registry.operator(context.op).probes
    for probe in source(context) if source else ():
        with contextlib.suppress(Mismatch, *INVALID_MODEL):
            yield probe_experiment(probe, signature, context.dtype, overrides)


def probe_experiment(probe: Probe, signature: Signature, dtype: DType, overrides: Overrides) -> Experiment:
    """Raises Mismatch or one of INVALID_MODEL when this opset does not take the probe."""
    columns: dict[int, Column] = {}
    constants: dict[int, bool] = {}
    attributes: dict[str, Any] = {}
    for key, source in probe.inputs.items() if isinstance(probe.inputs, Mapping) else enumerate(probe.inputs):
        if source is None:
            continue
        place = signature.locate(key, "input")
        if isinstance(place, int):
            columns[place] = _column(source)
            if key in probe.constant:
                constants[place] = probe.constant[key]
        elif isinstance(source, Each | Over) or probe.constant.get(key) is False:
            raise Mismatch(f"'{place}' is an attribute")
        else:
            attributes[place] = signature.input_as_attribute(place, np.asarray(source))
    for name, value in probe.attributes.items():
        place = signature.locate(name, "attribute")
        if isinstance(place, str):
            attributes[place] = value
        else:
            tensor = np.asarray(value).astype(signature.input_dtype(place, dtype, {}))
            columns[place], constants[place] = fixed(signature.attribute_as_input(place, tensor)), True
    for position, tensor in overrides.constants.items():
        columns[position], constants[position] = fixed(tensor), True
    attributes.update(overrides.attributes)
    points = assemble(
        signature, columns, constants, attributes, overrides.outputs or probe.outputs, zipped=True
    )
    infer_shapes(points.first_block())
    return Experiment(points, probe.hazard, overrides.tolerance or probe.tolerance, batched=probe.batched)


def _column(source: Array | Each | Over) -> Column:
    if isinstance(source, Each):
        return Listed(source.rows)
    if not isinstance(source, Over):
        return fixed(source)
    pattern = np.array(source.pattern, object)
    slots = pattern == "x"
    template = dtypes.round_to(np.where(slots, 0, pattern).astype(np.float64), source.sweep.dtype)
    return Swept(source.sweep, template, slots)
