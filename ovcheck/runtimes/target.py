"""A provider in an environment. Light to import: runners start before numpy and onnx load."""

import atexit
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from ovcheck.errors import InputError, suggest
from ovcheck.results.kinds import DEFAULT_ENV, target_label
from ovcheck.runtimes.environments import choose_environments
from ovcheck.runtimes.process import Process
from ovcheck.runtimes.registry import PYTHON, RUNTIMES, Runtime, parse_provider, runtime
from ovcheck.runtimes.worker.session_settings import (
    DEFAULT_SESSION,
    OPTIMIZER_LEVELS,
    PLAIN_SESSION,
    SessionSettings,
)

# Half of an OpenVINO session's time is malloc and free of small objects, and glibc then keeps them at hand.
_KEEP_SMALL_BLOCKS = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=4096"}


@dataclass(frozen=True, eq=False)
class Target:
    runtime: Runtime
    env: str = DEFAULT_ENV
    python: str = sys.executable
    options: Mapping[str, str] = field(default_factory=dict)
    named: bool = False  # the user asked for it, so it must run something
    default_session: SessionSettings = DEFAULT_SESSION  # how the user deploys it
    scratch: str = ""  # a folder that ends with ovcheck's first process

    @property
    def isolated_session(self) -> SessionSettings:
        """For any provider but the CPU's, the optimizer would fold or rewrite nodes on that one's behalf."""
        return SessionSettings(self.default_session.optimizer) if self.runtime.is_fallback else PLAIN_SESSION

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
        provider, options = item.full_name or item.name, {**self.options, **dict(item.own_options)}
        options |= {"scratch": self.scratch} if item.needs_scratch else {}
        return {"adapter": item.adapter, "provider": provider, "options": options, "packages": item.packages}

    def spawn(self, server: str = "serve") -> Process:
        # Without -E, PYTHONPATH could put some other runtime under this label. A function may import from it.
        flags = [] if self.env == DEFAULT_ENV or self.runtime is PYTHON else ["-E"]
        command = [self.python, *flags, str(Path(__file__).with_name("launch.py")), server]
        return Process(command, _KEEP_SMALL_BLOCKS if self.runtime.packs and server == "serve" else {})


@cache
def _scratch() -> str:
    folder = tempfile.mkdtemp(prefix="ovcheck-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def parse_optimizer(text: str, option: str) -> str:
    """Also by ONNX Runtime's names for the levels."""
    names = {name.lower(): level for level, own in OPTIMIZER_LEVELS.items() for name in (level, own)}
    if level := (names | dict.fromkeys(("none", "disable", "disabled"), "off")).get(text.lower()):
        return level
    raise InputError(f"{option}: there is no level '{text}'. {suggest(text, OPTIMIZER_LEVELS)}")


def _check_option(item: Runtime, key: str) -> None:
    """Only a runtime with an adapter file has options of ovcheck's own."""
    if item.own_options and not item.any_package:
        raise InputError(f"--provider-option: {item.name} takes no options. Leave it out.")
    if item.own_options and key in (*dict(item.own_options), "scratch"):
        raise InputError(f"--provider-option: ovcheck itself sets '{key}' for {item.name}. Leave it out.")


def choose_targets(
    providers: Sequence[str],
    options: Iterable[tuple[str, str, str]],
    envs: Sequence[str],
    session: SessionSettings = DEFAULT_SESSION,
    announce: Callable[[str], None] = lambda requirements: None,
) -> list[Target]:
    """Each option is a provider, a key and a value. `announce` is told of an install before it starts."""
    names = list(map(parse_provider, providers)) or [item.name for item in RUNTIMES if item.default]
    settings: dict[str, dict[str, str]] = {name: {} for name in names}
    for text, key, value in options:
        if (name := parse_provider(text)) not in settings:
            fix = f"Add --provider {name}."
            raise InputError(f"--provider-option names {name}, which is not being run. {fix}")
        _check_option(runtime(name), key)
        settings[name][key] = value
    if session != DEFAULT_SESSION and all(runtime(name).own_options for name in names):
        raise InputError(f"--threads and --optimizer do not apply to {', '.join(names)}. Leave them out.")
    targets = []
    for env in choose_environments(envs, announce, [runtime(name) for name in settings]):
        # Whoever asks for an environment with a runtime's own package means to run it.
        unasked = [] if providers or env.label == DEFAULT_ENV else RUNTIMES
        found = [
            item.name
            for item in unasked
            if (item.module and env.has(item.module)) or (item.installs and env.label == item.name)
        ]
        for name in [*settings, *found]:
            item, own = runtime(name), settings.get(name, {})
            scratch = _scratch() if item.needs_scratch else ""
            targets.append(Target(item, env.label, env.python, own, bool(providers), session, scratch))
    return targets
