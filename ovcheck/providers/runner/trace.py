"""Each node's own time, from the events of ONNX Runtime's profiler."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Any

_SUFFIX = "_kernel_time"
# A compiled part's name holds a counter that differs from one session to the next.
_COMPILED = re.compile(r"\w+?ExecutionProvider_(.+)_\d+_(\d+)")


def _describe(event: dict[str, Any]) -> tuple[str, str, str]:
    name, op = event["name"][: -len(_SUFFIX)], event["args"].get("op_name", "")
    if compiled := _COMPILED.fullmatch(name):
        name, op = f"{compiled[1]}_{compiled[2]}", "compiled"
    return name, op, event["args"].get("provider", "")


def node_times(events: list[dict[str, Any]]) -> tuple[list[dict[str, float]], dict[str, tuple[str, str]]]:
    """Seconds by node for each whole call, and each node's operator and provider.

    Events come in the order in which they ended, so the nodes of a body precede its Loop.
    """
    calls: list[dict[str, float]] = []
    nodes: dict[str, tuple[str, str]] = {}
    own: dict[str, float] = defaultdict(float)
    unclaimed: list[dict[str, Any]] = []
    for event in events:
        if event["name"] == "model_run":
            calls.append(dict(own))
            own, unclaimed = defaultdict(float), []
        elif event.get("cat") == "Node" and event["name"].endswith(_SUFFIX):
            name, op, provider = _describe(event)
            inside = 0
            while op in ("Loop", "Scan", "If") and unclaimed and unclaimed[-1]["ts"] >= event["ts"]:
                inside += unclaimed.pop()["dur"]
            unclaimed.append(event)
            own[name] += max(event["dur"] - inside, 0) / 1e6
            nodes[name] = (op, provider)
    return calls, nodes
