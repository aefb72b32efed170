"""RNN, GRU and LSTM.

A worst-case bound on their error grows with every step until it accepts anything. So the budget is
measured: the recurrence runs again with rounding-sized noise, and may be off by a few times as much.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ovcheck.judge.truth import largest_finite
from ovcheck.numerics import seeded
from ovcheck.operators import (
    Array,
    Budget,
    Call,
    Operator,
    Spec,
    Truth,
    dtypes,
)
from ovcheck.operators.constraints import recurrent as constraints
from ovcheck.operators.math import special
from ovcheck.operators.onnx_reference import unspecified
from ovcheck.operators.operator import Convention
from ovcheck.operators.probes import large
from ovcheck.operators.probes.real_sizes import with_large
from ovcheck.operators.standard.recurrent_probes import recurrent_probes
from ovcheck.time_limit import stop_if_given_up

Activation = Callable[[Array], Array]
# Takes a step's time, input and hidden state. Returns the input and the state that the gates read instead.
Disturbance = Callable[[int, Array, Array], tuple[Array, Array]]

_NOISY_RUNS = 3  # few, because each repeats the whole recurrence
_NOISE_ULPS = 16  # in each gate: the budget of Tanh
_MARGIN = 4  # times the largest deviation, because so few runs can miss the worst one
# Each function of x, alpha and beta, with the defaults of the parameters that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Any], tuple[float | None, ...]]] = {
    "Relu": (lambda x: np.maximum(x, 0), ()),
    "Tanh": (np.tanh, ()),
    "Sigmoid": (special.sigmoid, ()),
    "Affine": (lambda x, a, b: a * x + b, (None, None)),
    "LeakyRelu": (lambda x, a: np.where(x >= 0, x, a * x), (0.01,)),
    "ThresholdedRelu": (lambda x, a: np.where(x >= a, x, 0), (1.0,)),
    "ScaledTanh": (lambda x, a, b: a * np.tanh(b * x), (None, None)),
    "HardSigmoid": (lambda x, a, b: np.clip(a * x + b, 0, 1), (0.2, 0.5)),
    "Elu": (lambda x, a: np.where(x >= 0, x, a * np.expm1(x)), (1.0,)),
    "Softsign": (lambda x: x / (1 + np.abs(x)), ()),
    "Softplus": (special.softplus, ()),
}
_DEFAULTS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}


def _activations(call: Call, directions: int) -> list[Activation] | None:
    """The activations of all directions, in order. None if a parameter is missing that has no default."""
    names = call.node.attributes.get("activations") or _DEFAULTS[call.node.op] * directions
    supplies = [iter(call.get(f"activation_{name}") or ()) for name in ("alpha", "beta")]

    def bind(function: Callable[..., Any], parameters: list[Any]) -> Activation:
        return lambda x: np.asarray(function(x, *parameters))

    by_lower = {name.lower(): item for name, item in _ACTIVATIONS.items()}
    bound = []
    for name in names:
        function, defaults = by_lower[name.lower()]
        parameters = [next(supply, default) for supply, default in zip(supplies, defaults, strict=False)]
        if None in parameters:
            return None
        bound.append(bind(function, parameters))
    return bound


@dataclass(frozen=True)
class _Cell:
    """One direction's weights, by gate, and the arithmetic of one run."""

    call: Call
    w: Array
    r: Array
    biases: Array  # those of W, then those of R
    peepholes: Array
    activations: list[Activation]
    jitter: Callable[[Array], Array]  # noise in proportion to the magnitudes given
    clips_state: bool
    forget_leads: bool  # with input_forget, the input gate follows from the forget gate

    def term(self, x: Array, weights: Array, bias: Array) -> Array:
        return np.asarray(x @ weights.T + bias + self.jitter(np.abs(x) @ np.abs(weights.T) + np.abs(bias)))

    def from_input(self, gate: int, x: Array) -> Array:
        return self.term(x, self.w[gate], self.biases[0, gate])

    def from_state(self, gate: int, h: Array) -> Array:
        return self.term(h, self.r[gate], self.biases[1, gate])

    def activate(self, which: int, x: Array, *, clipped: bool = True) -> Array:
        limit = self.call.get("clip", np.inf) if clipped else np.inf
        y = self.activations[which](np.clip(x, -limit, limit))
        return y + self.jitter(np.maximum(np.abs(y), 1))

    def step(self, x: Array, h: Array, c: Array) -> tuple[Array, Array]:
        """The next hidden state and cell state, after one input."""

        def gate(number: int, which: int = 0, extra: Array | float = 0) -> Array:
            return self.activate(which, self.from_input(number, x) + self.from_state(number, h) + extra)

        if self.call.node.op == "RNN":
            return gate(0), c
        if self.call.node.op == "GRU":
            update, reset = gate(0), gate(1)
            late = self.call.get("linear_before_reset")
            recurrent = reset * self.from_state(2, h) if late else self.from_state(2, reset * h)
            return (1 - update) * self.activate(1, self.from_input(2, x) + recurrent) + update * h, c
        entering = gate(0, extra=self.peepholes[0] * c)
        if self.call.get("input_forget") and not self.forget_leads:
            staying = 1 - entering
        else:
            staying = gate(2, extra=self.peepholes[2] * c)
            if self.forget_leads:
                entering = 1 - staying
        c = staying * c + entering * gate(3, which=1)
        return gate(1, extra=self.peepholes[1] * c) * self.activate(2, c, clipped=self.clips_state), c


def _time_major(call: Call, name: str, default: Array) -> Array:
    """The input of that name with the batch on its second axis, whatever the `layout`."""
    tensor = call.get(name)
    return default if tensor is None else np.asarray(tensor.swapaxes(0, 1) if call.get("layout") else tensor)


def _undisturbed(_: int, x: Array, h: Array) -> tuple[Array, Array]:
    return x, h


def _run(
    call: Call,
    lengths: Array,
    activations: list[Activation],
    jitter: Callable[[Array], Array],
    disturb: Disturbance = _undisturbed,
    *,
    clips_state: bool = True,
    forget_leads: bool,
) -> list[Array]:
    """Y, Y_h and Y_c, with time leading."""
    x = _time_major(call, "X", call.x)
    w = call.wide(1)
    r = call.wide(2)
    directions = len(w)
    hidden = r.shape[-1]
    each = len(_DEFAULTS[call.node.op])
    gates = w.shape[1] // hidden
    zeros = np.zeros((directions, x.shape[1], hidden), x.dtype)
    biases = call.get("B", np.zeros((directions, 2 * gates * hidden))).reshape(directions, 2, gates, hidden)
    peepholes = call.get("P", np.zeros((directions, 3 * hidden))).reshape(directions, 3, hidden)
    h, c = (_time_major(call, name, zeros).copy() for name in ("initial_h", "initial_c"))
    y = np.zeros((len(x), *zeros.shape), x.dtype)
    for d in range(directions):
        weights = w[d].reshape(gates, hidden, -1), r[d].reshape(gates, hidden, -1)
        cell = _Cell(
            call,
            *weights,
            biases[d],
            peepholes[d],
            activations[d * each :],
            jitter,
            clips_state,
            forget_leads,
        )
        backwards = d == 1 or call.get("direction") == "reverse"
        times = reversed(range(len(x))) if backwards else range(len(x))
        for t in times:
            stop_if_given_up()
            live = t < lengths
            step_input, state = disturb(t, x[t], h[d])
            h[d, live], c[d, live] = cell.step(step_input[live], state[live], c[d, live])
            y[t, d, live] = h[d, live]
    return [y, h, c]


def recurrent(
    call: Call,
    disturbances: Sequence[Disturbance] = (_undisturbed,) * _NOISY_RUNS,
    *,
    forget_leads: bool = False,
) -> list[Truth]:
    """The truths of Y, Y_h and Y_c. There is a noisy run for each of the `disturbances`."""
    steps, batch = _time_major(call, "X", call.x).shape[:2]
    lengths = call.get("sequence_lens", np.full(batch, steps))
    activations = _activations(call, len(call.raw(1)))
    if activations is None:
        return unspecified(call, "an activation needs an alpha or beta that is not given and has no default")
    if ((lengths < 0) | (lengths > steps)).any():
        return unspecified(call, "a sequence length is negative, or longer than the time axis")
    info = dtypes.float_info(call.dtype)
    stream = seeded.stream(seed=0, position=0)
    noise = info.eps * (1 if dtypes.is_narrow(call.dtype) else _NOISE_ULPS)

    def jitter(magnitude: Array) -> Array:
        signs = np.sign(seeded.uniform(stream, magnitude.size) - 0.5).reshape(magnitude.shape)
        return np.asarray(noise * magnitude * signs)

    run = partial(_run, call, lengths, activations, forget_leads=forget_leads)
    exact = run(jitter=np.zeros_like)
    noisy = [run(jitter, disturb) for disturb in disturbances]
    # The text clips "the input of activations"; that may or may not include the cell state.
    clips = call.get("clip")
    unclipped = run(jitter=np.zeros_like, clips_state=False) if clips else exact
    gain = max(np.abs(call.wide(i)).sum(axis=-1).max() for i in (1, 2))
    reach = max(largest_finite(call.x), largest_finite(exact[0])) * gain
    spoiled = not (reach < info.max / 2 and all(np.isfinite(tensor).all() for tensor in call.given))
    # Y beyond a sequence's end, and the last state of a sequence with no steps.
    no_steps = (lengths == 0)[:, None]
    ended = [(np.arange(steps)[:, None] >= lengths)[:, None, :, None], no_steps, no_steps]
    truths = []
    for position, value in enumerate(exact):
        deviation = np.max([np.abs(other[position] - value) for other in noisy], axis=(0, -1))[..., None]
        slack = _MARGIN * deviation + noise * np.abs(value)
        clip_matters = np.abs(unclipped[position] - value) > slack / _MARGIN
        truth = (
            Truth(value, call.dtype, 1.0, slack=slack)
            .undefined_where(
                spoiled | ~np.isfinite(slack),
                "the spec does not say what a gate makes of NaN, infinity or a sum that may overflow",
            )
            .undefined_where(ended[position], "the spec gives no result beyond a sequence's end")
            .undefined_where(clip_matters, "the spec is not clear on whether clip applies to the cell state")
        )
        truths.append(truth.map(lambda array: np.moveaxis(array, -2, 0)) if call.get("layout") else truth)
    return truths


COUPLED_GATES = Convention(
    "coupled-gates",
    "the spec is silent on how input_forget couples the gates, so forget = 1 - input is the truth",
)


def _readings(call: Call) -> Iterator[tuple[Convention, list[Truth]]]:
    if call.get("input_forget"):
        yield COUPLED_GATES, recurrent(call, forget_leads=True)


NOISE_BUDGET = Budget(f"{_MARGIN} times what {_NOISE_ULPS} ULP of noise in each gate changes")

_CHOICES = {"direction": ("forward", "reverse", "bidirectional")}
OPERATORS = [
    Operator(
        name,
        recurrent,
        NOISE_BUDGET,
        with_large(recurrent_probes, large.recurrent),
        spec=Spec(
            constraints=partial(constraints.recurrent, activations=_ACTIVATIONS, each=len(_DEFAULTS[name])),
            choices=_CHOICES,
            readings=_readings,
        ),
    )
    for name in _DEFAULTS
]
