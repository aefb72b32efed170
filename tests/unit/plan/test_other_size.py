"""A graph's inputs at other sizes."""

import numpy as np
import onnx.parser
import pytest

from ovcheck.ir.graph import Graph
from ovcheck.plan.other_size import other_sizes
from ovcheck.plan.points import single_block


@pytest.mark.parametrize(
    ("declared", "shape", "expected"),
    [
        ("4, 3", (4, 3), []),
        ("n, 3", (4, 3), [(5, 3), (2, 3), (8, 3)]),
        ("n, 3", (1, 3), [(2, 3)]),  # halving would change nothing, and doubling is one more
        ("n, 3", (0, 3), []),
        ("n, m", (4, 6), [(5, 7), (2, 3), (8, 12), (5, 6), (2, 6), (8, 6), (4, 7), (4, 3), (4, 12)]),
    ],
)
def test_dynamic_dimensions_change_together_and_then_each_alone(declared, shape, expected):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> '
        f"g (float[{declared}] x) => (float[{declared}] y) {{ y = Relu(x) }}"
    )
    block = single_block(Graph(model), {"x": np.ones(shape, np.float32)}, frozenset())
    assert [other.tensors["x"].shape for other in other_sizes(block)] == expected
