"""Cuts the windows that a fuzz run was asked to start from."""

from collections.abc import Callable, Collection, Sequence

from ovcheck.api.requests import FuzzRequest
from ovcheck.fuzzing.windows.collect import Collector
from ovcheck.fuzzing.windows.draws import WindowDraws
from ovcheck.render.redact import without_home
from ovcheck.results.coverage import CutModels, PassedOverFile


def model_windows(
    request: FuzzRequest, named: Sequence[str], excluded: Collection[str], progress: Callable[[float], None]
) -> tuple[WindowDraws, CutModels]:
    """The windows, and what the report says of them. Raises InputError."""
    collector = Collector(named, excluded)
    collector.read(request.from_models, progress)
    windows = {key: window for key, window in collector.windows.items() if window}
    passed_over = [
        PassedOverFile(without_home(item.file), without_home(item.reason)) for item in collector.passed_over
    ]
    draws = WindowDraws(windows, collector.models, request.seed)
    return draws, CutModels(len(collector.models), len(windows), passed_over)
