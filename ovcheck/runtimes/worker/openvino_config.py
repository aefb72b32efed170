"""The settings that OpenVINO gets, by every route. Light to import."""

from __future__ import annotations

import json

from .adapter import Broken


def _properties(device: str, threads: int) -> dict[str, str]:
    """The properties that pin full precision and the threads.

    Left alone, OpenVINO computes in bfloat16 on a CPU that has it, and in float16 on a GPU. With VNNI it also
    quantizes the activations of a product with compressed weights. The execution mode stops this, and unlike
    DYNAMIC_QUANTIZATION_GROUP_SIZE, releases before 2024 know it too.
    """
    full = {"INFERENCE_PRECISION_HINT": "f32", "EXECUTION_MODE_HINT": "ACCURACY"}
    if device == "CPU":
        return {**full, "INFERENCE_NUM_THREADS": str(threads), "ENABLE_CPU_PINNING": "NO"}
    return full if device.startswith("GPU") else {}


def bridge_options(options: dict[str, str], threads: int = 1) -> dict[str, str]:
    """The user's options for ONNX Runtime's provider, built in or as a plugin, over our properties."""
    on_gpu = "GPU" in options.get("device_type", "") and "precision" not in options
    devices = ["CPU", "GPU"] if on_gpu else ["CPU"]
    try:
        config = json.loads(options.get("load_config", "{}"))
        for device in devices:
            config[device] = {**_properties(device, threads), **config.get(device, {})}
    except (ValueError, TypeError, AttributeError) as error:
        raise Broken('load_config must be JSON such as {"CPU": {"KEY": "VALUE"}}') from error
    return {"device_type": "CPU", **options, "load_config": json.dumps(config)}


def lacks_load_config(version: str) -> bool:
    """Whether this version of ONNX Runtime is from before its provider had the option `load_config`."""
    return [int(part) for part in version.split(".")[:2]] < [1, 20]


def old_bridge_options(options: dict[str, str], threads: int = 1) -> dict[str, str]:
    """The options for a provider that lacks `load_config`. It computes in float32 on a CPU by itself."""
    on_gpu = {"precision": "FP32"} if "GPU" in options.get("device_type", "") else {}
    return {"device_type": "CPU", "num_of_threads": str(threads), **on_gpu, **options}


def native_settings(options: dict[str, str], threads: int = 1) -> tuple[str, dict[str, str]]:
    """The device and its properties."""
    properties = dict(options)
    device = properties.pop("device_type", "CPU")
    return device, {**_properties(device, threads), **properties}
