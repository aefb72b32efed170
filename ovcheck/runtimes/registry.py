"""The runtimes, one record each. Light to import."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from ovcheck.errors import InputError, last_line, suggest
from ovcheck.runtimes.messages import tidy_native, tidy_opencv, tidy_tract
from ovcheck.runtimes.rewriters import REWRITERS, Rewriter
from ovcheck.runtimes.whole_messages import whole_native, whole_plain, whole_tract
from ovcheck.runtimes.worker.packages import ONNXRUNTIME_BUILDS, OPENVINO_PLUGIN, OPENVINO_TELEMETRY


@dataclass(frozen=True)
class Vendor:
    """The project that takes a runtime's bug reports."""

    repository: str
    template: str = ""  # the file of its issue template

    @property
    def new_issue(self) -> str:
        if not self.template:
            return f"{self.repository}/issues/new/choose"
        return f"{self.repository}/issues/new?template={self.template}"

    def owns(self, link: str) -> bool:
        return link.startswith(f"{self.repository}/")


ONNXRUNTIME = Vendor("https://github.com/microsoft/onnxruntime", "08-general.yml")
OPENVINO = Vendor("https://github.com/openvinotoolkit/openvino", "bug.yml")


@dataclass(frozen=True)
class Runtime:
    name: str  # as --provider takes it
    title: str
    adapter: str = ""  # FILE:CLASS of a worker.adapter.Adapter
    packages: tuple[str, ...] = ()  # the distributions that can give it
    repro: Path | None = None  # a Jinja template of Python that defines `run()` and `REFUSALS`
    # What that template needs, from the provider options and the number of threads.
    repro_values: Callable[[dict[str, str], int], Mapping[str, Any]] = lambda options, threads: options
    installs: str = ""  # the package that its name stands for in an --env
    any_package: bool = False  # we cannot know what gives it, so an --env for it may name anything
    needs: tuple[str, ...] = ()  # packages that its adapter imports, and that an --env for it gets too
    pip_options: tuple[str, ...] = ()
    short_repro: Path | None = None  # a bug report's template: makes `run(feeds)` or `session` from `model`
    vendor: Vendor | None = None
    full_name: str = ""  # what its adapter calls it
    module: str = ""  # it runs by default in each --env that has this package, whose version it reports
    kernels: str = ""  # whose kernels it runs; runtimes with the same kernels cannot confirm each other
    tidy: Callable[[str], str] = last_line  # cuts an error down to the line on which ids rest
    whole: Callable[[str], str] = whole_plain  # takes only the noise out of an error
    default: bool = False
    in_onnxruntime: bool = False  # so it has ONNX Runtime's optimizer, and a call can override an initializer
    # It is ONNX Runtime's CPU provider, to which the other providers leave the nodes that they do not take.
    # It has no options, and even its isolated sessions run with the optimizer on.
    is_fallback: bool = False
    falls_back: bool = False  # it can leave nodes to the CPU provider
    needs_padding: bool = False  # it declines some small graphs, and takes them behind Identity nodes
    packs: bool = False  # its sessions cost so much that a scan screens many nodes in one
    may_refuse: bool = False  # a refusal is no fault: its adapter declines only what the runtime lacks
    needs_scratch: bool = False  # its adapter writes files, which a crash would leave behind
    adapter_file: Path | None = None  # the file whose `load` runs its models
    fixed_options: tuple[tuple[str, str], ...] = ()  # for that file, over the user's
    in_process: bool = False  # with no options, it may share a process with the reference
    rewriter: Rewriter | None = None  # it only rewrites models, and the reference evaluates those

    @property
    def has_adapter_file(self) -> bool:
        """Whether an adapter file runs it. It then has no sessions to set up."""
        return self.adapter_file is not None


_HERE = Path(__file__).parent
_FILES = _HERE / "worker" / "adapter_files"
_OPENVINO = "OpenVINOExecutionProvider"
_BACKEND = "backend:"
_ENTRY_POINTS = "ovcheck.runtimes"
_SHORT_NAMES = {"webgpu": "WebGpuExecutionProvider"}


def _repro_values(
    options: dict[str, str], threads: int, provider: str, native: bool = False
) -> dict[str, Any]:
    """What the templates of ONNX Runtime and OpenVINO need.

    A script can reach OpenVINO directly or through ONNX Runtime. Only the checked route gets the options.
    """
    from ovcheck.runtimes.worker import openvino_config, openvino_native, ort

    ort_options = {} if native else options
    native_options = options if native else {}
    return {
        "refusals": list(ort.REFUSALS),
        "native_refusal": openvino_native.NO_RULE,
        "options": ort.provider_options(provider, ort_options, threads),
        "old_options": openvino_config.old_bridge_options(ort_options, threads),
        "native_settings": openvino_config.native_settings(native_options, threads),
        "native": native,
    }


def _ort_provider(name: str, **facts: Any) -> Runtime:
    """The record of a provider of ONNX Runtime. `facts` are the fields in which it is unusual."""
    usual = Runtime(
        name,
        title=name,
        adapter=f"{_HERE / 'worker' / 'ort.py'}:OrtAdapter",
        packages=ONNXRUNTIME_BUILDS,
        repro=_HERE / "snippets" / "ort.py.jinja",
        repro_values=partial(_repro_values, provider=name),
        short_repro=_HERE / "snippets" / "short_ort.py.jinja",
        vendor=ONNXRUNTIME,
        full_name=name,
        tidy=tidy_native,
        whole=whole_native,
        in_onnxruntime=True,
        falls_back=True,
        needs_padding=True,
    )
    return replace(usual, **facts)


def _file_values(options: dict[str, str], threads: int, file: Path, fixed: dict[str, str]) -> dict[str, Any]:
    """What the template of an adapter file needs. The script holds the file's source as a literal."""
    text = file.read_text(encoding="utf-8")
    source = f"r'''\n{text}'''" if text.isascii() and "'''" not in text else ascii(text)
    return {"source": source, "options": options | fixed, "blocked": OPENVINO_TELEMETRY}


def _from_file(
    name: str,
    title: str,
    file: Path,
    adapter: str = "FileAdapter",
    fixed_options: tuple[tuple[str, str], ...] = (),
    **facts: Any,
) -> Runtime:
    """The record of a runtime that an adapter file runs. `adapter` names a class of file_adapter.py."""
    return Runtime(
        name,
        title,
        f"{_HERE / 'worker' / 'file_adapter.py'}:{adapter}",
        repro=_HERE / "snippets" / "adapter_file.py.jinja",
        repro_values=partial(_file_values, file=file, fixed=dict(fixed_options)),
        adapter_file=file,
        fixed_options=fixed_options,
        may_refuse=True,
        needs_scratch=True,
        **facts,
    )


def _rewriter_values(options: dict[str, str], threads: int, tool: Rewriter) -> dict[str, Any]:
    # A stored report may hold any text, and an option's value becomes Python.
    numbers = {key: value for key, value in options.items() if value.isdecimal()}
    source = tool.source.format_map(dict(tool.options) | numbers)
    lacks = [] if tool.for_onnxruntime else ["NOT_IMPLEMENTED", "is under development", "model IR version"]
    return {"source": source, "for_onnxruntime": tool.for_onnxruntime, "lacks": lacks}


def from_rewriter(tool: Rewriter) -> Runtime:
    """The record of a tool that rewrites models."""
    return Runtime(
        tool.name,
        tool.title,
        tool.adapter,
        tool.packages,
        repro=_HERE / "snippets" / "rewriter.py.jinja",
        repro_values=partial(_rewriter_values, tool=tool),
        installs=tool.installs,
        short_repro=_HERE / "snippets" / "short_rewriter.py.jinja",
        vendor=ONNXRUNTIME if tool.for_onnxruntime else Vendor(tool.repository),
        tidy=tidy_native,  # most of them pass on errors of onnx's or ONNX Runtime's C++
        whole=whole_native,
        may_refuse=True,
        needs_scratch=True,
        rewriter=tool,
    )


PYTHON = Runtime("python", "the case's own Python code")  # what a timing case's functions are listed under
RUNTIMES = [
    _ort_provider(
        "cpu",
        title="ONNX Runtime's CPU provider",
        full_name="CPUExecutionProvider",
        default=True,
        is_fallback=True,
        falls_back=False,
        needs_padding=False,
        in_process=True,
    ),
    _ort_provider(
        "openvino",
        title="ONNX Runtime's OpenVINO provider",
        packages=(*ONNXRUNTIME_BUILDS, OPENVINO_PLUGIN),
        repro=_HERE / "snippets" / "openvino.py.jinja",
        repro_values=partial(_repro_values, provider=_OPENVINO),
        vendor=OPENVINO,
        full_name=_OPENVINO,
        default=True,
        packs=True,
        in_process=True,
    ),
    Runtime(
        "openvino-native",
        title="OpenVINO itself, with no ONNX Runtime",
        adapter=f"{_HERE / 'worker' / 'openvino_native.py'}:NativeAdapter",
        packages=("openvino",),
        repro=_HERE / "snippets" / "openvino.py.jinja",
        repro_values=partial(_repro_values, provider=_OPENVINO, native=True),
        pip_options=("--no-deps",),  # or it would bring its telemetry along
        short_repro=_HERE / "snippets" / "short_openvino.py.jinja",
        vendor=OPENVINO,
        module="openvino",
        kernels="openvino",
        tidy=tidy_native,
        whole=whole_native,
        needs_padding=True,
    ),
    _from_file(
        "tract",
        "tract",
        _FILES / "tract_runtime.py",
        "TractAdapter",
        packages=("tract",),
        installs="tract",
        module="tract",
        tidy=tidy_tract,
        whole=whole_tract,
    ),
    _from_file(
        "opencv",
        "OpenCV's dnn module",
        _FILES / "opencv_runtime.py",
        "OpenCvAdapter",
        packages=(
            "opencv-python-headless",
            "opencv-python",
            "opencv-contrib-python-headless",
            "opencv-contrib-python",
        ),
        installs="opencv-python-headless",
        tidy=tidy_opencv,
        whole=tidy_opencv,
    ),
    _from_file(
        "reference",
        "onnx.reference, the onnx package's own evaluator",
        _FILES / "onnx_reference.py",
        packages=("onnx",),
        installs="onnx",
        vendor=Vendor("https://github.com/onnx/onnx"),
    ),
    *map(from_rewriter, REWRITERS),
]


@cache
def _backend(name: str) -> Runtime:
    """The record for `backend:MODULE`."""
    module = name.removeprefix(_BACKEND)
    return _from_file(
        name,
        f"the ONNX backend {module}",
        _FILES / "onnx_backend.py",
        "BackendAdapter",
        fixed_options=(("module", module),),
        any_package=True,
        needs=("onnx",),
    )


def _entry_points() -> dict[str, str]:
    """The module of each provider that another package registers, by the provider's name."""
    from importlib.metadata import entry_points  # slow to load

    return {point.name: point.value for point in entry_points(group=_ENTRY_POINTS)}


@cache
def _from_entry_point(name: str, module: str) -> Runtime:
    """The record of a runtime whose adapter file is this module.

    It imports nothing, because the runtime belongs in a runner, and may be only in an --env.
    """
    from importlib.machinery import PathFinder
    from importlib.util import find_spec

    top, *parts = module.split(".")
    spec = find_spec(top) if top.isidentifier() else None
    for part in parts:
        if spec:
            spec = PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    if not spec or not spec.origin or not spec.origin.endswith(".py"):
        raise InputError(
            f"the entry point of provider '{name}' must name a Python module, and '{module}' is none."
        )
    return _from_file(name, name, Path(spec.origin), any_package=True)


def runtime(name: str) -> Runtime:
    """The record of that name. A name that has none is taken for a provider of ONNX Runtime."""
    for item in (*RUNTIMES, PYTHON):
        if item.name == name:
            return item
    if name.startswith(_BACKEND):
        return _backend(name)
    if not name.endswith("ExecutionProvider") and (module := _entry_points().get(name)):
        return _from_entry_point(name, module)
    return _ort_provider(name)


def parse_provider(text: str) -> str:
    """The name of the runtime that a --provider means. Raises InputError."""
    for item in RUNTIMES:
        if text and text.lower() in (item.name, item.full_name.lower()):
            return item.name
    if re.fullmatch(r"\w+ExecutionProvider", text):
        return text
    if text.lower() in _SHORT_NAMES:
        return _SHORT_NAMES[text.lower()]
    if text.startswith(_BACKEND):
        if not all(part.isidentifier() for part in text.removeprefix(_BACKEND).split(".")):
            raise InputError(f"provider '{text}' names no module. Write it like backend:onnxruntime.backend.")
        return text
    others = _entry_points()
    if text in others and text != PYTHON.name:
        return text
    names = [*(item.name for item in RUNTIMES), *_SHORT_NAMES, *others]
    raise InputError(
        f"unknown provider '{text}'. {suggest(text, names)} "
        "Name any other ONNX Runtime provider in full, such as CUDAExecutionProvider."
    )
