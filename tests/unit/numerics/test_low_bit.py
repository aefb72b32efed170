"""The 4-bit integers and the float8 types, as values and on their way to a runtime."""

import numpy as np
import pytest
from onnx import numpy_helper

from ovcheck.ir.schemas import onnx_type
from ovcheck.numerics import dtypes, sweeps
from ovcheck.numerics.ulp import from_ordinals, ordinal, round_to
from ovcheck.runtimes.client import from_wire, to_wire
from ovcheck.runtimes.worker import wire

FLOAT8 = list(filter(dtypes.is_float8, dtypes.TYPES))


@pytest.mark.parametrize("dtype", dtypes.LOW_BIT_TYPES, ids=str)
def test_every_value_has_a_rank_and_a_script_decodes_it(dtype):
    every = sweeps.every_value(dtype)
    values = every.take(np.arange(every.count))
    bits, numbers = values.view(np.uint8), values.astype(np.float32)
    assert len(set(bits.tolist())) == (256 if dtype in FLOAT8 else 16)
    assert sorted(numbers[numbers == numbers]) == list(numbers[numbers == numbers])
    assert from_ordinals([ordinal(value, dtype) for value in values], dtype).tobytes() == values.tobytes()
    record = dtypes.bits_of(dtype)
    assert record.onnx_type == onnx_type(dtype)
    np.testing.assert_array_equal(eval(record.decoder, {"np": np, "bits": bits}), numbers, strict=True)


@pytest.mark.parametrize("dtype", FLOAT8, ids=str)
def test_rounding_to_float8_happens_once(dtype):
    step = dtypes.float_info(dtype).eps
    assert round_to(np.array([1 + step / 2 + 2.0**-40, 1 + step / 2]), dtype).tolist() == [1 + step, 1]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("dtype", [dtypes.E4M3FN, dtypes.E4M3FNUZ], ids=str)
def test_a_range_loses_the_ends_that_overflow_to_nan(dtype, sign):
    whole = sweeps.Spaced(-1000.0 * sign, 700.0 * sign, 18, dtype)
    part, values = sweeps.finite_part(whole, dtype), whole.take(np.arange(18))
    assert 0 < part.count < 10
    assert part.take(np.arange(part.count)).tolist() == values[~np.isnan(values)].tolist()


@pytest.mark.parametrize("shape", [(), (0,), (5,), (3, 3), (2, 4)])
@pytest.mark.parametrize("dtype", [dtypes.INT4, dtypes.UINT4], ids=str)
def test_four_bits_are_packed_as_onnx_stores_them(dtype, shape):
    tensor = np.asarray(np.random.default_rng(0).integers(0, 16, shape)).astype(dtype)
    pairs = wire.packed(to_wire(tensor))
    assert pairs.tobytes() == numpy_helper.from_array(tensor).raw_data
    np.testing.assert_array_equal(
        from_wire(wire.unpacked(pairs, onnx_type(dtype), shape)), tensor, strict=True
    )
