"""A numerical conformance checker for ONNX execution providers. See docs/reference/python-api.md."""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = [
    "Change",
    "Diff",
    "Export",
    "Fault",
    "FaultChange",
    "Finding",
    "FindingKind",
    "InputError",
    "MeasurementError",
    "Releases",
    "Report",
    "Run",
    "Status",
    "Timeline",
    "TriedRelease",
    "bisect",
    "check_model",
    "compare",
    "diff",
    "fuzz",
    "report",
    "run",
    "scan",
]

if TYPE_CHECKING:
    from ovcheck.api.changes import Change, Diff, FaultChange
    from ovcheck.api.functions import bisect, check_model, compare, diff, fuzz, report, run, scan
    from ovcheck.api.report import Fault, Finding, Releases, Report, Run, Timeline, TriedRelease
    from ovcheck.errors import InputError, MeasurementError
    from ovcheck.results.export import Export
    from ovcheck.results.kinds import FindingKind, Status
else:
    # The names load at their first use: the command line imports this package too, and needs none of them.
    _MODULES = ("errors", "results.kinds", "results.export", "api.report", "api.changes", "api.functions")

    def __getattr__(name: str) -> object:
        if name in __all__:
            for module_name in _MODULES:
                module = importlib.import_module(f"ovcheck.{module_name}")
                if hasattr(module, name):
                    return getattr(module, name)
        raise AttributeError(f"module 'ovcheck' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return sorted([*globals(), *__all__])
