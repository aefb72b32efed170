"""A numerical conformance checker for ONNX execution providers. See docs/reference/python-api.md."""

from ovcheck.api.functions import check_model, compare, fuzz, run, scan
from ovcheck.api.report import Fault, Finding, Report, Run
from ovcheck.errors import InputError, MeasurementError
from ovcheck.results.kinds import FindingKind, Status

__version__ = "0.1.0"
__all__ = [
    "Fault",
    "Finding",
    "FindingKind",
    "InputError",
    "MeasurementError",
    "Report",
    "Run",
    "Status",
    "check_model",
    "compare",
    "fuzz",
    "run",
    "scan",
]
