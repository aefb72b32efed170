import contextlib
import os
import time
from pathlib import Path

import click

from ovcheck.cli.exit_codes import ExitCode, complain
from ovcheck.cli.standard_output import tolerating_closed_pipe
from ovcheck.runtimes.env_cache import cache_folder, cached_folders, packages_in, remove, remove_abandoned
from ovcheck.runtimes.registry import RUNTIMES
from ovcheck.text import counted, listed


def _megabytes(folder: Path) -> float:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                size += Path(parent, name).lstat().st_size
    return size / 1e6


def _packages(folder: Path) -> str:
    """The versions of an environment's runtimes and numpy, or of all its packages if it has no runtime."""
    versions = packages_in(folder)
    known = {name for runtime in RUNTIMES for name in runtime.packages}
    names = [name for name in versions if name in known] or list(versions)
    return listed(f"{name} {versions[name]}" for name in [*names, "numpy"] if name in versions)


def _remove(folder: Path) -> bool:
    """Removes an environment or says why not, and returns whether it is gone."""
    try:
        if not remove(folder):
            complain(f"{folder} is in use, so it stays. Prune again when that run has ended.")
    except OSError as error:
        complain(f"cannot remove {folder}: {error.strerror}. Remove it yourself.")
    return not folder.exists()


def _row(folder: Path, megabytes: float) -> list[str]:
    last_use = time.strftime("%Y-%m-%d %H:%M", time.localtime(folder.stat().st_mtime))
    return [_packages(folder), f"{megabytes:,.0f} MB", last_use, folder.name]


@click.command("envs")
@click.option("--prune", is_flag=True, help="Remove them all. Each is installed again when it is needed.")
def command(prune: bool) -> int:
    """List the environments that --env and bisect have cached."""
    from ovcheck.render.terminal.console import Console

    folders = sorted(cached_folders(), key=lambda folder: folder.stat().st_mtime, reverse=True)
    sizes = {folder: _megabytes(folder) for folder in folders}
    rows = [_row(folder, sizes[folder]) for folder in folders]
    done = folders
    if prune:
        done = [folder for folder in folders if _remove(folder)]
        remove_abandoned()
    total = f"{counted(len(done), 'environment')}, {sum(sizes[folder] for folder in done):,.0f} MB"
    console = Console()
    cells = [[(text, "") for text in row] for row in rows]
    with tolerating_closed_pipe():
        if rows and not console.table(("Packages", "Size", "Last use", "Folder"), cells, left=(0, 2, 3)):
            for row in rows:
                console.line("; ".join(row), hang="  ")
        place = cache_folder() / "envs"
        console.line(f"Removed {total}, from {place}." if prune else f"{total}, in {place}.")
    return ExitCode.CLEAN if len(done) == len(sizes) else ExitCode.NOT_MEASURED
