"""Fourier transforms, and the windows that go with them."""

from ovcheck.operators.constraints.check import ANY, Check, Shapes, resized


def _check_real_or_complex(c: Check) -> None:
    """Checks the last axis, which holds each value's real part and any imaginary part."""
    x = c.shape(0)
    if not c.needs(x[-1] in (1, 2), 0, "a last size of 1 for real values, or 2 for complex ones", x):
        c.stop_if_broken()
    if c.get("onesided") and c.get("inverse"):
        c.shaped(0, [*x[:-1], 2], "as onesided takes complex values here")
    elif c.get("onesided"):
        c.shaped(0, [*x[:-1], 1], "as onesided takes real values here")


def dft(c: Check) -> Shapes:
    x = c.rank(0, 2, ANY)
    _check_real_or_complex(c)
    axis = c.axis(len(x), default=-2)
    onesided = c.get("onesided")
    c.must(axis < len(x) - 1, "axis", "not be the last axis, which holds the real and imaginary parts")
    to_real = onesided and c.get("inverse")
    length = c.number("dft_length", 2 * (x[axis] - 1) if to_real else x[axis])
    if c.at_least("dft_length", 1):
        c.needs(length > 0, 0, f"at least {2 if to_real else 1} along axis {axis}, or a dft_length", x)
    bins = length // 2 + 1 if onesided and not to_real else length
    return [resized(x, {axis: bins, len(x) - 1: 1 if to_real else 2})]


def _check_stft_signal(c: Check) -> tuple[int, ...]:
    """Checks the signal, and returns its batch size and its number of samples."""
    why = "as [batch, samples, 1 or 2]"
    if len(c.shape(0)) == 2:  # a real signal, as torch.stft exports it
        with c.tolerating():
            c.rank(0, 3, why=why)
    else:
        c.rank(0, 3, why=why)
        _check_real_or_complex(c)
    return c.shape(0)[:2]


def stft(c: Check) -> Shapes:
    c.scalar("frame_length")
    batch, samples = _check_stft_signal(c)
    if c.has("window"):
        key = "window"
        (default,) = c.rank("window", 1)
    else:
        key = "frame_length"
        default = samples
    step = c.number("frame_step")
    length = c.number("frame_length", default)
    c.at_least("frame_step", 1)
    if c.at_least("frame_length", 1):
        c.shaped("window", [length], "as frame_length says")
    c.stop_if_broken()
    c.needs(0 < length <= samples, key, f"a length from 1 to the signal's {samples}", length)
    frames = (samples - length) // step + 1
    bins = length // 2 + 1 if c.get("onesided") else length
    return [(batch, frames, bins, 2)]


def window(c: Check) -> Shapes:
    size = c.number(0)
    c.at_least(0, 0)
    return [(size,)]


def mel_weights(c: Check) -> Shapes:
    c.single(*range(5))
    for key, least in (("num_mel_bins", 0), ("dft_length", 0), ("sample_rate", 1)):
        c.at_least(key, least)
    c.stop_if_broken()
    return [(c.number("dft_length") // 2 + 1, c.number("num_mel_bins"))]
