"""What each key of a case file means. These need no provider."""

import codecs
import textwrap

import numpy as np
import onnx
import onnx.parser
import pytest

from ovcheck.casefile.expand import plan
from ovcheck.casefile.load import load_cases
from ovcheck.render.remarks import sentence


@pytest.fixture
def variants(tmp_path):
    def load(content):
        path = tmp_path / "case.yaml"
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return [variant for case in load_cases(path) for variant in plan(case)]

    return load


def points_of(variant):
    (experiment,) = variant.experiments()
    return experiment.points


def calls(variant):
    """Each point's inputs as lists, in the order of the points."""
    points = points_of(variant)
    blocks = points.blocks(np.arange(points.count))
    singles = sorted(
        (block.point(i) for block in blocks for i in range(block.count)), key=lambda b: b.indices[0]
    )
    return [[tensor.tolist() for tensor in block.tensors.values()] for block in singles]


def swept(variant):
    return [inputs[0][0] for inputs in calls(variant)]


@pytest.mark.parametrize(
    ("dtype", "sweep", "expected"),
    [
        (
            "float16",
            "[max, -max, lowest, tiny, subnormal, -eps]",
            [-65504] * 2 + [-(2**-10), 2**-24, 2**-14, 65504],
        ),
        ("double", "[1e-5, '2.5', +3, 0x10, 1_000, .5]", [1e-5, 0.5, 2.5, 3, 16, 1000]),
        ("fp32", "[.inf, -Inf, -.INF, Infinity]", [-np.inf, -np.inf, np.inf, np.inf]),
        ("double", "{from: 0, to: 1, count: 5}", [0, 0.25, 0.5, 0.75, 1]),
        ("double", "{from: 0, to: 0.3, step: 0.1}", pytest.approx([0, 0.1, 0.2, 0.3], rel=1e-15)),
        ("float", "{from: -1000, to: -1, count: 4, scale: log}", [-1000, -100, -10, -1]),
        ("half", "{from: 1, to: 4, count: 3, scale: bits}", [1, 2, 4]),
        ("half", "[7, {from: 2, to: 1, step: 1}]", [1, 2, 7]),
        ("int8", "all", list(range(-128, 128))),
        ("int64", "[9007199254740993, lowest, 1e3]", [-(2**63), 1000, 2**53 + 1]),
        ("uint64", "{from: 0, to: max, count: 3}", [0, 2**63, 2**64 - 1]),
        ("int32", "{from: -4, to: 5, step: 3}", [-4, -1, 2, 5]),
        ("bool", "[true, FALSE]", [False, True]),
    ],
)
def test_sweep_forms(variants, dtype, sweep, expected):
    (variant,) = variants(f"op: Identity\ndtype: {dtype}\nsweep: {sweep}")
    assert swept(variant) == expected


def test_edges_hold_the_special_values_and_the_thresholds(variants):
    values = np.array(swept(*variants("op: Exp\nsweep: edges")), np.float32)
    for value in (0, np.inf, 88.72283, 88.72284, 2**24, 2**24 + 2, 1.1754944e-38, 1e-45, 3.4028235e38):
        assert np.float32(value) in values
        assert -np.float32(value) in values
    assert np.isnan(values).sum() == 1


def test_a_value_that_overflows_one_dtype_is_skipped_there_with_a_note(variants):
    half, single = variants(
        "op: Exp\ndtype: [float16, float32]\nsweep: [1, 1e5, {from: 0, to: 1e5, count: 3}, inf]"
    )
    assert swept(half) == [0, 1, 49984, np.inf]
    assert list(map(sentence, half.notes)) == ["skipped 2 swept values beyond float16"]
    assert (len(swept(single)), single.notes) == (6, ())
    assert "overflows float16" in sentence(variants("op: Exp\ndtype: float16\ninputs: [[1e5]]")[0].skipped)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("[[1, 2], [3, 4]]", [[[1, 2], [3, 4]]]),
        ("{value: 7, shape: [2]}", [[7, 7]]),
        ("{sweep: [1, 2], shape: [1, 2]}", [[[1, 1]], [[2, 2]]]),
        ("{sweep: [5], pattern: [[x, 0], [-1, X]]}", [[[5, 0], [-1, 5]]]),
        ("{sweep: [8, 9], value: [1, 2, 3], at: [-1]}", [[1, 2, 8], [1, 2, 9]]),
        ("{points: [[1, 2], [3], [4, 5]]}", [[1, 2], [3], [4, 5]]),
    ],
)
def test_input_sources(variants, source, expected):
    assert [inputs[0] for inputs in calls(*variants(f"op: relu\ninputs:\n  x: {source}"))] == expected


def test_swept_inputs_cross_unless_they_are_zipped(variants):
    case = "op: Add\ninputs: [{sweep: [2, 1]}, {points: [[3], [4]]}]"
    assert calls(*variants(case)) == [[[1], [3]], [[1], [4]], [[2], [3]], [[2], [4]]]
    assert calls(*variants(case + "\ncombine: zip")) == [[[2], [3]], [[1], [4]]]


def test_random_draws_are_fixed_for_good_and_differ_by_position(variants):
    source = "{random: {low: 0, high: 1, count: 3, seed: 7}, shape: [2]}"
    (variant,) = variants(f"op: Add\ndtype: double\ninputs: [{source}, {source}]")
    drawn = np.array(calls(variant))
    for position in (0, 1):
        raw = np.random.PCG64(np.random.SeedSequence([7, position])).random_raw(6)
        assert drawn[:, position].ravel().tolist() == [(int(bits) >> 11) / 2**53 for bits in raw]
    assert next(points_of(variant).blocks(np.array([2]))).tensors["A"].tolist() == drawn[2, 0].tolist()


def test_normal_and_integer_draws(variants):
    (normal,) = calls(*variants("op: Relu\ninputs: [{random: {mean: 5, std: 2}, shape: [20000]}]"))
    assert (np.mean(normal), np.std(normal)) == pytest.approx((5, 2), abs=0.05)
    (whole,) = calls(*variants("op: Abs\ndtype: int8\ninputs: [{random: {low: -2, high: 2}, shape: [200]}]"))
    assert set(whole[0]) == {-2, -1, 0, 1, 2}


def test_tensor_files(variants, tmp_path):
    tensor = np.array([[1.5, 2], [3, 4]])
    np.save(tmp_path / "a.npy", np.asfortranarray(tensor.astype(">f8")))
    np.savez(tmp_path / "b.npz", other=tensor * 0, data_1=tensor)
    onnx.save_tensor(onnx.numpy_helper.from_array(tensor), tmp_path / "c.pb")
    (variant,) = variants("op: Sum\ninputs: [{file: a.npy}, {file: b.npz}, {file: c.pb}]")
    assert calls(variant) == [[tensor.tolist()] * 3]


@pytest.mark.parametrize(
    "spelling", ["attributes: {axes: [0]}\ninputs: [[1]]", "inputs: {data: [1], AXES: [0]}"]
)
def test_a_setting_goes_where_each_opset_wants_it(variants, spelling):
    old, new = map(points_of, variants(f"op: ReduceSum\nopset: [11, 13]\n{spelling}"))
    assert (old.subject.attributes, old.subject.inputs) == ({"axes": [0]}, ("data",))
    assert (new.subject.attributes, new.subject.inputs, new.constants) == ({}, ("data", "axes"), {"axes"})


def test_null_skips_an_optional_input(variants):
    old, new = map(points_of, variants("op: Clip\nopset: [6, 13]\ninputs: [[1], null, 3]"))
    assert (old.subject.attributes, new.subject.inputs) == ({"max": 3}, ("input", "", "max"))


def test_dtypes_bind_the_open_inputs_only(variants):
    def types(case):
        return [tensor.dtype.name for tensor in points_of(*variants(case)).first_block().tensors.values()]

    assert types("op: Where\ndtype: half\ninputs: [[1], [2], [3]]") == ["bool", "float16", "float16"]
    assert types("op: Gather\ninputs: [[1], [0]]") == ["float32", "int64"]
    assert types("op: Pow\ninputs: [[1], {value: [2], dtype: int8}]") == ["float32", "int8"]
    assert types("op: And\ninputs: [[true], [false]]") == ["bool", "bool"]


def test_opsets(variants):
    def opsets(case):
        return [variant.opset for variant in variants(case)]

    assert opsets("op: Relu\nsweep: 1") == [14]
    assert opsets("op: Identity\nsweep: 1") == [23]
    assert opsets("op: Relu\nopset: ALL\nsweep: 1") == [1, 2, 6, 7, 13, 14, 15]


def test_a_dtype_that_one_opset_lacks_is_skipped_there(variants):
    old, new = variants("op: Relu\nopset: [13, 14]\ndtype: int32\nsweep: 1")
    assert (bool(old.skipped), new.skipped) == (True, None)


def test_optional_outputs(variants):
    (variant,) = variants(
        "op: MaxPool\nattributes: {kernel_shape: [1]}\ninputs: [[[[1]]]]\noutputs: [y, indices]"
    )
    assert points_of(variant).subject.outputs == ("Y", "Indices")


def test_a_model_file_is_found_beside_the_case(variants, tmp_path):
    graph = onnx.parser.parse_graph("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    onnx.save(
        onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)]), tmp_path / "m.onnx"
    )
    (variant,) = variants("model: m.onnx\nsweep: [3]")
    assert (variant.opset, variant.dtype, calls(variant)) == (17, "float32", [[[3, 3]]])


def test_a_case_without_inputs_gets_the_probes_with_its_own_attributes(variants):
    experiments = list(variants("op: Elu\nattributes: {alpha: 3}")[0].experiments())
    assert len(experiments) > 1
    assert all(item.probe and item.points.subject.attributes == {"alpha": 3} for item in experiments)


def test_several_cases_share_settings_through_anchors(variants):
    first, second = variants("""
        name: a
        <<: &shared {op: Relu, sweep: [1]}
        ---
        name: b
        <<: *shared
        sweep: [2]
        ---
    """)
    assert [(v.case, swept(v)) for v in (first, second)] == [("a", [1]), ("b", [2])]


CLEAN = "# caf\u00e9\nop: Relu\nsweep: [-1, 2]\n"


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.encode("utf-32"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.upper().encode(),
        f"```yaml\n{CLEAN}```\n".encode(),
        CLEAN.replace("R", "\uff32").encode(),
        CLEAN.replace("-", "\u2212").replace(" ", "\u00a0").encode(),
        b'{"op": "Relu", "sweep": [-1, 2]}',
    ],
)
def test_however_a_file_was_saved_it_means_the_same(variants, content):
    assert swept(*variants(content)) == [-1, 2]


def test_a_lone_sweep_is_in_order_even_when_zipped(variants):
    assert swept(*variants("op: Exp\ncombine: zip\nsweep: [3, 1, 2]")) == [1, 2, 3]


def test_an_opset_that_no_probe_fits_is_skipped(variants):
    skipped = {variant.opset: bool(variant.skipped) for variant in variants("op: Cast\nopset: [1, 13]")}
    assert skipped == {1: True, 13: False}


def test_zipped_inputs_skip_an_overflowing_point_together(variants):
    (variant,) = variants("""
        op: Sum
        dtype: float16
        combine: zip
        inputs:
          - {sweep: [1, 1e9, 3, 4, 5]}
          - {sweep: [6, 7, {from: 0, to: 1e5, count: 3}]}
          - {points: [[10], [20], [30], [40], [50]]}
    """)
    assert calls(variant) == [[[1], [6], [10]], [[3], [0], [30]], [[4], [49984], [40]]]


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("op: Range\ninputs: {start: 0, limit: {sweep: [5]}, delta: 1}", [0, 5, 1]),
        ("op: ConstantOfShape\nattributes: {value: 2.5}\ninputs: [[2]]", [[2]]),
        ("op: Split\noutputs: [a, b]\ninputs: [[1, 2]]", [[1, 2]]),
        ("op: ReduceSum\nattributes: {keepdims: no}\ninputs: [[1]]", [[1]]),
        ("graph: 'g (float[N, 2] x) => (float[N, 2] y) { y = Neg(x) }'\nsweep: 3", [[[3, 3]]]),
    ],
)
def test_what_a_case_leaves_unsaid_is_filled_in(variants, case, expected):
    assert calls(*variants(case)) == [expected]


def test_a_graph_may_keep_its_header(variants):
    text = '<ir_version: 8, opset_import: ["" : 17]> g (float[1] x) => (float[1] y) { y = Neg(x) }'
    assert [variant.opset for variant in variants(f"graph: '{text}'")] == [17]


def test_all_opsets_skips_those_that_the_case_does_not_fit(variants):
    found = variants("op: ArgMax\nopset: all\nattributes: {select_last_index: 1}\ninputs: [[1, 2]]")
    assert [variant.opset for variant in found if not variant.skipped] == [12, 13, 14]
    assert "select_last_index" in sentence(found[0].skipped)
