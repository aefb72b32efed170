"""The precision that a provider really computes in, as a runtime may ignore a request for one."""

import re
from collections.abc import Mapping

import numpy as np

from ovcheck.runtimes.client import Failure, Request, Runner
from ovcheck.runtimes.worker.adapter import Declined

_SIZE = 64
_BY_MANTISSA_BITS = {7: "bfloat16", 10: "float16", 23: "float32"}
_ASKED = {"bf16": "bfloat16", "f16": "float16", "fp16": "float16", "f32": "float32", "fp32": "float32"}


def asked_precision(options: Mapping[str, str]) -> str:
    text = " ".join(f"{key}={value}" for key, value in options.items()).lower()
    match = re.search(rf"precision(?:_hint)?\W+({'|'.join(_ASKED)})\b", text)
    return _ASKED[match[1]] if match else ""


def measure_precision(runner: Runner) -> str:
    """From how many bits of 1 + 2^-k survive a matrix product. Empty if that cannot be told."""
    import onnx.parser

    # Enough nodes for any provider to take, and weights that no compiler can drop.
    weights = np.triu(np.ones((_SIZE, _SIZE), int))
    text = f"""<ir_version: 7, opset_import: ["" : 13]>
    precision (float[23, {_SIZE}] x) => (float[23, {_SIZE}] y)
    <float[{_SIZE}, {_SIZE}] w = {{{", ".join(map(str, weights.flat))}}}>
    {{ a = MatMul(x, w) b = Relu(a) c = MatMul(b, w) y = Relu(c) }}"""
    x = np.zeros((1, 23, _SIZE), np.float32)
    x[0, :, 0] = 1 + 2.0 ** -np.arange(1, 24)
    try:
        reply = runner.run(Request(onnx.parser.parse_model(text).SerializeToString(), {"x": x}, 1))
    except Declined:
        return ""
    if isinstance(result := reply.slices[0].result, Failure) or result[0].shape != x.shape:
        return ""
    bits = int(np.count_nonzero(result[0][0, :, 0] == x[0, :, 0]))
    return _BY_MANTISSA_BITS.get(bits, f"{bits} mantissa bits")
