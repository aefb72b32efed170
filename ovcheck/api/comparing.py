"""Reads the files of a comparison and runs it, for the command line and the API alike."""

import contextlib
from collections.abc import Callable

from msgspec import structs

from ovcheck.api.checker import ProgressBar, no_progress_bar
from ovcheck.api.requests import CompareRequest
from ovcheck.comparison.ports import check_ports
from ovcheck.comparison.results import comparison_report
from ovcheck.comparison.second_model import BrokenModel, second_graph
from ovcheck.comparison.steps import Comparer
from ovcheck.engine.sweep_pieces import keep_freed_memory
from ovcheck.ir.graph import Graph, graph_dtype
from ovcheck.numerics.threads import on_threads
from ovcheck.plan.model_inputs import input_sets
from ovcheck.render.fault import with_faults
from ovcheck.results.report import Report


def compare_models(
    request: CompareRequest,
    inputs_read: Callable[[], None] = lambda: None,
    progress_bar: ProgressBar = no_progress_bar,
) -> Report:
    """Runs the comparison. `inputs_read` is called before any work, which it may refuse.

    Raises InputError or MeasurementError.
    """
    with contextlib.ExitStack() as stack:
        original, other, broken = _load_models(request, stack)
        sets = input_sets(original, request.inputs)
        inputs_read()
        keep_freed_memory()
        stack.enter_context(on_threads(request.jobs))
        progress = stack.enter_context(progress_bar(1))
        comparer = Comparer(request.original.path, sets, request.tolerance, progress)
        if request.dtype is not None:
            found = comparer.as_dtype(request.dtype)
        elif other and request.other:
            found = comparer.with_model(other, request.other.path)
        else:
            found = comparer.found
            found.broken = broken
    if request.other:
        other_name = request.other.path.name
        dtype = graph_dtype(other or original)
    else:
        other_name = dtype = str(request.dtype)
    names = request.original.path.name, other_name
    report = comparison_report(found, original, names, dtype, request.tolerance, len(sets))
    return with_faults(structs.replace(report, arguments=[f"--tolerance {request.tolerance:g}"]))


def _load_models(
    request: CompareRequest, stack: contextlib.ExitStack
) -> tuple[Graph, Graph | None, BrokenModel | None]:
    """The original, and any second model or why it is not valid. Their files close with the stack.

    A second model that can be read but is not valid is a finding, and no wrong input.
    """
    original = request.original.load()
    if original.folder:
        stack.callback(original.folder.close)
    if request.other is None:
        return original, None, None
    model, folder, _ = request.other.read()
    if folder:
        stack.callback(folder.close)
    try:
        other = second_graph(model, request.other.path, folder)
    except BrokenModel as broken:
        return original, None, broken
    check_ports(original, other, (request.original.path, request.other.path))
    return original, other, None
