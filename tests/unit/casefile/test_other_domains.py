"""Cases for the operators of `ai.onnx.ml` and `com.microsoft`."""

import pytest

CPU = "--provider", "cpu", "--jobs", 1


def quick_gelu(call):
    return f"graph: 'g (float[2] x) => (float[2] y) {{ y = com.microsoft.QuickGelu {call} }}'"


def test_an_ml_operator_goes_by_its_bare_name(run_case):
    run = run_case("op: Scaler\nattributes: {offset: [1], scale: [2]}\ninputs: [[[1, 2]]]", *CPU).run()
    assert (run["op"], run["status"]) == ("ai.onnx.ml.Scaler", "ok")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("op: Scaler\nattributes: {offset: [1]}\ninputs: [[[1, 2]]]", "scale is missing"),
        ("op: Attention\nattributes: {num_heads: 2}", "write 'op: com.microsoft.Attention'"),
        ("op: RotaryEmbedding\nattributes: {scale: 2}", "write 'op: com.microsoft.RotaryEmbedding'"),
        (quick_gelu("<alpah = 1.0> (x)"), "no attribute 'alpah'. Did you mean alpha?"),
    ],
)
def test_a_mistake_exits_2_with_its_fix(run_case, text, words):
    result = run_case(text, *CPU)
    assert (result.code, words in result.err) == (2, True), result.err


@pytest.mark.parametrize(
    ("call", "words"), [("<newer = 1> (x)", "the attribute 'newer'"), ("(x, x)", "the extra input 'x'")]
)
def test_what_a_later_release_may_have_is_named(run_case, call, words):
    assert f"com.microsoft.QuickGelu with {words}" in run_case(quick_gelu(call), *CPU).prose


@pytest.mark.parametrize(
    ("dtype", "first"),
    [("uint8", "[1, 2]"), ("int8", "[-1, 2]"), ("uint8", "{value: [-1, 2], dtype: int8}")],
)
def test_the_inputs_of_qlinear_concat_get_their_dtypes_by_position(run_case, dtype, first):
    inputs = f"[0.1, 3, {first}, 0.1, 0, [3, 4], 0.2, 0]"
    result = run_case(f"op: QLinearConcat\ndtype: {dtype}\nattributes: {{axis: 0}}\ninputs: {inputs}", *CPU)
    assert (result.code, result.run()["status"]) == (0, "ok"), result.err
