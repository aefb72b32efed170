"""Exports the variants of a scan, and counts what was written and what was left out."""

import json
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ovcheck import __version__
from ovcheck.engine.workers import Heartbeat, Workers, WorkerSetup
from ovcheck.exporting.folder import export_folder
from ovcheck.exporting.node_tests import ProbeTests, variant_tests
from ovcheck.plan.scan import plan_scan
from ovcheck.plan.variant import Variant
from ovcheck.results.export import Export, LeftOut

_VARIANTS_FOR_WORKERS = 100  # fewer are done before a worker has started
_VARIANTS_AHEAD = 8  # for each job; their tests wait in memory for their turn


class _VariantName(NamedTuple):
    """A variant in a form that can be sent to a worker."""

    op: str
    opset: int
    dtype: str


def _tests_of(strict: bool, name: _VariantName) -> list[ProbeTests]:
    (variant,) = plan_scan([name.op], [name.dtype], [name.opset], exhaustive=False)
    return variant_tests(variant, strict=strict)


def _start_in_worker(strict: bool, heartbeat: Heartbeat) -> Callable[[_VariantName], list[ProbeTests]]:
    return partial(_tests_of, strict)


def _all_tests(
    variants: Sequence[Variant], strict: bool, jobs: int
) -> Generator[list[ProbeTests], None, None]:
    """Yields the tests of each variant in turn.

    No thread makes any: one that is within onnx when an error ends the process would abort it.
    """
    if jobs == 1 or len(variants) < _VARIANTS_FOR_WORKERS:
        for variant in variants:
            yield variant_tests(variant, strict=strict)
        return
    names = (_VariantName(variant.op, variant.opset, variant.dtype) for variant in variants)
    setup = WorkerSetup(partial(_start_in_worker, strict))
    with Workers(partial(_tests_of, strict), setup, jobs=jobs, jobs_here=0) as workers:
        for _, probes in workers.in_order(names, ahead=_VARIANTS_AHEAD * jobs):
            yield probes


@dataclass
class _ExportTotals:
    tests: list[str] = field(default_factory=list)
    loose_tests: list[str] = field(default_factory=list)
    points: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    probes: int = 0
    probes_left_out: int = 0
    files: int = 0
    size: int = 0
    incomplete: list[dict[str, Any]] = field(default_factory=list)  # the probes that lack some points

    def add(self, probe: ProbeTests) -> None:
        self.probes += 1
        self.probes_left_out += not probe.tests
        self.points += probe.points
        self.left_out += probe.left_out
        if probe.left_out:
            self.incomplete.append({**probe.origin._asdict(), "points": probe.points, **probe.left_out})
        for test in probe.tests:
            self.tests.append(test.name)
            if test.is_loose:
                self.loose_tests.append(test.name)
            self.files += len(test.files)
            self.size += sum(map(len, test.files.values()))

    def by_reason(self) -> dict[str, int]:
        return {why.value: self.left_out[why] for why in LeftOut if self.left_out[why]}

    def summary(self, strict: bool) -> str:
        """The text of the summary file, with a line for each probe that lacks some points."""
        head = {
            "ovcheck": {"version": __version__, "strict": strict},
            "tests": len(self.tests),
            "points": self.points,
            "left_out": self.by_reason(),
        }
        lines = [f"  {json.dumps(key)}: {json.dumps(value)},\n" for key, value in head.items()]
        probes = ",".join(f"\n    {json.dumps(probe)}" for probe in self.incomplete)
        return "{\n" + "".join(lines) + f'  "left_out_by_probe": [{probes}\n  ]\n}}\n'


def write_export(
    variants: Sequence[Variant], folder: Path, *, strict: bool, jobs: int, progress: Callable[[float], None]
) -> Export:
    """Writes the variants' tests in place of any earlier export. Raises InputError or MeasurementError."""
    totals = _ExportTotals()
    with export_folder(folder) as destination, closing(_all_tests(variants, strict, jobs)) as made:
        for done, probes in enumerate(made, 1):
            for probe in probes:
                totals.add(probe)
                for test in probe.tests:
                    destination.add(test)
            progress(done)
        destination.finish(totals.summary(strict))
    return Export(
        folder,
        tests=tuple(totals.tests),
        loose_tests=tuple(totals.loose_tests),
        points=totals.points,
        left_out=totals.by_reason(),
        probes=totals.probes,
        probes_left_out=totals.probes_left_out,
        files=totals.files,
        size=totals.size,
        replaced=len(destination.earlier),
    )
