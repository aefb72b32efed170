"""No probe is lost by mistake, and each kind of probe reaches what it is for."""

import math

import numpy as np
import onnx
import pytest

from ovcheck.ir import schemas
from ovcheck.ir.build import INVALID_MODEL
from ovcheck.ir.graph import declared_shape
from ovcheck.operators import registry
from ovcheck.operators.probe import LARGE, LARGE_ELEMENTS
from ovcheck.operators.probes.equations import generated_equations
from ovcheck.operators.signature import NotInSchema, Signature, scan_dtypes
from ovcheck.operators.validity import Invalid, validate
from ovcheck.plan.derived import DYNAMIC, probed_dtypes
from ovcheck.plan.large import with_large_tensors
from ovcheck.plan.other_size import other_sizes
from ovcheck.plan.probes import Overrides, probe_context, probe_experiment, probe_experiments
from ovcheck.plan.scan import scan_opsets, scan_variants
from ovcheck.reference import truths
from ovcheck.reference.node import point_call

PROBED = sorted(name for name, record in registry.recorded_operators().items() if record.probes)

# ONNX's own shape inference refuses this operator's function body when `axes` is left to its default.
REFUSED_BY_ONNX = {"MeanVarianceNormalization": "must be specified for a Constant node"}

# A string or a map's entry costs as much as dozens of numbers, so their large probes are only as large as a
# default session needs.
OF_OBJECTS = {
    *("RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit", "com.microsoft.Tokenizer"),
    *("ai.onnx.ml.CategoryMapper", "ai.onnx.ml.ZipMap"),
}
# Their sizes are the values of an input or an attribute, so no fed tensor has a second shape.
OF_ONE_SHAPE = {
    *("AffineGrid", "BlackmanWindow", "HammingWindow", "HannWindow", "Constant", "ConstantOfShape", "Range"),
    "com.microsoft.GroupQueryAttention",
}


def largest_tensor(block):
    """The elements of the largest fed input or output."""
    fed = [tensor.size for name, tensor in block.tensors.items() if name not in block.constants]
    shapes = validate(point_call(block.subject, block.stacks), strict=True).shapes
    if not shapes and max(fed, default=0) <= 1:  # Range and Constant, whose constraints give none
        shapes = [truth.value.shape for truth in truths(block.subject, block.stacks).values()]
    return max([*fed, *map(math.prod, shapes)], default=0)


def check_large_probes(op, probed):
    blocks = [item.points.first_block() for item in probed if item.is_large]
    size = max(map(largest_tensor, blocks))
    assert size >= (2**13 if op in OF_OBJECTS else LARGE_ELEMENTS)
    others = (other for block in blocks for other in other_sizes(block))
    assert any(map(is_valid, others)) == (op not in OF_ONE_SHAPE)


def is_valid(block):
    try:
        validate(point_call(block.subject, block.stacks), strict=True)
    except Invalid:
        return False
    return True


def is_deliberate(op, error):
    """Whether a probe is meant to be left out: it may name what only another opset or operator has."""
    reasons = ["has it: change the opset", "has no output", "has only 1 outputs"]
    if op in REFUSED_BY_ONNX:
        reasons.append(REFUSED_BY_ONNX[op])
    return any(words in str(error) for words in reasons)


@pytest.mark.parametrize("op", PROBED)
def test_every_opset_takes_probes_none_is_dropped_by_mistake_and_one_is_large(op):
    for opset in scan_opsets(op):
        signature = Signature(op, opset)
        dtype = scan_dtypes(signature)[0]
        context = probe_context(signature, dtype)
        taken = []
        dropped = {}
        for probe in registry.operator(op).probes(context):
            try:
                taken.append(probe_experiment(probe, signature, dtype, Overrides()))
            except (NotInSchema, *INVALID_MODEL) as error:
                if not is_deliberate(op, error):
                    dropped[probe.hazard] = str(error)
        assert taken, f"no probe at opset {opset}"
        assert not dropped, f"at opset {opset}"
        if context.main_opset and context.main_dtype:
            check_large_probes(op, [*taken, *with_large_tensors(context, taken)])


def experiments(op, *dtypes):
    variants = scan_variants(op, list(map(np.dtype, dtypes)), [max(schemas.default_opset(op), 7)])
    return [experiment for variant in variants for experiment in variant.experiments()]


def is_small_and_dynamic(probe):
    return DYNAMIC in probe and LARGE not in probe


def has_other_types(op):
    """Whether it has an optional input with a choice of type, or two separate choices of type."""
    inputs = Signature(op, schemas.default_opset(op)).formals
    choices = [formal for formal in inputs if len(schemas.allowed_dtypes(formal)) > 1]
    has_optional = any(formal.option.name == "Optional" for formal in choices)
    return has_optional or len({formal.type_str for formal in choices}) > 1


@pytest.mark.parametrize("op", list(filter(has_other_types, PROBED)))
def test_every_input_is_probed_in_every_type_that_it_admits(op):
    signature = Signature(op, schemas.default_opset(op))
    wanted = {
        (formal.name, dtype.name)
        for formal in signature.formals
        for dtype in probed_dtypes(op, schemas.allowed_dtypes(formal))
    }
    for experiment in experiments(op):
        tensors, names = experiment.points.first_block().tensors, experiment.points.subject.inputs
        wanted -= {
            (signature.formal(i).name, tensors[name].dtype.name) for i, name in enumerate(names) if name
        }
    # The spec's text gives int32 no zero point.
    assert wanted == ({("x_zero_point", "int32")} if op == "DequantizeLinear" else set())


@pytest.mark.parametrize(
    ("op", "declared"),
    [
        ("Exp", {"input": "??"}),
        ("Add", {"A": "?", "B": "?"}),
        ("MatMul", {"A": "??", "B": "??"}),
        ("Conv", {"X": "?3??"}),  # the constant weights fix the channels
        ("NonMaxSuppression", {"boxes": "??4", "scores": "???"}),
        ("GatherND", {"data": "??", "indices": "?1"}),  # the last one sets the output's rank
    ],
)
def test_a_dynamic_probe_opens_the_dimensions_that_may_vary(op, declared):
    (probe,) = (item for item in experiments(op, "float32") if is_small_and_dynamic(item.probe))
    shapes = {}
    for port in probe.points.first_block().model().graph.input:
        shapes[port.name] = "".join("?" if isinstance(n, str) else str(n) for n in declared_shape(port))
    assert shapes == declared


ONLY_WHEN_DYNAMIC = "if any(isinstance(n, str) for n in self._session.get_inputs()[0].shape): y += 1"


@pytest.mark.parametrize("op", ["Abs", "Softmax", "Conv"])
def test_a_fault_of_dynamic_dimensions_survives_shrinking_and_saving(ovcheck, plant_in_cpu, tmp_path, op):
    plant_in_cpu(ONLY_WHEN_DYNAMIC)
    arguments = "--dtype", "float32", "--opset", schemas.default_opset(op), "--save-cases", "saved"
    findings = ovcheck("scan", op, *arguments, "--repro", "repro").findings()
    (finding,) = (item for item in findings if is_small_and_dynamic(item["probe"]))
    (probe,) = (item for item in experiments(op, "float32") if is_small_and_dynamic(item.probe))
    name, tensor = next(iter(probe.points.first_block().tensors.items()))
    assert np.prod(finding["example"]["shapes"][name]) < tensor.size
    models = [onnx.load(path) for path in tmp_path.rglob("*.onnx") if finding["id"] in str(path)]
    assert len(models) > 1  # the case's and the script's
    assert {type(declared_shape(model.graph.input[0])[0]) for model in models} == {str}
    (case,) = (tmp_path / "saved").rglob(f"*{finding['id']}*.yaml")
    assert [item["kind"] for item in ovcheck("run", case).findings()] == ["value"]


@pytest.mark.parametrize(
    ("to", "expected"),
    [(onnx.TensorProto.STRING, 0), (onnx.TensorProto.FLOAT16, 0), (onnx.TensorProto.FLOAT8E5M2, 2)],
)
def test_a_case_that_names_the_target_of_a_cast_gets_saturate_only_with_a_float8(to, expected):
    signature = Signature("Cast", 23)
    probed = probe_experiments(
        signature, probe_context(signature, np.dtype("float32")), Overrides({"to": to})
    )
    assert sum("saturate" in item.points.subject.attributes for item in probed) == expected


def test_generated_equations_are_varied_and_the_same_in_every_run():
    def equations(context):
        return [(probe.hazard, probe.attributes["equation"]) for probe in generated_equations(context, 40)]

    context = probe_context(Signature("Einsum", 12), np.dtype("float32"))
    first = equations(context)
    context.normal(7)
    assert equations(context) == first
    assert len(set(first)) > 35
    features = {feature for hazard, _ in first for feature in hazard.split(",")}
    assert features >= {
        "one-operand",
        "three-operands",
        "diagonal",
        "implicit-output",
        "ellipsis",
        "contraction",
    }


@pytest.mark.parametrize("op", ["Conv", "MaxPool", "GlobalAveragePool"])
def test_real_sizes_run_in_a_default_session_before_the_default_opset(
    ovcheck, plant_in_cpu, op, no_triggers, no_large_probes
):
    """ONNX Runtime has blocked kernels only there, and only its optimizer chooses them."""
    plant_in_cpu(
        "if self._session.get_session_options().graph_optimization_level.value and x.size > 2000: y += 1"
    )
    opset = max(schemas.schema_at(op, 17).since_version, 7)
    findings = ovcheck("scan", op, "--dtype", "float32", "--opset", opset).findings()
    assert any("real-size" in item["probe"] and item["cause"] == "optimizer" for item in findings)
