"""Probes for RNN, GRU and LSTM.

Steps, batch, inputs and hidden size are equal, so a runtime that mixes them up gives wrong values.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ovcheck.numerics.sources import Listed
from ovcheck.operators import Array
from ovcheck.operators.constraints.recurrent import GATES
from ovcheck.operators.probe import Probe, ProbeContext
from ovcheck.operators.probes.layouts import Attributes, hazard_of, is_main_or_new_opset, is_main_variant
from ovcheck.operators.probes.real_sizes import real_hazard

_SIZE = 3  # of the steps, the batch, the inputs and the hidden state
_OUTPUTS = {"RNN": ("Y", "Y_h"), "GRU": ("Y", "Y_h"), "LSTM": ("Y", "Y_h", "Y_c")}
_ACTIVATIONS_PER_DIRECTION = {"RNN": 1, "GRU": 2, "LSTM": 3}
_ONLY_IN_LSTM = ("P", "initial_c")
_STATES = ("initial_h", "initial_c")
# Each activation, with the alpha and beta to give it.
_ACTIVATIONS: list[tuple[str, Sequence[float]]] = [
    ("Relu", ()),
    ("Sigmoid", ()),
    ("Softsign", ()),
    ("Softplus", ()),
    ("LeakyRelu", ()),
    ("HardSigmoid", ()),
    ("Elu", ()),
    ("LeakyRelu", (0.25,)),
    ("ThresholdedRelu", (0.25,)),
    ("Elu", (0.5,)),
    ("HardSigmoid", (0.25, 0.375)),
    ("Affine", (0.5, 0.25)),
    ("ScaledTanh", (0.75, 1.5)),
]


def _known_inputs(op: str, names: Sequence[str]) -> list[str]:
    """Those of the inputs that the operator has."""
    return [name for name in names if op == "LSTM" or name not in _ONLY_IN_LSTM]


def _directions(attributes: Attributes) -> int:
    return 2 if attributes.get("direction") == "bidirectional" else 1


def _probe(
    context: ProbeContext,
    optional: Sequence[str] = ("B",),
    hazard: str = "",
    *,
    hidden: int = _SIZE,
    gain: float = 1,
    outputs: Sequence[str] | None = None,
    **attributes: Any,
) -> Probe:
    """A probe with these `optional` inputs, whose X is multiplied by `gain`."""
    gates = GATES[context.op] * hidden
    directions = _directions(attributes)
    state = (_SIZE, directions, hidden) if attributes.get("layout") else (directions, _SIZE, hidden)
    shapes = {"W": (directions, gates, _SIZE), "R": (directions, gates, hidden), "B": (directions, 2 * gates)}
    shapes |= {"P": (directions, 3 * hidden), "initial_h": state, "initial_c": state}
    names = ["W", "R", *_known_inputs(context.op, optional)]
    sequences = context.cast(gain * context.gaussian(3, _SIZE, _SIZE, _SIZE))
    inputs: dict[str, Array | Listed] = {"X": Listed(sequences)}
    for name in names:
        if name == "sequence_lens":
            inputs[name] = np.array([2, 3, 1], np.int32)
        else:
            inputs[name] = context.cast(context.gaussian(*shapes[name]) / 2)
    return Probe(
        hazard or hazard_of(attributes),
        inputs,
        {"hidden_size": hidden, **attributes},
        outputs=outputs or len(_OUTPUTS[context.op]),
        constant=dict.fromkeys(("W", "R", "B", "P"), hazard != "fed-weights"),
    )


def recurrent_probes(context: ProbeContext) -> Iterator[Probe]:
    yield _probe(context, ("B", *_STATES), "ordinary")
    if context.main_dtype and is_main_or_new_opset(context):
        yield _probe(context, ("B", *_STATES), direction="bidirectional")
        yield _probe(context, ("B", *_STATES), layout=1)
    if not is_main_variant(context):
        return
    yield _probe(context, optional=(), hazard="no-bias")
    yield _probe(context, hazard="fed-weights")
    yield _probe(context, hazard="tails", hidden=19)
    for gain in (30, 1e4):
        yield _probe(context, hazard="saturation", gain=gain)
    for direction in ("forward", "reverse", "bidirectional"):
        given = ("B", "sequence_lens", *_STATES)
        yield _probe(context, given, f"sequence_lens,direction={direction}", direction=direction)
    yield _probe(context, direction="reverse")
    yield _probe(context, ("B", *_STATES), layout=1, direction="bidirectional")
    yield _probe(context, clip=0.75)
    for name in _OUTPUTS[context.op]:
        yield _probe(context, hazard="outputs", outputs=[name])
    if context.op == "GRU":
        yield _probe(context, optional=(), linear_before_reset=1)
        for direction in ("forward", "bidirectional"):
            yield _probe(context, ("B", *_STATES), linear_before_reset=1, direction=direction)
    if context.op == "LSTM":
        yield _probe(context, ("B", *_STATES), input_forget=1)
        yield _probe(context, ("B", "P", *_STATES), "peepholes")
    yield from _activation_probes(context)
    yield from _real_probes(context)


def _activation_probes(context: ProbeContext) -> Iterator[Probe]:
    count = _ACTIVATIONS_PER_DIRECTION[context.op]
    for name, parameters in _ACTIVATIONS:
        # Only the first activation takes parameters, so it does not matter how a runtime hands them out.
        attributes: dict[str, Any] = {"activations": [name, *["Tanh"] * (count - 1)]}
        named = zip(("alpha", "beta"), parameters, strict=False)
        attributes |= {f"activation_{key}": [value] for key, value in named}
        hazard = f"activations={name}"
        if parameters:
            hazard += ",parameters"
        yield _probe(context, hazard=hazard, **attributes)
    forward = ["Sigmoid", "Tanh", "Relu"][:count]
    backward = ["Tanh", "Relu", "Sigmoid"][:count]
    hazard = "activations-by-direction"
    yield _probe(context, hazard=hazard, direction="bidirectional", activations=forward + backward)


def _real_probes(context: ProbeContext) -> Iterator[Probe]:
    """Real-size layers. Weights are scaled as training leaves them, or errors would grow at each step."""
    hidden = 64
    width = 80
    gates = GATES[context.op] * hidden
    # As PyTorch exports a GRU.
    options = {"linear_before_reset": 1} if context.op == "GRU" else {}
    layers: list[tuple[int, int, dict[str, Any]]] = [
        (32, 1, {}),
        (20, 3, {"direction": "bidirectional", **options}),
        (1, 1, options),
    ]
    for steps, batch, attributes in layers:
        directions = _directions(attributes)
        shapes = {"W": (gates, width), "R": (gates, hidden), "B": (2 * gates,)}
        inputs = {
            name: context.cast(context.uniform(-1, 1, directions, *shape) / hidden**0.5)
            for name, shape in shapes.items()
        }
        stored = dict.fromkeys(inputs, True)
        inputs["X"] = context.normal(steps, batch, width)
        for name in _known_inputs(context.op, _STATES):
            inputs[name] = context.normal(directions, batch, hidden)
        hazard = real_hazard(attributes)
        if steps == 1:
            hazard += ",one-query"
        yield Probe(hazard, inputs, {"hidden_size": hidden, **attributes}, len(_OUTPUTS[context.op]), stored)
