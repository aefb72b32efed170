"""Turns an operator's built-in probes into experiments."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ovcheck.ir import schemas
from ovcheck.ir.build import INVALID_MODEL
from ovcheck.ir.node import Node
from ovcheck.ir.onnxruntime_schemas import DOMAIN
from ovcheck.judge.truth import Tolerance
from ovcheck.numerics import Array, DType
from ovcheck.numerics.sources import Listed, Source, Swept, fixed
from ovcheck.operators import registry
from ovcheck.operators.probe import Probe, ProbeContext
from ovcheck.operators.probes.layouts import OLDEST_OPSET
from ovcheck.operators.probes.real_sizes import is_as_exported
from ovcheck.operators.signature import NotInSchema, Signature, scan_dtypes
from ovcheck.operators.validity import Invalid
from ovcheck.plan import derived
from ovcheck.plan.large import with_large_tensors
from ovcheck.plan.points import Points
from ovcheck.plan.variant import Experiment


class Overrides(NamedTuple):
    """What a case without inputs says itself. It wins over each probe."""

    attributes: Mapping[str, Any] = {}
    constants: Mapping[int, Array] = {}  # attributes that are inputs here
    outputs: Sequence[str] | None = None
    tolerance: Tolerance | None = None


def _has_one_version(signature: Signature) -> bool:
    """Whether the operator is ONNX Runtime's own. It has one version, so an opset means the model's."""
    return bool(signature.schema.domain == DOMAIN)


def _make_node(
    signature: Signature, inputs: Sequence[str], outputs: Sequence[str], attributes: Mapping[str, Any]
) -> Node:
    if not _has_one_version(signature):
        return Node.make(signature.op, signature.opset, inputs, outputs, attributes)
    node = Node.make(signature.op, signature.schema.since_version, inputs, outputs, attributes)
    if signature.opset < OLDEST_OPSET:
        return node
    return Node(node.proto, {**node.opsets, "": signature.opset})


def _split_parts(sources: Mapping[int, Source], attributes: Mapping[str, Any]) -> int:
    """The number of sizes that a Split is given, as an attribute or as its second input. 0 for none."""
    if count := len(attributes.get("split", ())):
        return count
    return sources[1].size if 1 in sources else 0


def assemble(
    signature: Signature,
    sources: Mapping[int, Source],
    constants: Mapping[int, bool],
    attributes: Mapping[str, Any],
    outputs: Sequence[str] | int | None,
    *,
    zipped: bool,
) -> Points:
    """The points of one node, whose inputs are given by position. Raises NotInSchema."""
    signature.require(list(sources), list(attributes))
    names = [signature.input_name(i) if i in sources else "" for i in range(max(sources, default=-1) + 1)]
    parts = _split_parts(sources, attributes)
    results = signature.outputs(outputs or signature.default_outputs(names, attributes), attributes, parts)
    if "num_outputs" in signature.attribute_types and not parts:
        attributes = {"num_outputs": len(results), **attributes}
    # A few schemas give an input and an output the same name.
    results = [f"{name}_out" if name and name in names else name for name in results]
    try:
        node = _make_node(signature, names, results, attributes)
    except (TypeError, ValueError) as error:
        raise NotInSchema(f"an attribute has another type at opset {signature.opset}: {error}") from error
    return Points(
        node,
        {names[position]: sources[position] for position in sorted(sources)},
        frozenset(names[i] for i in sources if constants.get(i, signature.constant_by_default(i))),
        zipped,
    )


def probe_context(signature: Signature, dtype: DType) -> ProbeContext:
    op = signature.op
    main_dtype = dtype == scan_dtypes(signature)[0]
    default = schemas.default_opset(op)
    # No runtime loads an older opset, so a scan takes the oldest one in its place.
    main_opset = signature.opset == default or default < signature.opset == OLDEST_OPSET
    return ProbeContext(op, signature.opset, dtype, main_dtype, main_opset or _has_one_version(signature))


def probe_experiments(
    signature: Signature, context: ProbeContext, overrides: Overrides
) -> Iterator[Experiment]:
    """The operator's own probes, and at its default opset those that are derived from them."""
    written = []
    for experiment in _written_experiments(signature, context, overrides):
        written.append(experiment)
        yield experiment
    if context.main_opset and context.main_dtype:
        small = [item for item in written if not item.is_large]
        yield from derived.with_other_types(signature, context, small, overrides.constants)
        yield from derived.with_dynamic_dimensions(context, small)
        yield from with_large_tensors(context, written)
    elif context.main_opset:
        further = _written_experiments(signature, replace(context, main_dtype=True), overrides)
        yield from derived.with_optional_inputs(signature, context.dtype, written, further)
    elif registry.operator(context.op).large_as_exported and is_as_exported(context):
        yield from islice(with_large_tensors(context, written), 1)


def _probes(context: ProbeContext) -> Iterable[Probe]:
    source = registry.operator(context.op).probes
    return source(context) if source else ()


def _written_experiments(
    signature: Signature, context: ProbeContext, overrides: Overrides
) -> Iterator[Experiment]:
    """An experiment for each of the record's probes that this opset takes."""
    for probe in _probes(context):
        with contextlib.suppress(NotInSchema, Invalid, *INVALID_MODEL):
            yield probe_experiment(probe, signature, context.dtype, overrides)


def broken_by_every_probe(
    signature: Signature, context: ProbeContext, overrides: Overrides
) -> Invalid | None:
    """The violations that every invalid probe has. They come from the case, and not from the inputs."""
    found = []
    for probe in _probes(context):
        try:
            probe_experiment(probe, signature, context.dtype, overrides)
        except Invalid as invalid:
            found.append(invalid)
        except (NotInSchema, *INVALID_MODEL):
            continue
    if not found:
        return None
    common = set.intersection(*(set(invalid.violations) for invalid in found))
    return Invalid(found[0].node, sorted(common, key=str)) if common else None


def probe_experiment(probe: Probe, signature: Signature, dtype: DType, overrides: Overrides) -> Experiment:
    """The probe as an experiment. Raises NotInSchema, Invalid or INVALID_MODEL if the opset refuses it."""
    for name in probe.bound_to:
        if overrides.attributes.get(name, probe.attributes[name]) != probe.attributes[name]:
            raise NotInSchema(f"the probe needs its own '{name}'")
    sources, constants, attributes = _placed_inputs(probe, signature)
    for name, value in probe.attributes.items():
        place = signature.locate(name, "attribute")
        if isinstance(place, str):
            attributes[place] = value
        else:  # it is an input at this opset
            tensor = np.asarray(value).astype(signature.input_dtype(place, dtype, {}))
            sources[place] = fixed(signature.attribute_as_input(place, tensor))
            constants[place] = True
    for position, tensor in overrides.constants.items():
        sources[position] = fixed(tensor)
        constants[position] = True
    attributes.update(overrides.attributes)
    outputs = overrides.outputs or probe.outputs
    points = assemble(signature, sources, constants, attributes, outputs, zipped=True)
    derived.check_points(points)
    return Experiment(points, probe.hazard, overrides.tolerance or probe.tolerance, batched=probe.batched)


def _placed_inputs(
    probe: Probe, signature: Signature
) -> tuple[dict[int, Source], dict[int, bool], dict[str, Any]]:
    """The probe's inputs by position, which of them are constant, and those that are attributes here."""
    sources: dict[int, Source] = {}
    constants: dict[int, bool] = {}
    attributes: dict[str, Any] = {}
    keyed = probe.inputs.items() if isinstance(probe.inputs, Mapping) else enumerate(probe.inputs)
    for key, source in keyed:
        if source is None:
            continue
        place = signature.locate(key, "input")
        if isinstance(place, int):
            sources[place] = source if isinstance(source, Listed | Swept) else fixed(source)
            if key in probe.constant:
                constants[place] = probe.constant[key]
        elif isinstance(source, Listed | Swept) or probe.constant.get(key) is False:
            raise NotInSchema(f"'{place}' is an attribute")
        else:
            attributes[place] = signature.input_as_attribute(place, np.asarray(source))
    return sources, constants, attributes
