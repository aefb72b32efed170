"""Calls of any operator that has probes: a small probe, with its data replaced."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import NamedTuple

from ovcheck.engine.findings.ordinary import is_ordinary
from ovcheck.fuzzing.graphs.builder import Builder, signature_at
from ovcheck.fuzzing.nodes import REJECTIONS, Unfit, make_node, node_results
from ovcheck.ir import schemas
from ovcheck.ir.node import Node
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.operators.probe import Probe
from ovcheck.operators.registry import operator
from ovcheck.operators.signature import fixes_shape
from ovcheck.plan.probes import Overrides, probe_context, probe_experiment

_MOST_ELEMENTS = 600  # of a probe's input: about as many as the builder's own inputs may have
_TRIES = 4  # probes to choose among; more would give a better fit, and less variety


class ProbeCall(NamedTuple):
    node: Node
    tensors: dict[str, Array]
    constants: frozenset[str]

    @property
    def data(self) -> Array | None:
        """Its first input, unless that is a setting."""
        has_data = self.node.inputs and not fixes_shape(self.node, 0)
        return self.tensors[self.node.inputs[0]] if has_data else None


@cache
def _probes(op: str) -> list[Probe]:
    """The probes of the default opset and dtype, which have the most attributes and shapes."""
    signature = signature_at(op, schemas.default_opset(op))
    source = operator(op).probes
    context = replace(probe_context(signature, _main_dtype(op)), main_opset=False)
    return list(source(context)) if source else []


def _main_dtype(op: str) -> DType:
    return schemas.variant_dtypes(signature_at(op, schemas.default_opset(op)).schema)[0]


@cache
def _call_of_probe(op: str, opset: int, number: int) -> ProbeCall | None:
    """The probe's first point, if this opset takes it, and it is small and ordinary."""
    try:
        experiment = probe_experiment(
            _probes(op)[number], signature_at(op, opset), _main_dtype(op), Overrides()
        )
        if experiment.tolerance or experiment.points.largest_input > _MOST_ELEMENTS:
            return None
        block = experiment.points.first_block()
        assert isinstance(block.subject, Node)
        node_results(block.subject, block.tensors)
    except REJECTIONS:
        return None
    ordinary = all(tensor.dtype in dtypes.TYPES and is_ordinary(tensor) for tensor in block.tensors.values())
    return ProbeCall(block.subject, block.tensors, block.constants) if ordinary else None


def _some_calls(b: Builder, op: str) -> Iterator[ProbeCall]:
    """The calls of the operator's probes, in a random order."""
    count = len(_probes(op))
    # The opsets of one version of an operator share their calls, as each takes long to make.
    opset = b.signature(op).schema.since_version if schemas.is_standard(op) else schemas.DEFAULT_OPSET_CEILING
    for number in b.rng.sample(range(count), count):
        if call := _call_of_probe(op, opset, number):
            yield call


def pick_probe(b: Builder, op: str) -> ProbeCall:
    """The call of some probe that fits this opset. Raises Unfit."""
    for call in _some_calls(b, op):
        return call
    raise Unfit


def probe_call(b: Builder, op: str, x: str) -> str:
    """Writes a call on the tensor, with the probe that is most like it among a few."""

    def likeness(call: ProbeCall) -> tuple[bool, bool]:
        assert call.data is not None
        return call.data.shape == b.shape(x), call.data.ndim == len(b.shape(x))

    calls = [call for call in islice(_some_calls(b, op), _TRIES) if call.data is not None]
    b.require(calls)
    return write_probe(b, max(calls, key=likeness), x)


def write_probe(b: Builder, call: ProbeCall, x: str | None) -> str:
    """Writes the probe's call, and names its first result.

    `x` stands for the probe's data, and the inputs of the same type variable get its dtype.
    """
    node = call.node
    signature = b.signature(node.op)
    inputs = []
    for position, name in enumerate(node.inputs):
        if not name:
            inputs.append("")
        elif x and position == 0:
            inputs.append(x)
        else:
            tensor = call.tensors[name]
            if x and signature.formal(position).type_str == signature.formal(0).type_str:
                tensor = tensor.astype(b.values[x].dtype)
            constant = name in call.constants or b.chance(0.6 if position else 0.0)
            inputs.append(b.give(tensor, constant=constant))
    outputs = [b.name("t") if name else "" for name in node.outputs]
    b.nodes.append(make_node(node.op, b.opset, inputs, outputs, node.attributes))
    return next(name for name in outputs if name)
