"""Runs a model once on both providers, each in a default session. It judges nothing.

python bare_model.py MODEL INPUTS.npz
"""

import sys

import numpy as np
import onnxruntime


def run_once(model, feeds, provider):
    session = onnxruntime.InferenceSession(model, providers=[provider])
    assert provider in session.get_providers()
    session.run(None, {port.name: feeds[port.name] for port in session.get_inputs()})


def main(model, inputs):
    feeds = dict(np.load(inputs))
    for provider in ("CPUExecutionProvider", "OpenVINOExecutionProvider"):
        run_once(model, feeds, provider)


if __name__ == "__main__":
    main(*sys.argv[1:])
