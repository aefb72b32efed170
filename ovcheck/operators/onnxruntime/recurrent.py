"""DynamicQuantizeLSTM: an LSTM with quantized weights, which quantizes its input and each hidden state.

The input is quantized once, and the truth does the same. How a state is quantized depends on how threads
share the batch, and one value that rounds the other way changes all later ones. So the truth leaves the
states as they are, and the budget measures what quantizing them changes.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ovcheck.ir.onnxruntime_schemas import DOMAIN
from ovcheck.numerics import seeded
from ovcheck.operators import Array, Budget, Call, Operator, Spec, Truth, dtypes
from ovcheck.operators.constraints.check import Check, Shapes
from ovcheck.operators.math.quantizing import real
from ovcheck.operators.onnxruntime.steps import dynamic_steps, standard_call, standard_shapes
from ovcheck.operators.operator import Convention
from ovcheck.operators.probe import LARGE, Probe, ProbeContext
from ovcheck.operators.probes.quantized import any_bytes, scale
from ovcheck.operators.probes.real_sizes import REAL_SIZE
from ovcheck.operators.registry import operator
from ovcheck.operators.standard.recurrent import COUPLED_GATES, NOISE_BUDGET, Disturbance, recurrent

_GATES = 4
_STEPS = 255  # that a byte has, from a tensor's lowest value to its highest
# Runs with independent errors in the states, beside one that really quantizes them. Where most gates are
# saturated, one unit has all the error, and fewer runs would too often all miss it.
_DITHERED_RUNS = 10


def _as_lstm(call: Call, x: Array, w: Array, r: Array) -> Call:
    """The standard LSTM's call on these tensors, with the call's other inputs and attributes."""
    return standard_call("LSTM", (x, w, r, *call.inputs[3:8]), call.node.attributes)


def _constraints(c: Check) -> Shapes:
    call = c.call
    inputs = c.rank(0, 3, why="as [steps, batch, inputs]")[2]
    directions = 2 if c.get("direction") == "bidirectional" else 1
    hidden = c.get("hidden_size") or c.rank("R", 3)[1]
    c.at_least("hidden_size", 1)
    for key, rows, what in (("W", inputs, "inputs"), ("R", hidden, "hidden_size")):
        c.shaped(key, [directions, rows, _GATES * hidden], f"as [directions, {what}, 4 * hidden_size]")
        for grid in (f"{key}_scale", f"{key}_zero_point"):
            if c.shape(grid) != (directions,):
                c.shaped(grid, [directions, _GATES * hidden], f"or [{directions}]")
    c.stop_if_broken()
    return standard_shapes(c, _as_lstm(call, call.raw(0), call.raw(1).mT, call.raw(2).mT))


def _weights(call: Call, position: int, scale_position: int) -> Array:
    """W or R in float32, laid out as the standard LSTM takes it."""
    size, zero = (
        real(call, at).reshape(len(call.raw(at)), 1, -1) for at in (scale_position, scale_position + 1)
    )
    return np.asarray((real(call, position) - zero) * size, np.float32).mT


def _disturbances(ties: Array, uneven: bool) -> list[Disturbance]:
    """Runs that differ from the truth as a kernel may. `ties` is how far each input value may be off.

    Going backwards, a kernel starts sequences of `uneven` lengths together, so states of different times
    share a range. The first run notes the widest range, for the others.
    """
    stream = seeded.stream(seed=0, position=1)
    lowest = highest = 0.0

    def signs(like: Array) -> Array:
        return np.sign(seeded.uniform(stream, like.size) - 0.5).reshape(like.shape)

    def really_quantized(t: int, x: Array, h: Array) -> tuple[Array, Array]:
        nonlocal lowest, highest
        if uneven:
            lowest, highest = h.min(initial=lowest), h.max(initial=highest)
        steps, size, _ = dynamic_steps(h.astype(np.float32))
        return x + ties[t] * signs(x), steps * size.value

    def dithered(t: int, x: Array, h: Array) -> tuple[Array, Array]:
        step = (h.max(initial=highest) - h.min(initial=lowest)) / _STEPS
        # Every grid holds 0, so a state of zeros stays exact.
        return x + ties[t] * signs(x), h + np.fmin(step / 2, np.abs(h)) * signs(h)

    return [really_quantized, *[dithered] * _DITHERED_RUNS]


def _lstm(call: Call, *, forget_leads: bool = False) -> list[Truth]:
    x = call.raw(0).copy()
    ties = np.zeros(x.shape)
    # The kernel's range spans the longest sequence, with the padding of the shorter ones.
    lengths = call.get("sequence_lens", len(x))
    longest = int(np.max(lengths, initial=0))
    steps, size, doubt = dynamic_steps(x[:longest])
    x[:longest] = steps * size.value
    ties[:longest] = doubt * size.value
    standard = _as_lstm(call, x, _weights(call, 1, 8), _weights(call, 2, 10))
    truths = recurrent(
        standard, _disturbances(ties, bool(np.any(lengths != longest))), forget_leads=forget_leads
    )
    if size.why_undefined:
        return [truth.undefined_where(True, size.why_undefined[0]) for truth in truths]
    return truths


def _readings(call: Call) -> Iterator[tuple[Convention, list[Truth]]]:
    if call.get("input_forget"):
        yield COUPLED_GATES, _lstm(call, forget_leads=True)


def _probe(
    context: ProbeContext, hazard: str, shape: tuple[int, int, int], hidden: int = 5, **attributes: Any
) -> Probe:
    """A probe of an input in that shape. The parts of the hazard's name add inputs."""
    features = hazard.split(",")
    _, batch, width = shape
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    grid = (directions, _GATES * hidden) if "per-channel" in features else (directions,)
    stored = {"B": scale(context.gaussian(directions, 2 * _GATES * hidden) / 4)}
    for name, rows in (("W", width), ("R", hidden)):
        # Weights of seven bits cannot saturate a 16-bit sum of two products.
        stored[name] = any_bytes(context, context.dtype, directions, rows, _GATES * hidden) // 2
        stored[f"{name}_scale"] = scale(context.uniform(0.01, 0.03, *grid) / np.sqrt(rows))
        stored[f"{name}_zero_point"] = np.full(
            grid, 61 if context.dtype == dtypes.UINT8 else 0, context.dtype
        )
    if "peepholes" in features:
        stored["P"] = scale(context.gaussian(directions, 3 * hidden) / 2)
    fed = {"X": scale(context.gaussian(*shape))}
    if "states" in features:
        for name in ("initial_h", "initial_c"):
            fed[name] = scale(context.uniform(-1, 1, directions, batch, hidden))
    if "sequence_lens" in features:
        fed["sequence_lens"] = np.arange(1, batch + 1, dtype=np.int32)
    constant = dict.fromkeys(stored, "fed" not in features)
    return Probe(hazard, fed | stored, {"hidden_size": hidden, **attributes}, 3, constant)


def _probes(context: ProbeContext) -> Iterator[Probe]:
    shape = (4, 3, 7)
    yield _probe(context, "ordinary", shape)
    yield _probe(context, "states", shape)
    yield _probe(context, "direction=bidirectional,per-channel", shape, direction="bidirectional")
    if not context.main_opset:
        return
    yield _probe(context, "direction=bidirectional,sequence_lens", shape, direction="bidirectional")
    yield _probe(context, "direction=reverse", shape, direction="reverse")
    yield _probe(context, "peepholes,states", shape)
    yield _probe(context, "fed", shape)
    yield _probe(context, f"{REAL_SIZE},per-channel", (16, 1, 80), hidden=64)
    if context.main_dtype:
        yield _probe(context, f"{LARGE},per-channel", (3, 67, 660), hidden=4)


OPERATORS = (
    Operator(
        "DynamicQuantizeLSTM",
        _lstm,
        Budget(f"{NOISE_BUDGET.text}, together with quantizing each hidden state"),
        _probes,
        domain=DOMAIN,
        spec=Spec(
            constraints=_constraints,
            choices=operator("LSTM").spec.choices,
            readings=_readings,
            from_source="that it is the standard LSTM, and how it quantizes its input and its hidden states",
        ),
    ),
)
