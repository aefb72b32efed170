"""Reads the files of a comparison and runs it, for the command line and the API alike."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import structs

from ovcheck.api.checker import ProgressBar
from ovcheck.comparison.ports import check_ports
from ovcheck.comparison.results import Measurements, comparison_report
from ovcheck.comparison.second_model import Broken, second_graph
from ovcheck.comparison.steps import Comparer
from ovcheck.engine.bulk.shard import keep_freed_memory
from ovcheck.errors import InputError, SourceLocation
from ovcheck.ir.graph import Graph, graph_dtype
from ovcheck.ir.load import load_model, read_model
from ovcheck.numerics import DType, dtypes
from ovcheck.numerics.threads import on_threads
from ovcheck.plan.model_inputs import input_sets, model_inputs
from ovcheck.render.fault import with_faults
from ovcheck.results.report import Report


@dataclass(frozen=True)
class CompareRequest:
    """It has either another model or a dtype."""

    original: Path
    other: Path | None
    dtype: str | None
    files: Sequence[str]
    shapes: Sequence[str]
    seed: int
    tolerance: float
    jobs: int
    arrays: Sequence[Mapping[str, Any]] = ()  # a set of inputs each

    def run(
        self,
        inputs_read: Callable[[], None] = lambda: None,
        progress_bar: ProgressBar = lambda total: contextlib.nullcontext(lambda done: None),
    ) -> Report:
        """Raises InputError or MeasurementError."""
        dtype = None if self.dtype is None else _narrow_dtype(self.dtype)
        with contextlib.ExitStack() as stack:
            graph = _loaded(self.original, stack)
            other, broken = None, None
            if self.other:
                try:
                    other = _second(self.other, stack)
                    check_ports(graph, other, (self.original, self.other))
                except Broken as error:
                    broken = error
            sets = [model_inputs(graph, [], self.shapes, self.seed, arrays) for arrays in self.arrays]
            sets += input_sets(graph, self.files, self.shapes, self.seed) if self.files or not sets else []
            inputs_read()
            keep_freed_memory()
            stack.enter_context(on_threads(self.jobs))
            comparer = Comparer(self.original, sets, self.tolerance, stack.enter_context(progress_bar(1)))
            if dtype is not None:
                found = comparer.as_dtype(dtype)
            elif other and self.other:
                found = comparer.with_model(other, self.other)
            else:
                found = Measurements(broken=broken)
        if self.other:
            name, kind = self.other.name, graph_dtype(other or graph)
        else:
            name = kind = str(dtype)
        report = comparison_report(found, graph, (self.original.name, name), kind, self.tolerance, len(sets))
        return with_faults(structs.replace(report, arguments=[f"--tolerance {self.tolerance:g}"]))


def _loaded(path: Path, stack: contextlib.ExitStack) -> Graph:
    graph = load_model(path, SourceLocation(str(path)))
    if graph.folder:
        stack.callback(graph.folder.close)
    return graph


def _second(path: Path, stack: contextlib.ExitStack) -> Graph:
    """Raises InputError for a file that cannot be read, and Broken for a graph that is not valid."""
    model, folder = read_model(path, SourceLocation(str(path)), mapped=True)
    if folder:
        stack.callback(folder.close)
    return second_graph(model, path, folder)


def _narrow_dtype(text: str) -> DType:
    dtype = dtypes.parse_dtype(text, SourceLocation("--as"))
    if dtype not in (dtypes.FLOAT16, dtypes.BFLOAT16):
        raise InputError(
            f"--as takes float16 or bfloat16. For {dtype.name}, convert the model and compare both files."
        )
    return dtype
