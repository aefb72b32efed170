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
    """The runtimes and numpy. Where it has no runtime that ovcheck knows, all of them."""
    found, known = packages_in(folder), {name for runtime in RUNTIMES for name in runtime.packages}
    names = [name for name in found if name in known] or list(found)
    return listed(f"{name} {found[name]}" for name in [*names, "numpy"] if name in found)


def _remove(folder: Path) -> bool:
    try:
        if not remove(folder):
            complain(f"{folder} is in use, so it stays. Prune again when that run has ended.")
    except OSError as error:
        complain(f"cannot remove {folder}: {error.strerror}. Remove it yourself.")
    return not folder.exists()


@click.command("envs")
@click.option("--prune", is_flag=True, help="Remove them all. Each is installed again when it is needed.")
def command(prune: bool) -> int:
    """List the environments that --env and bisect have cached."""
    from ovcheck.render.terminal.console import Console

    last_use = {folder: folder.stat().st_mtime for folder in cached_folders()}
    sizes = {folder: _megabytes(folder) for folder in sorted(last_use, key=last_use.__getitem__)[::-1]}
    rows = [
        (
            _packages(folder),
            f"{size:,.0f} MB",
            time.strftime("%Y-%m-%d %H:%M", time.localtime(last_use[folder])),
            folder.name,
        )
        for folder, size in sizes.items()
    ]
    done = [folder for folder in sizes if not prune or _remove(folder)]
    if prune:
        remove_abandoned()
    total = f"{counted(len(done), 'environment')}, {sum(sizes[folder] for folder in done):,.0f} MB"
    console, cells = Console(), [[(text, "") for text in row] for row in rows]
    with tolerating_closed_pipe():
        if rows and not console.table(("Packages", "Size", "Last use", "Folder"), cells, left=(0, 2, 3)):
            for row in rows:
                console.line("; ".join(row), hang="  ")
        place = cache_folder() / "envs"
        console.line(f"Removed {total}, from {place}." if prune else f"{total}, in {place}.")
    return ExitCode.CLEAN if len(done) == len(sizes) else ExitCode.NOT_MEASURED
