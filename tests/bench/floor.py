"""The floor: both providers and the float64 reference on every chunk, with nothing judged.

python floor.py MODEL OP FIRST:COUNT...   consecutive float32 values from each rank FIRST
python floor.py MODEL pairs LOW HIGH COUNT   ReduceLogSumExp of [x, x]
"""

import json
import sys

import numpy as np
import onnxruntime

CHUNK = 65_536


def erf(x, out):
    from scipy import special

    return special.erf(x, out=out)


def sigmoid(x, out):
    np.exp(np.negative(x, out=out), out=out)
    out += 1
    return np.reciprocal(out, out=out)


def softplus(x, out):
    np.exp(np.negative(np.abs(x, out=out), out=out), out=out)
    np.log1p(out, out=out)
    out += np.maximum(x, 0, out=x)
    return out


REFERENCES = {
    "Exp": np.exp,
    "Log": np.log,
    "Tanh": np.tanh,
    "Sigmoid": sigmoid,
    "Softplus": softplus,
    "Erf": erf,
}


def open_sessions(model):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    cpu = onnxruntime.InferenceSession(model, settings, providers=["CPUExecutionProvider"])
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": "1", "ENABLE_CPU_PINNING": "NO"}
    provider = "OpenVINOExecutionProvider", {"device_type": "CPU", "load_config": json.dumps({"CPU": config})}
    return cpu, onnxruntime.InferenceSession(model, settings, providers=[provider], enable_fallback=0)


def sweep(sessions, reference, starts):
    steps, bits = np.arange(CHUNK, dtype=np.int32), np.empty(CHUNK, np.int32)
    wide, result = np.empty(CHUNK), np.empty(CHUNK)
    x = bits.view(np.float32)
    for start in starts:
        np.add(steps, start if start >= 0 else (start + CHUNK - 1) ^ 0x7FFFFFFF, out=bits)
        for session in sessions:
            session.run(None, {"x": x})
        wide[:] = x
        reference(wide, result)


def pairs(sessions, low, high, count):
    rows = CHUNK // 2
    data = np.empty((rows, 2), np.float32)
    for start in range(0, count, rows):
        data[:, 0] = data[:, 1] = low + (high - low) * np.arange(start, start + rows) / (count - 1)
        for session in sessions:
            session.run(None, {"x": data})
        left, right = data[:, 0].astype(np.float64), data[:, 1].astype(np.float64)
        peak = np.maximum(left, right)
        peak + np.log(np.exp(left - peak) + np.exp(right - peak))


def main(model, op, *arguments):
    np.empty(16 * 2**20, np.uint8)  # as in ovcheck: glibc then keeps the outputs' memory for reuse
    np.seterr(all="ignore")
    sessions = open_sessions(model)
    if op == "pairs":
        pairs(sessions, *map(int, arguments))
        return
    for stretch in arguments:
        first, count = map(int, stretch.split(":"))
        sweep(sessions, REFERENCES[op], range(first, first + count, CHUNK))


if __name__ == "__main__":
    main(*sys.argv[1:])
