"""The precision that a provider really computes in, as a runtime may ignore a request for one."""

import re
from collections.abc import Mapping

import numpy as np

from ovcheck.runtimes.client import Failure, Request, Runner
from ovcheck.runtimes.registry import OPENVINO
from ovcheck.runtimes.worker.adapter import Declined
from ovcheck.runtimes.worker.openvino_config import lacks_load_config

QUANTIZED_ACTIVATIONS = " with quantized activations"  # follows the type
_SIZE = 64  # of the square weights: small enough to compile at once, yet a real matrix product
_MANTISSA_BITS = 23  # of float32
_LARGER_NEIGHBOUR = 3.3  # a row is quantized by its largest value, which alone comes through whole
_BY_MANTISSA_BITS = {7: "bfloat16", 10: "float16", 23: "float32"}
_ASKED = {"bf16": "bfloat16", "f16": "float16", "fp16": "float16", "f32": "float32", "fp32": "float32"}


def asked_precision(options: Mapping[str, str]) -> str:
    """The dtype that the provider options ask to compute in. Empty if they name none."""
    text = " ".join(f"{key}={value}" for key, value in options.items()).lower()
    match = re.search(rf"precision(?:_hint)?\W+({'|'.join(_ASKED)})\b", text)
    return _ASKED[match[1]] if match else ""


def measure_precision(runner: Runner) -> str:
    """The type in which a matrix product of float32 is computed. Empty if that cannot be told."""
    bits = _surviving_bits(runner, compressed=False)
    if bits is None:
        return ""
    precision = _BY_MANTISSA_BITS.get(bits, f"{bits} mantissa bits")
    compressed_bits = _surviving_bits(runner, compressed=True)
    if compressed_bits is not None and compressed_bits < bits:
        return precision + QUANTIZED_ACTIVATIONS
    return precision


def cannot_be_pinned(runner: Runner) -> bool:
    """Whether it quantizes activations whatever we ask, like OpenVINO behind ONNX Runtime 1.19."""
    if runner.quantizes is None:
        runtime = runner.target.runtime
        is_bridge = runtime.in_onnxruntime and runtime.vendor is OPENVINO
        runner.quantizes = (
            is_bridge
            and lacks_load_config(runner.start()["onnxruntime"])
            and measure_precision(runner).endswith(QUANTIZED_ACTIVATIONS)
        )
    return runner.quantizes


def _surviving_bits(runner: Runner, *, compressed: bool) -> int | None:
    """How many bits of 1 + 2^-k survive a matrix product. None if the provider does not run it."""
    x = np.zeros((1, _MANTISSA_BITS, _SIZE), np.float32)
    x[0, :, 0] = 1 + 2.0 ** -np.arange(1, _MANTISSA_BITS + 1)
    x[0, :, 1] = _LARGER_NEIGHBOUR
    try:
        reply = runner.run(Request(_product_model(compressed=compressed), {"x": x}, count=1))
    except Declined:
        return None
    result = reply.slices[0].result
    if isinstance(result, Failure) or result[0].shape != x.shape:
        return None
    return int(np.count_nonzero(result[0][0, :, 0] == x[0, :, 0]))


def _product_model(*, compressed: bool) -> bytes:
    """A model of matrix products whose result has the same first column as its input."""
    import onnx.parser

    # Weights that no compiler can drop, and enough nodes for any provider to take.
    values = ", ".join(map(str, np.triu(np.ones((_SIZE, _SIZE), int)).flat))
    if compressed:
        scales = ", ".join(["1"] * _SIZE)
        zeros = ", ".join(["0"] * _SIZE)
        stored = f"""uint8[{_SIZE}, {_SIZE}] q = {{{values}}},
        float[{_SIZE}] s = {{{scales}}}, uint8[{_SIZE}] z = {{{zeros}}}"""
        unpacking = "w = DequantizeLinear(q, s, z)"
    else:
        stored = f"float[{_SIZE}, {_SIZE}] w = {{{values}}}"
        unpacking = ""
    text = f"""<ir_version: 7, opset_import: ["" : 13]>
    precision (float[{_MANTISSA_BITS}, {_SIZE}] x) => (float[{_MANTISSA_BITS}, {_SIZE}] y) <{stored}>
    {{ {unpacking} a = MatMul(x, w) b = Relu(a) c = MatMul(b, w) y = Relu(c) }}"""
    return bytes(onnx.parser.parse_model(text).SerializeToString())
