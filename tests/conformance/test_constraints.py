"""The operators' constraints, against their probes, ONNX's own inference and the references."""

import random
import re
import warnings
from functools import cache

import numpy as np
import pytest
from onnx import AttributeProto

from ovcheck.casefile.write import node_keys, to_yaml
from ovcheck.ir import schemas
from ovcheck.ir.build import INVALID_MODEL
from ovcheck.numerics import dtypes
from ovcheck.operators import Call, Truth, registry
from ovcheck.operators.operator import NoReference
from ovcheck.operators.signature import NotInSchema, Signature
from ovcheck.operators.validity import Invalid, validate
from ovcheck.plan.points import single_block
from ovcheck.plan.probes import Overrides, probe_context, probe_experiment
from ovcheck.plan.scan import scan_opsets

PROBED = sorted(op for op, record in registry.recorded_operators().items() if record.probes)


@cache
def probes(op, opset):
    """The first point of each that the opset takes. One that breaks a constraint raises."""
    signature, blocks = Signature(op, opset), []
    dtype = schemas.variant_dtypes(signature.schema)[0]
    for probe in registry.operator(op).probes(probe_context(signature, dtype)):
        try:
            blocks.append(probe_experiment(probe, signature, dtype, Overrides()).points.first_block())
        except NotInSchema:
            continue
        except Invalid as invalid:
            blocks.append(invalid)
    return blocks


def small_probes(op):
    blocks = (block for block in probes(op, schemas.default_opset(op)) if not isinstance(block, Invalid))
    return [block for block in blocks if all(tensor.size <= 600 for tensor in block.tensors.values())]


def call_of(block):
    return Call(block.subject, tuple(block.tensors.get(name) for name in block.subject.inputs))


def truths_of(block):
    """From the record itself, which no constraint guards."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        result = registry.operator(block.subject.op).reference(call_of(block))
    return [result] if isinstance(result, Truth) else result


def mutants(block):
    """Each has one input or attribute changed."""
    node, tensors = block.subject, block.tensors
    for name, tensor in tensors.items():
        changed = [tensor[None], tensor[..., None], np.stack([tensor, tensor], axis=-1)]
        changed += [tensor[0, ...]] if tensor.ndim and len(tensor) else []
        for axis, size in enumerate(tensor.shape if tensor.size else ()):
            changed += [tensor.take(np.arange(size + step), axis, mode="wrap") for step in (-1, 1)]
        if name in block.constants and tensor.dtype == np.int64:
            changed += [np.full_like(tensor, value) for value in (-7, 0, 9)]
        yield from (single_block(node, tensors | {name: item}, block.constants) for item in changed)
    for name, attribute in node.schema.attributes.items():
        if registry.operator(node.op).spec.is_trained(name):  # an unguarded reference never leaves a cycle
            continue
        values, kind = [], schemas.attribute_type(attribute)
        if kind == AttributeProto.INT and name not in schemas.TYPE_VALUED:
            values = [-7, 0, 9]
        elif kind == AttributeProto.INTS:
            old = list(node.settings.get(name) or [1, 1])
            values = [[*old, 1], [-7, *old[1:]], [0, *old[1:]], [9, *old[1:]]]
        for value in values:
            yield single_block(node.with_attributes(**{name: value}), tensors, block.constants)


def is_refused_by_others(block):
    try:
        single_block(block.subject, block.tensors, frozenset()).infer_shapes()
        truths_of(block)
    except NoReference as error:
        return error.__cause__ is not None  # onnx.reference failed
    except (*INVALID_MODEL, ArithmeticError, LookupError, TypeError, ValueError):
        return True
    return False


@cache
def broken(op):
    """Mutants of a few probes that ONNX's inference or the reference cannot take."""
    blocks = small_probes(op)
    chosen = random.Random(op).sample(
        blocks, min(len(blocks), 1 if registry.operator(op).numerics.elementwise else 3)
    )
    return [mutant for block in chosen for mutant in mutants(block) if is_refused_by_others(mutant)]


def test_every_probed_operator_has_constraints():
    assert [op for op in PROBED if not registry.operator(op).spec.constraints] == []


def test_a_scan_loses_no_probe_to_a_constraint():
    """Some probes are written for a later opset than the first that is scanned."""
    lost = {
        str(item)
        for op in PROBED
        for opset in {scan_opsets(op)[0], schemas.default_opset(op)}
        for item in probes(op, opset)
        if isinstance(item, Invalid) and " at opset " not in str(item)
    }
    assert lost == set()


def test_the_shapes_that_constraints_give_are_the_references():
    for op in PROBED:
        for block in small_probes(op)[:: 8 if registry.operator(op).numerics.elementwise else 1]:
            shapes = validate(call_of(block), types=True).shapes
            for name, shape, truth in zip(block.subject.outputs, shapes, truths_of(block), strict=False):
                assert not name or truth.wholly_undefined or np.shape(truth.value) == tuple(shape), op


def test_what_onnx_or_the_reference_cannot_take_breaks_a_constraint():
    for op in PROBED:
        for mutant in broken(op):
            with pytest.raises(Invalid, match=f"^{op}'s "):
                validate(call_of(mutant), strict=True)


def case_text(op):
    """A probe with one constraint broken. Where the spec takes any shape, that is the dtype or the count."""
    block = random.Random(op).choice(broken(op) or small_probes(op))
    node, tensors = block.subject, block.tensors
    inputs = [
        {
            "value": np.asarray(tensors[name]),
            "shape": tensors[name].shape,
            "dtype": dtypes.name_of(tensors[name].dtype),
            "constant": name in block.constants,
        }
        if name
        else None
        for name in node.inputs
    ]
    if not broken(op):
        allowed = schemas.allowed_dtypes(node.schema.inputs[0]) if inputs else dtypes.TYPES
        if refused := next((dtype for dtype in dtypes.TYPES if dtype not in allowed), None):
            inputs[0] |= {"value": 0, "dtype": refused.name}
        else:
            inputs += [{"value": 1}] * (1 + len(node.schema.inputs) - len(inputs))
    return to_yaml(node_keys(node, "") | {"inputs": inputs})


def test_a_probe_with_one_constraint_broken_exits_2_at_a_line(ovcheck, tmp_path):
    for op in PROBED:
        (tmp_path / f"{op}.yaml").write_text(case_text(op))
    result = ovcheck("run", *(f"{op}.yaml" for op in PROBED))
    assert (result.code, result.report) == (2, None)
    assert set(re.findall(r"^error: ([\w.]+)\.yaml:\d+: .*\b\1\b", result.err, re.MULTILINE)) == set(PROBED)
    assert not re.search(r"Error|ONNX refuses|rejects these", result.err)
