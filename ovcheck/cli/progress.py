"""The progress bar."""

import contextlib
import importlib
import sys
from collections.abc import Callable, Iterator


def _load_renderer(done: float) -> None:
    """The thread that would show progress is idle, so it loads this while the providers work."""
    importlib.import_module("ovcheck.render.terminal.run")


@contextlib.contextmanager
def progress_bar(total: float, *, quiet: bool) -> Iterator[Callable[[float], None]]:
    """On a terminal only, and only once the work has proved long."""
    if quiet or not sys.stderr.isatty():
        yield _load_renderer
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
