"""A case, graph or model that breaks the spec or a limit exits 2 at the key or node at fault."""

import onnx
import pytest

from ovcheck.casefile.discover import load_suite

CONV = "op: Conv\ninputs:\n  X: {shape: [1, 2, 5, 5], value: 1}\n  W: {shape: [2, 2, 3, 3], value: 1}\n"
GRAPH = "graph: |\n  g (float[2] x) => (float[2] y) {{\n    t = Neg (x)\n    {}\n  }}\ninputs: {{x: [1, 2]}}"

TOP_K = "graph: |\n  g (float[3] x, int64[1] k) => (float[M] y) {{\n    {}\n    y, i = TopK (x, {})\n  }}\n"
BRANCHES = """graph: |
  g (bool c, float[2] x) => (float[2] y) {
    y = If (c) <else_branch = e () => (float[2] a) { a = Neg (x) },
      then_branch = t () => (float[2] b) { b = Clip (x, x) }>
  }
inputs: {c: {points: [false, true]}, x: [1, 2]}"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(text):
        (tmp_path / "c.yaml").write_text(text)
        return load_suite(["c.yaml"])

    return call


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (CONV + "  B: [1]", "5: inputs.B: Conv's B needs 2 values, one for each output channel, and has 1."),
        (
            CONV + "attributes:\n  kernel_shape: [2, 2]",
            "6: attributes.kernel_shape: Conv's kernel_shape must be [3, 3]",
        ),
        (
            CONV + "attributes:\n  auto_pad: VALID\n  pads: [0, 0, 0, 0]",
            "7: attributes.pads: Conv's pads cannot",
        ),
        (
            "op: ReduceSum\nopset: 11\ninputs:\n  data: [1]\n  axes: [1]",
            "5: inputs.axes: ReduceSum's axes must",
        ),
        ("op: ReduceSum\nsweep: 1\nattributes:\n  axes: [1]", "4: attributes.axes: ReduceSum's axes must"),
        (
            "op: ReduceSum\nattributes:\n  keepdims: 2",
            "3: attributes.keepdims: ReduceSum's keepdims must be 0 or 1",
        ),
        ("op: Det\nshape: [2, 3]\nsweep: 1", "2: shape: Det's X needs the shape [2, 2]"),
        (
            "op: Pad\nopset: 18\nattributes: {mode: wrap}\ninputs: [[1], [1, 1]]",
            "3: attributes.mode: Pad's mode cannot be 'wrap' at opset 18. Use opset 19",
        ),
        (
            "op: TopK\ninputs:\n  X: [1, 2]\n  K: {sweep: [1, 2, 3], constant: false}",
            "4: inputs.K: TopK's K must be from 1 to 2",
        ),
        (
            "op: Add\ninputs:\n  A: [1, 2]\n  B: {points: [[1], [1, 2], [1, 2, 3]]}",
            "4: inputs.B: Add's B needs a shape",
        ),
        (
            "op: Abs\ninputs: {X: [-1, 2]}\nexpect: {Y: [1]}",
            "3: expect.Y: Y has the shape [2], and this has [1].",
        ),
        (
            "op: NonZero\ninputs: [[0, 0]]\nexpect: {Y: []}",
            "3: expect.Y: Y has the shape [1, 0], and this has [0]. Write {shape: [1, 0]}.",
        ),
        (
            GRAPH.format("y = Clip (t, x)"),
            "4: graph: Clip's min needs a single value, and has the shape [2].",
        ),
        (
            GRAPH.format('y = Gelu <approximate = "Tanh"> (t)'),
            "4: graph: Gelu's approximate cannot be 'Tanh'. Did you mean tanh?",
        ),
        (
            GRAPH.format("y = Elu <alpha = 1> (t)"),
            "4: graph: Elu's alpha must be a number with a decimal point.",
        ),
        (GRAPH.format("y = Add (t)"), "4: graph: Add at opset 23 needs the input 'B'."),
        (
            GRAPH.format("y = Abs (tt)"),
            "4: graph: Abs reads 'tt', which nothing before it gives. Did you mean t?",
        ),
        (
            GRAPH.format("y = ReduceSum <axes = [0]> (t)"),
            "4: graph: 'axes' is an input of ReduceSum at opset 23",
        ),
        (
            GRAPH.format("s = Shape (t)\n    y = Add (t, s)"),
            "5: graph: Add's B must be float32, as A is, and is int64.",
        ),
        (
            GRAPH.format("y = Concat <axis = 0> (t, t)"),
            "2: graph: the output 'y' is declared with the shape [2], and has [4].",
        ),
        (GRAPH.format("y = IsNaN (t)"), "2: graph: the output 'y' is declared as float32, and is bool."),
        (
            "graph: g (float[N] x, float[N] w) => (float[N] y) { y = Add (x, w) }\n"
            "inputs:\n  x: [1, 2]\n  w: [1]",
            "4: inputs.w: 'w' needs the size 2 for N",
        ),
        (
            "op: Range\ninputs:\n  start: 0\n  limit: [5]\n  delta: 1",
            "4: inputs.limit: Range's limit needs a scalar",
        ),
        (GRAPH.format("y = Sum (t, , t)"), "4: graph: Sum's input 2 cannot be left out."),
        (
            TOP_K.format("j = Identity (k)", "j") + "inputs: {x: [1, 2, 3], k: {sweep: [1, 5]}}",
            "4: graph: TopK's K must",
        ),
        (BRANCHES, "4: graph: Clip's min needs a single value"),
        (
            "op: NonZero\ninputs: [{shape: [4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 2, 2], value: 1}]",
            "2: inputs: NonZero's output would have",
        ),
        # The limit on a tensor.
        (
            "op: Expand\ninputs:\n  input: [1]\n  shape: {value: [1e9], constant: false}",
            "4: inputs.shape: Expand's output would have 1,000,000,000 elements",
        ),
        (
            "op: Range\ninputs:\n  start: 0\n  limit: {sweep: [1, 1e12], constant: false}\n  delta: 1",
            "4: inputs.limit: Range's output would have",
        ),
        (
            "op: Attention\ninputs:\n  Q: &q {shape: [1, 1, 99999, 1], value: 1}\n  K: *q\n  V: *q",
            "3: inputs.Q: Attention's scores would have",
        ),
        (
            GRAPH.format(
                "n = Constant <value_floats = [1e5, 1e5]> ()\n    f = Mul (n, x)\n    s = Cast <to = 7> (f)\n"
                "    e = ConstantOfShape (s)\n    m = ReduceMax <keepdims = 0> (e)\n    y = Add (t, m)"
            ),
            "7: graph: ConstantOfShape's output would have 20,000,000,000 elements",
        ),
    ],
)
def test_the_key_at_fault_is_named(load, text, error):
    (found,) = load(text).errors
    assert found.startswith(f"c.yaml:{error}")


def test_independent_nodes_are_blamed_together_and_their_readers_are_not(load):
    errors = load(GRAPH.format("a = Det (t)\n    b = Softmax <axis = 3> (t)\n    y = Gemm (a, b)")).errors
    assert [error.split(": ")[0] for error in errors] == ["c.yaml:4", "c.yaml:5"]


@pytest.mark.parametrize(
    "text",
    [
        "op: Clip\ninputs: [[1, 5], [2], [3]]",
        "op: QuantizeLinear\ninputs: [[1, 5], [0.5], 3]",
        "op: Gather\ninputs: [[1, 5], [7]]",  # an index is data
        "op: ReduceSum\ninputs: [[1, 5]]\nexpect: {reduced: 6}",
        "op: Softmax\nopset: 9\nattributes: {axis: -1}\ninputs: [[[1, 5]]]",
        "op: Dropout\ninputs: {data: [1], ratio: {sweep: [0, 0.5]}}",
        # Only some of ovcheck's own draws, or of the data, make a node invalid.
        TOP_K.format("", "k"),
        TOP_K.format("j = Abs (k)", "j") + "inputs: {x: [1, 2, 3], k: {sweep: [-9, 2]}}",
        "graph: g (float[N] x, float[N] w) => (float[N] y) { y = Add (x, w) }\n"
        "inputs: [{random: {}}, [1, 2]]",
        # What follows an undefined result has no shape to check.
        GRAPH.format("i = Constant <value_ints = [7, 0]> ()\n    u = Gather (t, i)\n    y = Softmax (u)"),
    ],
)
def test_a_valid_case_loads(load, text):
    suite = load(text)
    assert (suite.errors, len(suite.variants)) == ([], 1)


def test_the_mistakes_of_one_node_come_together(load):
    errors = load(CONV + "  B: [1]\nattributes:\n  group: 3\n  strides: [1]").errors
    assert [error.split(": ")[1] for error in errors] == [
        "inputs.B",
        "attributes.group",
        "attributes.strides",
    ]


def test_a_constant_that_leaves_the_result_undefined_is_no_fault(run_case):
    result = run_case("op: Range\ninputs: [0, 5, 0]")
    assert (result.code, result.findings()) == (3, [])


def test_a_block_is_small_where_the_results_are_large(load):
    (variant,) = load("op: Expand\ninputs: [{sweep: {from: 0, to: 1}}, [4000000]]").variants
    (experiment,) = variant.experiments()
    assert experiment.points.block_size == 1


def test_a_later_point_over_the_limit_runs_on_no_provider(run_case):
    text = """
        graph: |
          g (float[1] x) => (float y) {
            a = Abs (x)
            s = Cast <to = 7> (a)
            e = Expand (x, s)
            y = ReduceMax <keepdims = 0> (e)
          }
        sweep: [2, 1e12]
    """
    result = run_case(text, "--provider", "cpu")
    assert (result.run()["unchecked"], result.findings()) == (1, [])
    assert "over the limit" in result.prose


def test_a_model_names_each_node_at_fault(ovcheck):
    text = """<ir_version: 8, opset_import: ["": 17]>
        g (float[1, 2, 4] x) => (float[1, 2, 4] y, float[1, 2, 4] z)
        <float[1] one = {1}> { [norm] y = InstanceNormalization (x, one, one)
        [soft] z = Softmax <axis = 3> (x) }"""
    onnx.save(onnx.parser.parse_model(text), "m.onnx")
    result = ovcheck("model", "m.onnx")
    assert (result.code, result.report) == (2, None)
    assert (
        "'norm', InstanceNormalization's scale needs 2 values, one for each channel, and has 1." in result.err
    )
    assert "'soft', Softmax's axis must be from -3 to 2 for rank 3, and is 3." in result.err
