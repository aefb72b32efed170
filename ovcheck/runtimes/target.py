"""A provider in an environment. Light to import: runners start before numpy and onnx load."""

import atexit
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from ovcheck.errors import InputError, suggest
from ovcheck.results.kinds import DEFAULT_ENV, target_label
from ovcheck.runtimes.environments import Environment, choose_environments
from ovcheck.runtimes.forking import CAN_FORK, ForkServer
from ovcheck.runtimes.process import Process, child_environment
from ovcheck.runtimes.registry import PYTHON, RUNTIMES, Runtime, parse_provider, runtime
from ovcheck.runtimes.session_options import in_order
from ovcheck.runtimes.worker.session_settings import (
    DEFAULT_SESSION,
    OPTIMIZER_LEVELS,
    PLAIN_SESSION,
    SessionOptions,
    SessionSettings,
)

# Half of an OpenVINO session's time is malloc and free of small objects, and glibc then keeps them at hand.
_KEEP_SMALL_BLOCKS = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=4096"}
_RUNNER = ("serve", "RunnerServer")
_PRELOADED = ("worker.ort", "importlib.metadata", "onnxruntime")


@dataclass(frozen=True, eq=False)
class Target:
    runtime: Runtime
    env: str = DEFAULT_ENV
    python: str = sys.executable
    options: Mapping[str, str] = field(default_factory=dict)
    named: bool = False  # the user asked for it, so it must run something
    default_session: SessionSettings = DEFAULT_SESSION  # how the user deploys it
    scratch: str = ""  # a folder that ends with ovcheck's first process
    custom_ops: tuple[str, ...] = ()  # the paths of libraries of custom operators

    @property
    def isolated_session(self) -> SessionSettings:
        """The settings that prove who ran a node.

        Only the CPU provider (`is_fallback`) keeps the optimizer on. For any other provider, the optimizer
        would fold or rewrite nodes, so that the provider never ran them.
        """
        optimizer = self.default_session.optimizer if self.runtime.is_fallback else PLAIN_SESSION.optimizer
        return SessionSettings(optimizer, options=self.default_session.options)

    def with_session_options(self, options: SessionOptions) -> "Target":
        """The target as a case with these options runs on it. Those of the command line prevail."""
        if not options or not self.runtime.in_onnxruntime:
            return self
        merged = in_order(dict(options) | dict(self.default_session.options))
        return replace(self, default_session=self.default_session._replace(options=merged))

    def on_cpu(self) -> "Target":
        """The CPU provider of the same ONNX Runtime. For another runtime, that of the default environment."""
        cpu = next(item for item in RUNTIMES if item.is_fallback)
        if self.runtime.in_onnxruntime:
            return replace(self, runtime=cpu, options={})
        return Target(cpu)

    @property
    def provider(self) -> str:
        return self.runtime.name

    @property
    def label(self) -> str:
        return target_label(self.provider, self.env)

    @property
    def kernels(self) -> str:
        return self.runtime.kernels or self.provider

    @property
    def load_request(self) -> dict[str, Any]:
        """What a child process needs to load the adapter."""
        item = self.runtime
        options = {**self.options, **dict(item.fixed_options)}
        if item.has_adapter_file:
            options["file"] = str(item.adapter_file)
        if item.needs_scratch:
            options["scratch"] = self.scratch
        return {
            "adapter": item.adapter,
            "provider": item.full_name or item.name,
            "options": options,
            "packages": item.packages,
            "custom_ops": self.custom_ops,
        }

    @property
    def _launch(self) -> list[str]:
        """The command that starts a server of worker/ under the environment's Python."""
        # Without -E, PYTHONPATH could put some other runtime under this label. A timing case's Python
        # function gets no -E, because it may import from PYTHONPATH.
        flags = [] if self.env == DEFAULT_ENV or self.runtime is PYTHON else ["-E"]
        return [self.python, *flags, str(Path(__file__).with_name("launch.py"))]

    @property
    def _variables(self) -> dict[str, str]:
        return _KEEP_SMALL_BLOCKS if self.runtime.packs else {}

    def spawn(self, *, under: Sequence[str] = (), server: ForkServer | None = None) -> Process:
        """Starts a runner's process, through one of this target's `fork_server` if that is given.

        `under` is a command that starts its Python in turn, such as a debugger.
        """
        return Process([*under, *self._launch, *_RUNNER], self._variables, server)

    def spawn_timed(self) -> Process:
        return Process([*self._launch, "timing.serve", "TimingServer"])

    def fork_server(self) -> ForkServer | None:
        """Starts a server that forks runners. Only ONNX Runtime is known to open no device as it loads."""
        if not CAN_FORK or not self.runtime.in_onnxruntime:
            return None
        return ForkServer([*self._launch, *_RUNNER, *_PRELOADED], child_environment(self._variables))


@cache
def _scratch() -> str:
    folder = tempfile.mkdtemp(prefix="ovcheck-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def parse_optimizer(text: str, option: str) -> str:
    """The optimizer level that `text` names, in our words or ONNX Runtime's. `option` opens an error."""
    word = text.lower()
    if word in ("none", "disable", "disabled"):
        return "off"
    for level, onnxruntime_name in OPTIMIZER_LEVELS.items():
        if word in (level, onnxruntime_name.lower()):
            return level
    raise InputError(f"{option}: there is no level '{text}'. {suggest(text, OPTIMIZER_LEVELS)}")


def _check_option(item: Runtime, key: str) -> None:
    """Raises InputError for an option that cannot be given to an adapter file, or to a rewriter."""
    if item.rewriter and key not in dict(item.rewriter.options):
        known = suggest(key, dict(item.rewriter.options)) if item.rewriter.options else "Leave it out."
        raise InputError(f"--provider-option: {item.name} has no option '{key}'. {known}")
    if not item.has_adapter_file:
        return
    if not item.any_package:
        raise InputError(f"--provider-option: {item.name} takes no options. Leave it out.")
    if key in ("file", "scratch") or key in dict(item.fixed_options):
        raise InputError(f"--provider-option: ovcheck itself sets '{key}' for {item.name}. Leave it out.")


def _options_by_provider(
    names: Sequence[str], options: Iterable[tuple[str, str, str]]
) -> dict[str, dict[str, str]]:
    by_provider: dict[str, dict[str, str]] = {name: {} for name in names}
    for text, key, value in options:
        name = parse_provider(text)
        if name not in by_provider:
            fix = f"Add --provider {name}."
            raise InputError(f"--provider-option names {name}, which is not being run. {fix}")
        _check_option(runtime(name), key)
        by_provider[name][key] = value
    return by_provider


def _implied_providers(env: Environment) -> list[str]:
    """The runtimes whose own package the environment has. Whoever asks for it means to run them."""
    if env.label == DEFAULT_ENV:
        return []
    return [
        item.name
        for item in RUNTIMES
        if (item.module and env.has(item.module)) or (item.installs and env.label == item.name)
    ]


def choose_targets(
    providers: Sequence[str],
    options: Iterable[tuple[str, str, str]],
    envs: Sequence[str],
    session: SessionSettings = DEFAULT_SESSION,
    announce: Callable[[str], None] = lambda requirements: None,
    custom_ops: Sequence[str] = (),
) -> list[Target]:
    """Each provider in each environment, which is installed if need be. Raises InputError.

    Each option is a provider, a key and a value. `announce` is told of an install before it starts.
    """
    named = bool(providers)
    if named:
        names = [parse_provider(text) for text in providers]
    else:
        names = [item.name for item in RUNTIMES if item.default]
    by_provider = _options_by_provider(names, options)
    if not any(runtime(name).in_onnxruntime for name in names):
        for option, given in (("--session-option", session.options), ("--custom-ops", custom_ops)):
            if given:
                raise InputError(f"{option} is for ONNX Runtime, and not {', '.join(names)}. Leave it out.")
    has_sessions = any(not item.has_adapter_file and not item.rewriter for item in map(runtime, names))
    if session != DEFAULT_SESSION and not has_sessions:
        raise InputError(f"--threads and --optimizer do not apply to {', '.join(names)}. Leave them out.")
    targets = []
    for env in choose_environments(envs, announce, [runtime(name) for name in by_provider]):
        implied = [] if named else _implied_providers(env)
        for name in [*by_provider, *implied]:
            item = runtime(name)
            scratch = _scratch() if item.needs_scratch else ""
            options_given = by_provider.get(name, {})
            target = Target(item, env.label, env.python, options_given, named, session, scratch)
            if item.in_onnxruntime:
                targets.append(replace(target, custom_ops=tuple(custom_ops)))
            else:
                targets.append(replace(target, default_session=session._replace(options=())))
    return targets
