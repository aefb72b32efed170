"""Our schemas of ONNX Runtime's operators, against the installed runtime's own."""

import json
import subprocess
import sys
from functools import cache

import numpy as np
import pytest

from ovcheck.ir import onnxruntime_names, onnxruntime_schemas
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import attribute_type, schema_history
from ovcheck.runtimes.worker.packages import ONNXRUNTIME_BUILDS, installed

DUMP = """
import json, onnxruntime.capi._pybind_state as runtime
def formals(schema, items):
    allowed = {item.type_param_str: item.allowed_type_strs for item in schema.type_constraints}
    return [[i.name, i.option.name, sorted(allowed.get(i.typeStr, [i.typeStr]))] for i in items]
print(json.dumps({
    f"{s.domain}.{s.name}".lstrip("."): {
        "inputs": formals(s, s.inputs),
        "outputs": [item[:2] for item in formals(s, s.outputs)],
        "attributes": {name: [int(item.type), item.required] for name, item in s.attributes.items()},
    }
    for s in runtime.get_all_operator_schema()
}))
"""


@cache
def runtimes():
    return json.loads(subprocess.run([sys.executable, "-c", DUMP], capture_output=True, check=True).stdout)


@pytest.mark.parametrize("op", onnxruntime_schemas.OPERATORS)
def test_the_runtime_has_all_that_a_schema_declares(op):
    """A later release may have more."""
    ours, theirs = onnxruntime_schemas.schema(op), runtimes()[op]
    for formal, (name, option, types) in zip(ours.inputs, theirs["inputs"], strict=False):
        assert (formal.name, formal.option.name) == (name, option)
        assert formal.types <= set(types)
    assert len(ours.inputs) <= len(theirs["inputs"])
    assert [item.name for item in ours.outputs] == [
        name for name, _ in theirs["outputs"][: len(ours.outputs)]
    ]
    for name, attribute in ours.attributes.items():
        assert [attribute_type(attribute), attribute.required] == theirs["attributes"][name]


def test_an_optional_input_chooses_the_outputs_type():
    byte, real = np.dtype("int8"), np.dtype("float32")
    required = (byte, real, byte, byte, real, byte)
    for further, wanted in (((), real), ((None, real, np.dtype("uint8")), np.dtype("uint8"))):
        names = ["" if dtype is None else f"x{i}" for i, dtype in enumerate(required + further)]
        assert Node.make("com.microsoft.QGemm", 1, names, ["y"], {}).output_dtypes(required + further) == (
            wanted,
        )


@pytest.mark.skipif(
    installed(ONNXRUNTIME_BUILDS) != {"onnxruntime-openvino": "1.24.1"}, reason="other builds have others"
)
def test_each_operator_of_the_runtime_has_a_schema_or_is_known_by_name():
    for op in runtimes():
        domain, _, name = op.rpartition(".")
        assert bool(schema_history(op)) != onnxruntime_names.is_known(domain, name), op
