"""Faults that the runtimes have today, each shown by two unlike calls."""

import pytest


def tensor(shape, constant=False):
    if 0 in shape:
        return f"{{value: [], shape: {shape}, constant: {constant}}}"
    return f"{{random: {{low: 1, high: 2, count: 1}}, shape: {shape}, constant: {constant}}}"


def sizes(values):
    return f"{{value: {values}, dtype: int64}}"


def case(op, inputs, attributes="{}", opset=18):
    return f"op: {op}\nopset: {opset}\nattributes: {attributes}\ninputs: [{', '.join(inputs)}]\n"


def graph(inputs, output, nodes, constants):
    header = '<ir_version: 9, opset_import: ["": 18]>'
    text = f"{header} g ({inputs}) => ({output}) <{constants}> {{ {nodes} }}"
    return f"graph: |\n  {text}\ninputs:\n  x: {{random: {{low: 1, high: 2, count: 1}}}}\n"


ZERO = "{value: 0, constant: true}"
POOL = "{kernel_shape: [2], dilations: [3], auto_pad: SAME_%s}"
RMS_NORM = (
    "p = Pow(x, two)  m = ReduceMean<keepdims=0>(p, last)  a = Add(m, eps)  r = Sqrt(a)  d = Div(x, r)"
    "  y = Mul(d, w)"
)
RMS_CONSTANTS = "float two = {2}, int64[1] last = {-1}, float eps = {0.125}, float[%s] w = {%s}"
FAULTS = {
    "unwritten": (
        "openvino",
        [case("Min", [tensor([3])]), case("Einsum", [tensor([2, 3])], "{equation: ij->ij}")],
        "with a result that is just its one input",
    ),
    "LRN": (
        "openvino",
        [
            case("LRN", [tensor([1, 4, 2, 2])], "{size: 5, bias: 0.5, alpha: 1.5, beta: 0.25}"),
            case("LRN", [tensor([2, 3, 1, 2])], "{size: 3, bias: 0.5}"),
        ],
        "LRN gives a wrong value with bias=0.5",
    ),
    "Pad": (
        "openvino",
        [
            case("Pad", [tensor([2, 3]), sizes([1, 0, 0, 2]), ZERO, sizes([1, 0])]),
            case("Pad", [tensor([2, 3]), sizes([1, 1]), ZERO, sizes([1])]),
        ],
        "axes=",
    ),
    "MatMul": (
        "cpu",
        [
            case("MatMul", [tensor([2], True), tensor([0, 2, 1])]),
            case("MatMul", [tensor([0, 1, 2]), tensor([2], True)]),
        ],
        "MatMul fails with an empty tensor",
    ),
    "Gelu": (
        "cpu",
        [
            case(f"com.microsoft.{op}", [tensor([2, 0]), tensor([0])], opset=1)
            for op in ("BiasGelu", "FastGelu")
        ],
        "crashes with an empty tensor",
    ),
    "pools": (
        "cpu",
        [
            case("MaxPool", [tensor([1, 1, 7])], POOL % "LOWER"),
            case("LpPool", [tensor([1, 2, 6])], POOL % "UPPER"),
        ],
        "auto_pad=SAME_LOWER, dilations=[3]",
    ),
    "RMS norm": (
        "cpu",
        [
            graph("float[2,2] x", "float[2,2] y", RMS_NORM, RMS_CONSTANTS % (2, "1, 2")),
            graph("float[3,1] x", "float[3,3] y", RMS_NORM, RMS_CONSTANTS % (1, "3")),
        ],
        "RMS norm gives a wrong ",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_one_root_is_one_fault_with_one_id(ovcheck, tmp_path, name):
    provider, cases, title = FAULTS[name]
    for number, text in enumerate(cases):
        (tmp_path / f"case{number}.yaml").write_text(text)
    result = ovcheck("run", "case0.yaml", "case1.yaml", "--provider", provider)
    assert result.report, result.err
    (fault,) = result.report["faults"]
    assert title in fault["title"]
    assert [finding["fault"] for finding in result.findings()] == [fault["id"]] * 2


def test_what_a_later_node_makes_of_a_slight_error_is_that_errors_fault(run_case, scan):
    """The CPU provider's Tanh passes 1 on some hosts only, so the scan says whether this one does."""
    slight = scan("Tanh", "float32", 13, "cpu").report["faults"]
    if not slight:
        pytest.skip("Tanh stays within its range on this host")
    text = graph("float[4096] x", "float[4096] y", "t = Tanh(x)  y = Ceil(t)", "float unused = {0}")
    faults = run_case(text.replace("low: 1, high: 2", "low: 8, high: 9"), "--provider", "cpu").report[
        "faults"
    ]
    assert [(fault["id"], fault["severity"]) for fault in faults] == [(slight[0]["id"], "accuracy")]


def test_two_fusions_that_lose_a_constants_rank_stay_two_faults(ovcheck, tmp_path):
    """A Squeeze in place of the Exp would bring in the second bug."""
    constants = "float[1,1,1] one = {1}, int64[1] first = {0}"
    softplus = graph("float[2,3] x", "float[1,2,3] y", "e = Exp(x)  a = Add(e, one)  y = Log(a)", constants)
    moved = graph("float[1,2,3] x", "float[1,2,3] y", "s = Squeeze(x, first)  y = Add(s, one)", constants)
    (tmp_path / "softplus.yaml").write_text(softplus)
    (tmp_path / "moved.yaml").write_text(moved)
    faults = ovcheck("run", "softplus.yaml", "moved.yaml", "--provider", "openvino").report["faults"]
    assert [len(fault["findings"]) for fault in faults] == [1, 1]


def test_a_reversed_range_and_one_of_huge_integers_are_two_faults(scan):
    result = scan("Range", "int64", 11, "openvino")
    severities = {finding["id"]: finding["severity"] for finding in result.findings()}
    assert set(severities.values()) == {"serious", "extreme"}
    assert all(len({severities[id_] for id_ in fault["findings"]}) == 1 for fault in result.report["faults"])


def test_a_flag_that_is_not_implemented_is_one_fault_whatever_it_leads_to(scan):
    result = scan("com.microsoft.FusedMatMul", "float32", 1, "openvino")
    (fault,) = [item for item in result.report["faults"] if "transBatchA=1" in item["title"]]
    assert len({item["kind"] for item in result.findings() if item["id"] in fault["findings"]}) > 1


def test_a_refusal_of_a_shape_that_is_not_documented_is_a_convention(scan):
    faults = scan("com.microsoft.SkipLayerNormalization", "float32", 1, "openvino").report["faults"]
    assert [fault["severity"] for fault in faults if "rank range" in fault["title"]] == ["convention"]
