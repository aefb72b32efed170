"""An undefined result comes with its reason, and with the opset that settles it only if one does."""

import numpy as np
import pytest

from ovcheck.ir import schemas
from ovcheck.ir.build import INVALID_MODEL
from ovcheck.ir.node import Node
from ovcheck.operators import registry
from ovcheck.operators.operator import NoReference
from ovcheck.operators.signature import NotInSchema, Signature
from ovcheck.plan.probes import Overrides, probe_context, probe_experiment
from ovcheck.plan.scan import scan_opsets
from ovcheck.reference.node import NotBatchable, node_truths
from ovcheck.reference.undefined import why_undefined

POOL = """
op: AveragePool
opset: {}
attributes: {{kernel_shape: [2, 2], strides: [2, 2], pads: [1, 1, 1, 1], ceil_mode: true}}
inputs:
  X: {{shape: [1, 1, 3, 3], value: [1, 2, 3, 4, 5, 6, 7, 8, 9]}}
"""


def test_a_case_says_what_is_undefined_and_which_opset_settles_it(run_case):
    result = run_case(POOL.format(19), "--all")
    assert result.code == 3
    assert (
        "every result is undefined. For AveragePool at opset 19, the spec is not clear on whether ceil_mode "
        "keeps a last window that starts past the end of the input; opset 22 settles it"
    ) in result.prose
    assert [
        line.split()[0] for line in result.out.splitlines() if "[1, 2, 3, " in line and "...]" in line
    ] == ["-"]
    assert "every result is undefined" not in run_case(POOL.format(22)).prose


def why(op, opset, *inputs, **attributes):
    stacks = {f"x{position}": np.asarray(value)[None] for position, value in enumerate(inputs)}
    return why_undefined(Node.make(op, opset, list(stacks), ["y"], attributes), stacks)


ROW, IMAGE = np.ones(4, np.float32), np.ones((1, 1, 4, 4), np.float32)


@pytest.mark.parametrize(
    ("call", "attributes", "words", "settled_in"),
    [
        (("Div", 14, [1], [0]), {}, "divisor of zero", 0),
        (("Div", 14, [-(2**63)], [-1]), {}, "divided by -1", 0),
        (("OneHot", 9, [-1], [3], ROW[:2]), {}, "negative", 11),
        (("Gather", 9, ROW, [4]), {}, "out of range", 0),
        # The later opset deprecates the operator, reads scales as roi, or has another default.
        (("Scatter", 9, ROW, [-1], ROW[:1]), {}, "negative", 0),
        (("Resize", 10, IMAGE, np.float32([1, 1, 0.5, 0.5])), {}, "shrinking axis", 0),
        (("RoiAlign", 10, IMAGE, np.float32([[1, 1, 1.5, 1.5]]), [0]), {}, "too small", 0),
    ],
)
def test_only_the_reason_that_applies_is_given(call, attributes, words, settled_in):
    found = why(*call, **attributes)
    (reason,) = found.reasons
    assert words in reason
    assert found.settled_in == settled_in


def probe_blocks(op):
    """At the first and last opset, in the first dtype and in int32."""
    opsets = scan_opsets(op)
    for opset in {opsets[0], opsets[-1]}:
        signature = Signature(op, opset)
        first, *others = schemas.variant_dtypes(signature.schema)
        for dtype in [first, *(other for other in others if other == np.int32)]:
            for probe in registry.operator(op).probes(probe_context(signature, dtype)):
                try:
                    points = probe_experiment(probe, signature, dtype, Overrides()).points
                except (NotInSchema, *INVALID_MODEL):
                    continue
                if points.largest_input <= 4096:
                    yield from points.blocks(np.arange(points.count)[:: 1 + points.count // 16])


def test_a_probe_has_a_reason_exactly_where_it_is_undefined():
    explained = set()
    for op, record in registry.recorded_operators().items():
        for block in probe_blocks(op) if record.probes else ():
            try:
                truths = node_truths(block.subject, block.stacks)
            except (NoReference, NotBatchable):
                continue
            for truth in truths.values():
                assert bool(truth.why_undefined) == np.any(truth.undefined), op
                if truth.why_undefined:
                    explained.add(op)
    assert {"Add", "Cast", "Softmax", "Dropout"} <= explained
