"""The settings that OpenVINO gets, by every route. Light to import."""

from __future__ import annotations

import json

from .adapter import Broken

# Without the hint, OpenVINO computes in bfloat16 on hosts that have it.
_CPU = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": "1", "ENABLE_CPU_PINNING": "NO"}


def bridge_options(options: dict[str, str]) -> dict[str, str]:
    """For ONNX Runtime's provider, built in or as a plugin."""
    try:
        config = json.loads(options.get("load_config", "{}"))
        config["CPU"] = {**_CPU, **config.get("CPU", {})}
    except (ValueError, TypeError, AttributeError) as error:
        raise Broken('load_config must be JSON such as {"CPU": {"KEY": "VALUE"}}') from error
    return {"device_type": "CPU", **options, "load_config": json.dumps(config)}


def native_settings(options: dict[str, str]) -> tuple[str, dict[str, str]]:
    """The device and its properties."""
    properties = dict(options)
    device = properties.pop("device_type", "CPU")
    return device, {**(_CPU if device == "CPU" else {}), **properties}
