"""The errors of runtimes, cut down to their cause."""

import re

# OpenVINO numbers the nodes that it makes, counting from the start of the process.
_NODE_COUNTER = re.compile(r"(?<=[a-z])_\d+(?=\[\d+\]| \()|(?<=-subgraph)_[\d_]+")
_SOURCE_LOCATION = re.compile(r"\S*/(\S+\.(?:cc|cpp|h|hpp):\d+)")
_LOG_RECORD = re.compile(r"^[\d: .-]+\[[A-Z]:onnxruntime[^\]]*\] ", re.MULTILINE)
_STATUS_PREFIX = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : (?:Exception during initialization: )?")
_FILLER_LINES = ("Exception from", "Summary:", "-- Conversion is failed for")


_SIGNATURE = re.compile(
    r"(:\d+) [^(]*::[^(]*\([^()]*(?:\([^()]*\)[^()]*)*\)(?: const)?(?: \[with [^\]]*\])? "
)


def without_assertion(message: str) -> str:
    """The explanation that follows a failed check's place and condition, or else the condition."""
    return re.sub(r"^(?:\S+:\d+ )?(?:.* was false\. (?=\S))?", "", message)


def tidy_native(message: str) -> str:
    """Native errors bury their cause under build paths and C++ signatures."""
    lines = [line for line in message.splitlines() if line.strip() and not line.startswith(_FILLER_LINES)]
    cause = (lines[-1] if lines else message).split("Status Message: ")[-1]
    cause = _NODE_COUNTER.sub("", cause.split("CALLBACK HAS THROWN: ")[-1])
    cause = _SOURCE_LOCATION.sub(r"\1", _STATUS_PREFIX.sub("", cause))
    cause = _SIGNATURE.sub(r"\1 ", cause).strip()
    return cause if len(cause) <= 300 else cause[-300:].split(" ", 1)[-1]


def tidy_tract(message: str) -> str:
    """Its errors list their causes, the deepest last, and may end with a backtrace."""
    lines = [line.strip() for line in message.partition("Stack backtrace:")[0].splitlines() if line.strip()]
    return re.sub(r"^\d+: ", "", lines[-1] if lines else message)[:300]


def tidy_opencv(message: str) -> str:
    """Its errors begin with its version and a build path, and may go on for several lines."""
    cause = " ".join(line.lstrip("> ") for line in message.rpartition(" error: ")[2].splitlines())
    return " ".join(re.sub(r" in function '[^']*'", "", cause).split())[:300]


def first_logged_error(log: str) -> str:
    """The cause comes first in ONNX Runtime's log, and its consequences follow."""
    # A refused fallback says only that the provider took nothing.
    records = _LOG_RECORD.split(log)[1:]
    return next((tidy_native(text) for text in records if "explicitly disabled" not in text), "")
