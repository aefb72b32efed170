"""Each node's own time, from the events of ONNX Runtime's profiler."""

from __future__ import annotations

import re
import statistics
from collections import defaultdict
from typing import Any

_SUFFIX = "_kernel_time"
# A compiled part's name holds a counter that differs from one session to the next.
_COMPILED = re.compile(r"\w+?ExecutionProvider_(.+)_\d+_(\d+)")
# Losing the core costs a whole time slice, so it stands out among a loop's like iterations.
_LEAST_PAUSE = 300e-6

# For each node, the stretches of time that were its own, in seconds.
NodeDurations = dict[str, list[float]]


def _describe(event: dict[str, Any]) -> tuple[str, str, str]:
    """The name, the operator and the provider of an event's node."""
    name = event["name"].removesuffix(_SUFFIX)
    provider = event["args"].get("provider", "")
    if compiled := _COMPILED.fullmatch(name):
        return f"{compiled[1]}_{compiled[2]}", "compiled", provider
    return name, event["args"].get("op_name", ""), provider


def node_durations(events: list[dict[str, Any]]) -> tuple[list[NodeDurations], dict[str, tuple[str, str]]]:
    """The durations of each whole call, and each node's operator and provider.

    Events come in the order in which they ended, so the nodes of a body precede its Loop.
    """
    calls: list[NodeDurations] = []
    nodes: dict[str, tuple[str, str]] = {}
    durations: NodeDurations = defaultdict(list)
    unclaimed: list[dict[str, Any]] = []  # events that no Loop, Scan or If has yet taken as its body's
    for event in events:
        if event["name"] == "model_run":
            calls.append(durations)
            durations = defaultdict(list)
            unclaimed = []
        elif event.get("cat") == "Node" and event["name"].endswith(_SUFFIX):
            name, op, provider = _describe(event)
            end = event["ts"] + event["dur"]
            while op in ("Loop", "Scan", "If") and unclaimed and unclaimed[-1]["ts"] >= event["ts"]:
                inner = unclaimed.pop()
                durations[name].append((end - inner["ts"] - inner["dur"]) / 1e6)
                end = inner["ts"]
            durations[name].append((end - event["ts"]) / 1e6)
            unclaimed.append(event)
            nodes[name] = (op, provider)
    return calls, nodes


def own_times(durations: NodeDurations, undisturbed: float, elapsed: float) -> dict[str, float]:
    """Seconds by node, without the time that other processes took from the call.

    The profiler reads the wall clock. The loss comes off unusually long durations first, then off all alike.
    """
    pauses = {}
    for name, lengths in durations.items():
        usual = statistics.median(lengths)
        pauses[name] = sum(length - usual for length in lengths if length > usual + _LEAST_PAUSE)
    paused = sum(pauses.values())
    located = min(paused, elapsed - undisturbed)  # the part of the loss that the pauses explain
    share = located / paused if paused else 0
    scale = undisturbed / max(elapsed - located, undisturbed)
    return {name: max(sum(lengths) - share * pauses[name], 0) * scale for name, lengths in durations.items()}
