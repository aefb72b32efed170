"""All that ovcheck knows about one runtime, or one provider of ONNX Runtime. Light to import."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ovcheck.errors import last_line


@dataclass(frozen=True)
class Runtime:
    name: str  # as --provider takes it
    title: str
    adapter: str = ""  # FILE:CLASS of a worker.adapter.Adapter
    packages: tuple[str, ...] = ()  # the distributions that can give it
    repro: Path | None = None  # a Jinja template of Python that defines `run()` and `REFUSALS`
    repro_values: Callable[[dict[str, str]], Mapping[str, Any]] = dict  # for that, from the provider options
    pip_options: tuple[str, ...] = ()
    full_name: str = ""  # what its adapter calls it
    module: str = ""  # it runs by default in each --env that has this package, whose version it reports
    kernels: str = ""  # runtimes that share these cannot confirm each other
    tidy: Callable[[str], str] = last_line  # cuts an error down to its cause
    default: bool = False
    is_fallback: bool = False  # others hand nodes to it; it has no options, and runs with the optimizer on
    falls_back: bool = False  # it can leave nodes to that one
    needs_padding: bool = False  # it declines some small graphs, and takes them behind Identity nodes
    in_process: bool = False  # with no options, it may share a process with the reference
