"""Fourier transforms, and the windows that go with them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ovcheck.ir.schemas import onnx_type
from ovcheck.numerics.sources import Listed
from ovcheck.operators import (
    Array,
    Budget,
    Call,
    Operator,
    Spec,
    Truth,
    dtypes,
)
from ovcheck.operators.constraints import signal as constraints
from ovcheck.operators.math.sums import SHORT, lengthened, long_budget, short, worst_case_floor
from ovcheck.operators.math.terms import Index, Terms
from ovcheck.operators.onnx_reference import unspecified
from ovcheck.operators.operator import Convention
from ovcheck.operators.pointwise import NO_INTEGER_ROUNDING
from ovcheck.operators.probe import Probe, ProbeContext
from ovcheck.operators.probes import large
from ovcheck.operators.probes.layouts import (
    hazard_of,
    is_main_or_new_opset,
    is_main_variant,
    settings_to_probe,
)
from ovcheck.operators.probes.real_sizes import with_large

_WINDOW_ULPS = 32.0  # of 1 in float32, in which the function bodies take the angles and their cosines
# The weights of cos(0), cos(t) and cos(2t), as the operators' function bodies give them.
_COSINE_SUMS = {
    "HannWindow": (0.5, -0.5),
    "HammingWindow": (25 / 46, -21 / 46),
    "BlackmanWindow": (0.42, -0.5, 0.08),
}


def _complex(pairs: Array) -> Array:
    """The signal whose real and, if given, imaginary parts lie along the last axis."""
    return pairs[..., 0] if pairs.shape[-1] == 1 else pairs[..., 0] + 1j * pairs[..., 1]


_ONESIDED_INVERSE = Convention(
    "onesided-inverse", "the spec forbade an inverse that is onesided, and was changed with no new opset"
)
_NO_BATCH_AXIS = Convention(
    "no-batch-axis",
    "the spec contradicts itself: before opset 20 its input has a batch axis, "
    "and its range of axes needs none",
    keeps_ids=True,
)


def _dft_readings(call: Call) -> Iterator[tuple[Convention, None]]:
    if call.get("inverse") and call.get("onesided"):
        yield _ONESIDED_INVERSE, None
    if call.node.opset < 20 and call.x.ndim == 2:
        yield _NO_BATCH_AXIS, None


def _terms(call: Call, signal: Array, axis: int, length: int, shape: tuple[int, ...]) -> Terms:
    """The terms of each result's sum, by the textbook formula."""
    rows = np.moveaxis(signal, axis, -1)[None, ..., :length]
    inverse = call.get("inverse")
    steps = np.arange(rows.shape[-1])
    weights = np.full(len(steps), 1 / length if inverse else 1)
    if inverse and call.get("onesided"):  # a bin also stands for its mirror image, if it has one
        weights *= np.where(2 * steps < length, 1 + (steps > 0), 2 * steps == length)

    def select(index: Index) -> Array:
        turns = index[axis + 1][:, None] * steps % length / length
        terms = (
            rows[(*index[: axis + 1], *index[axis + 2 : -1])]
            * weights
            * np.exp((2j if inverse else -2j) * np.pi * turns)
        )
        return np.asarray(np.where(index[-1][:, None], terms.imag, terms.real))

    return Terms(shape, len(steps), select)


def _transformed(call: Call, signal: Array, axis: int, length: int) -> Truth:
    """The truth of a transform of that length along one axis, as pairs of real and imaginary parts."""
    inverse = call.get("inverse")
    onesided = call.get("onesided")
    if inverse:
        transform: Any = np.fft.irfft if onesided else np.fft.ifft
    else:
        transform = np.fft.rfft if onesided else np.fft.fft
    result = transform(signal, length, axis)
    value = result[..., None] if inverse and onesided else np.stack([result.real, result.imag], axis=-1)
    magnitude = np.abs(signal).sum(axis, keepdims=True)[..., None] * (2 if inverse and onesided else 1)
    info = dtypes.float_info(call.dtype)
    computed_in = dtypes.float_info(dtypes.FLOAT32) if dtypes.is_narrow(call.dtype) else info
    scale = magnitude / (length if inverse else 1)
    if length > SHORT:
        # A fast transform rounds at the size of the whole spectrum, not of one element's partial sums.
        scale = np.fmin(scale, np.abs(result)[..., None] + scale * np.sqrt(SHORT / length))
    truth = Truth(
        value,
        call.dtype,
        2 * short(length) + 16,
        scale=scale,
        slack=length * info.tiny,
        excused=(magnitude > info.max) | (magnitude * length > computed_in.max),
    ).undefined_where(~np.isfinite(magnitude), "each algorithm spreads a NaN or infinity in its own way")
    is_power_of_two = length.bit_count() == 1
    if length > SHORT and not is_power_of_two:
        # Bluestein's algorithm takes angles of up to pi * n, whose rounding moves the whole spectrum.
        typical = np.sqrt(np.mean(np.abs(result) ** 2, axis, keepdims=True))
        truth = replace(
            truth, floor=worst_case_floor(truth, 8 * length, np.fmax(np.abs(result), 2 * typical)[..., None])
        )
    return lengthened(
        truth, length, lambda: [_terms(call, signal, axis, length, value.shape)], lambda error: value + error
    )


def _dft(call: Call) -> Truth:
    axis = int(np.ravel(call.get("axis", -2))[0]) % call.x.ndim
    to_real = call.get("inverse") and call.get("onesided")
    default = 2 * (call.x.shape[axis] - 1) if to_real else call.x.shape[axis]
    return _transformed(call, _complex(call.x), axis, int(np.ravel(call.get("dft_length", default))[0]))


def _stft(call: Call) -> Truth:
    window = call.get("window", np.ones(np.ravel(call.get("frame_length", call.x.shape[1]))[0]))
    signal = call.x if call.x.ndim == 2 else _complex(call.x)
    frames = np.lib.stride_tricks.sliding_window_view(signal, len(window), axis=1)
    return _transformed(call, frames[:, :: call.raw(1).item()] * window, axis=2, length=len(window))


def _window(call: Call) -> Truth | list[Truth]:
    size = call.raw(0).item()
    period = size if call.get("periodic") else size - 1
    if period < 1:
        return unspecified(call, "the window is so short that the spec's formula has no period to divide by")
    if not dtypes.is_float(call.dtype):
        return unspecified(call, NO_INTEGER_ROUNDING)
    alpha = call.get("alpha")
    weights = _COSINE_SUMS[call.node.op] if alpha is None else (alpha, -call.get("beta"))
    angles = 2 * np.pi * np.arange(size) / period
    value = sum(weight * np.cos(order * angles) for order, weight in enumerate(weights))
    # The function bodies compute in float32, whatever the output's type.
    slack = _WINDOW_ULPS * dtypes.float_info(dtypes.FLOAT32).eps
    return Truth(np.asarray(value), call.dtype, 1.0, slack=slack)


def _dft_probes(context: ProbeContext) -> Iterator[Probe]:
    # Lengths that are a power of two, even, odd and prime take different algorithms.
    settings: list[tuple[tuple[int, ...], dict[str, Any]]] = [
        ((2, 8, 2), {}),
        ((2, 6, 1), {"onesided": 1}),
        ((2, 7, 2), {"inverse": 1}),
        ((3, 3, 3, 2), {}),
        *(((3, 3, 3, 2), {"axis": axis}) for axis in (0, 1, -2, -3)),
        *(((2, length, 1), {"onesided": flag}) for length in (1, 8, 17, 400) for flag in (0, 1)),
        *(((2, 6, 2), {"dft_length": length}) for length in (4, 5, 9)),
        ((2, 6, 1), {"dft_length": 9, "onesided": 1}),
        ((2, 6, 2), {"dft_length": 8, "inverse": 1}),
        ((2, 8, 1), {"inverse": 1}),
    ]
    if not (context.main_dtype and is_main_or_new_opset(context)):
        settings = settings[:1]
    for shape, attributes in settings:
        yield Probe(hazard_of(attributes), [Listed(context.normal(2, *shape))], attributes)
    if not is_main_variant(context):
        return
    for length, attributes in ((8, {}), (7, {"dft_length": 7})):
        spectrum = np.fft.rfft(context.gaussian(2, length))
        pairs = context.cast(np.stack([spectrum.real, spectrum.imag], axis=-1))
        yield Probe("inverse=1,onesided=1", [pairs], {"inverse": 1, "onesided": 1, **attributes})


def _stft_probes(context: ProbeContext) -> Iterator[Probe]:
    # The signal's last dimension, whether there is a window, the frame's length, and onesided.
    settings = [(1, True, 8, 1), (1, False, 8, 1), (1, True, 7, 1), (1, True, 6, 0)]
    settings += [(2, True, 8, 0), (2, False, 5, 0)]
    for parts, windowed, length, onesided in settings_to_probe(context, settings):
        window = context.cast(context.uniform(0, 1, length)) if windowed else None
        inputs = (Listed(context.normal(2, 2, 21, parts)), np.array(3), window, np.array(length))
        hazard = f"onesided={onesided}"
        if parts == 2:
            hazard += ",complex"
        if windowed:
            hazard += ",window"
        yield Probe(hazard, inputs, {"onesided": onesided}, constant={2: True})
    if is_main_variant(context):
        yield Probe("no-frame-length", [context.normal(1, 21, 1), np.array(9), context.normal(4)])


def _window_probes(context: ProbeContext) -> Iterator[Probe]:
    settings: list[dict[str, Any]] = [{}, {"periodic": 0}]
    settings += [{"output_datatype": onnx_type(dtype)} for dtype in (dtypes.FLOAT64, dtypes.FLOAT16)]
    for attributes in settings_to_probe(context, settings):
        sizes = Listed(context.cast([2, 3, 16, 17, 400]))
        yield Probe(hazard_of(attributes), [sizes], attributes, constant={0: False})
    if is_main_variant(context):
        yield Probe("constant-operand", [context.cast(10)])


_FOURIER = long_budget("2n + 16 ULP of the sum of the inputs' magnitudes")

_WINDOW = Budget(f"{_WINDOW_ULPS:g} float32 ULP of 1")
_DFT_SIZES = ("dft_length", "axis")
_FRAME_SIZES = ("frame_step", "frame_length")
OPERATORS = (
    Operator(
        "DFT",
        _dft,
        _FOURIER,
        _dft_probes,
        spec=Spec(
            constraints=constraints.dft,
            constant_inputs=_DFT_SIZES,
            scalar_inputs=_DFT_SIZES,
            readings=_dft_readings,
        ),
    ),
    Operator(
        "STFT",
        _stft,
        _FOURIER,
        _stft_probes,
        spec=Spec(constraints=constraints.stft, constant_inputs=_FRAME_SIZES, scalar_inputs=_FRAME_SIZES),
    ),
    *(
        Operator(
            name,
            _window,
            _WINDOW,
            with_large(_window_probes, large.window),
            spec=Spec(constraints=constraints.window, constant_inputs=("size",)),
        )
        for name in _COSINE_SUMS
    ),
)
