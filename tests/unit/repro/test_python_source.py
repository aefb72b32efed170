"""The written source builds the very tensor or model that it was made from."""

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from ovcheck.numerics.dtypes import BFLOAT16
from ovcheck.repro.python_source import Unwritable, model_source, tensor_source, text_source

DTYPES = ["float16", "float32", "float64", "int8", "int64", "uint64", "bool"]
SHAPES = arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=5)
HEADER = '<ir_version: 8, opset_import: ["" : 18, "com.microsoft" : 1]> '


def built(model):
    names = {"np": np, **{name: getattr(onnx, name) for name in ("helper", "numpy_helper", "TensorProto")}}
    exec(model_source(model), names)
    return names["model"]


@given(st.sampled_from(DTYPES).flatmap(lambda dtype: arrays.arrays(dtype, SHAPES)), st.booleans())
def test_any_tensor(tensor, as_bfloat16):
    with np.errstate(all="ignore"):
        tensor = tensor.astype(BFLOAT16) if as_bfloat16 else tensor
    again = eval(tensor_source(tensor), {"np": np})
    assert (again.dtype, again.shape) == (tensor.dtype, tensor.shape)
    assert repr(again.tolist()) == repr(tensor.tolist())  # which tells -0.0 from 0.0


def test_a_large_tensor_is_short_if_it_repeats():
    tensor = np.resize(np.float32([1, -2.5, np.inf]), (500, 400))
    assert len(tensor_source(tensor)) < 80
    np.testing.assert_array_equal(eval(tensor_source(tensor), {"np": np}), tensor)
    with pytest.raises(Unwritable):
        tensor_source(np.arange(100_000))


@given(st.text(st.characters() | st.sampled_from("\"'\\\n`")))
def test_any_name_is_only_a_string(name):
    assert text_source(name).isascii()
    assert eval(text_source(name)) == name


def test_a_model_with_bodies_domains_and_open_dimensions():
    model = onnx.parser.parse_model(
        HEADER
        + """g (bool c, float[N, ?, 2] x) => (float[] y) <float[N, ?, 2] a> {
            a = LeakyRelu <alpha = 0.1> (x)
            b = com.microsoft.Gelu(a)
            y = If <else_branch = e () => (float[] f) { f = Transpose <perm = [1, 0, 2]> (b) },
                    then_branch = t () => (float[] u) { u = Einsum <equation = "ijk->jik"> (b) }> (c) }"""
    )
    assert onnx.printer.to_text(built(model)) == onnx.printer.to_text(model)


def test_containers_and_strings_are_written():
    model = onnx.parser.parse_model(
        HEADER
        + """g (optional(seq(float[N])) x, map(string, float) m) => (seq(string[2]) y)
             <string[2] w = {"a", "it's"}> { y = SequenceConstruct(w) }"""
    )
    assert onnx.printer.to_text(built(model)) == onnx.printer.to_text(model)
