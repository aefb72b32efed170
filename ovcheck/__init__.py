"""A numerical conformance checker for ONNX execution providers."""

import os

__version__ = "0.1.0"

# Set here so that it precedes every import of a runtime, and child processes inherit it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
