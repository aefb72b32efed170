"""What `run`, `scan` and `model` do around their work: start runners, then deliver the report."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ovcheck.cli.options import Options, choose_targets
from ovcheck.errors import InputError
from ovcheck.runtimes.process import Process

if TYPE_CHECKING:
    from ovcheck.cli.destinations import Destinations
    from ovcheck.engine.scheduler import CheckResult
    from ovcheck.engine.settings import Settings
    from ovcheck.plan.variant import Variant
    from ovcheck.results.report import CaseInfo
    from ovcheck.runtimes.pool import Pool


@dataclass(frozen=True)
class Session:
    options: Options
    pool: Pool
    settings: Settings
    destinations: Destinations

    def check(
        self, variants: Sequence[Variant], command: str, cases: Mapping[str, CaseInfo] | None = None
    ) -> CheckResult:
        from ovcheck.engine.scheduler import check

        with progress_bar(len(variants), quiet=self.options.quiet) as progress:
            return check(variants, self.pool, self.settings, command=command, cases=cases, progress=progress)


@contextlib.contextmanager
def open_session(options: Options, *, tables: bool = True) -> Iterator[Session]:
    """The runners load their runtimes while this process loads numpy and onnx, hence the late imports."""
    targets = choose_targets(options)
    with contextlib.ExitStack() as stack:
        started = []
        for target in targets:
            try:
                started.append(Process(target.command))
            except OSError as error:
                raise InputError(
                    f"cannot start {target.command[0]}: {error.strerror}. Check --env."
                ) from error
            stack.callback(started[-1].kill)

        from ovcheck.runtimes.pool import Pool

        pool = stack.enter_context(Pool(targets, options.timeout, started))

        from ovcheck.cli.destinations import check_destinations
        from ovcheck.engine.settings import Settings

        destinations = check_destinations(options)
        settings = Settings(options.jobs, options.strict, options.show_all, tables)
        yield Session(options, pool, settings, destinations)


@contextlib.contextmanager
def progress_bar(total: float, *, quiet: bool) -> Iterator[Callable[[float], None]]:
    """On a terminal only, and only once the work has proved long."""
    if quiet or not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeRemainingColumn(), "left")
    bar = progress.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4)
    task = bar.add_task("", total=total)

    def update(done: float) -> None:
        bar.update(task, completed=done)
        if (bar.tasks[0].elapsed or 0) > 1:
            bar.start()

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()
