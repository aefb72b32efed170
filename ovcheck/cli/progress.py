"""The progress bar."""

import contextlib
import importlib
import sys
from collections.abc import Callable, Iterator

_SECONDS_BEFORE_BAR = 1  # a bar for shorter work would only flicker


def _load_renderer(done: float) -> None:
    """The progress callback where no bar shows. It imports the renderer early, while the providers work."""
    importlib.import_module("ovcheck.render.terminal.run")


@contextlib.contextmanager
def progress_bar(total: float, *, quiet: bool) -> Iterator[Callable[[float], None]]:
    """Yields a function to tell how much is done. The bar shows only on a terminal, and for long work."""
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
        if (bar.tasks[0].elapsed or 0) > _SECONDS_BEFORE_BAR:
            bar.start()

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()
