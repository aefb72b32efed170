"""The last line of a runtime's error, tidied. Ids rest on it, so these readings must not change.

`whole_messages.py` has what reports quote, and what a finding is graded on.
"""

import re

# OpenVINO numbers the nodes that it makes, counting from the start of the process.
_NODE_COUNTER = re.compile(r"(?<=[a-z])_\d+(?=\[\d+\]| \()|(?<=-subgraph)_[\d_]+")
SOURCE_LOCATION = re.compile(r"\S*/(\S+\.(?:cc|cpp|h|hpp):\d+)")
_LOG_RECORD = re.compile(r"^[\d: .-]+\[[A-Z]:onnxruntime[^\]]*\] ", re.MULTILINE)
STATUS_PREFIX = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : (?:Exception during initialization: )?")
FILLER_LINES = ("Exception from", "Summary:", "-- Conversion is failed for")
_LONGEST_CAUSE = 300  # characters; ids rest on the cut text, so this must not change
# A C++ function's signature, after the line number of its source.
SIGNATURE = re.compile(r"(:\d+) [^(]*::[^(]*\([^()]*(?:\([^()]*\)[^()]*)*\)(?: const)?(?: \[with [^\]]*\])? ")


def tidy_native(message: str) -> str:
    """The cause in an error of ONNX Runtime or OpenVINO, without build paths and C++ signatures."""
    lines = [line for line in message.splitlines() if line.strip() and not line.startswith(FILLER_LINES)]
    cause = (lines[-1] if lines else message).split("Status Message: ")[-1]
    cause = _NODE_COUNTER.sub("", cause.split("CALLBACK HAS THROWN: ")[-1])
    cause = SOURCE_LOCATION.sub(r"\1", STATUS_PREFIX.sub("", cause))
    cause = SIGNATURE.sub(r"\1 ", cause).strip()
    if len(cause) <= _LONGEST_CAUSE:
        return cause
    return cause[-_LONGEST_CAUSE:].split(" ", 1)[-1]  # its end, from a whole word on


def tidy_tract(message: str) -> str:
    """The deepest cause in an error of tract, which lists that last, before any backtrace."""
    lines = [line.strip() for line in message.partition("Stack backtrace:")[0].splitlines() if line.strip()]
    return re.sub(r"^\d+: ", "", lines[-1] if lines else message)[:_LONGEST_CAUSE]


def tidy_opencv(message: str) -> str:
    """The cause in an error of OpenCV, on one line, and without its version and build path."""
    cause = " ".join(line.lstrip("> ") for line in message.rpartition(" error: ")[2].splitlines())
    return " ".join(re.sub(r" in function '[^']*'", "", cause).split())[:_LONGEST_CAUSE]


def first_logged_error(log: str) -> str:
    """The first error in ONNX Runtime's log, as the others are its consequences. Empty if there is none."""
    for record in _LOG_RECORD.split(log)[1:]:
        if "explicitly disabled" not in record:  # a refused fallback says only that the provider took nothing
            return tidy_native(record)
    return ""
