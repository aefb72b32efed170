"""A provider in an environment. Light to import: runners start before numpy and onnx load."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

DEFAULT_PROVIDERS = ("cpu", "openvino")
NATIVE = "openvino-native"
DEFAULT_ENV = "default"
LAUNCHER = str(Path(__file__).with_name("launch.py"))


@dataclass(frozen=True, eq=False)
class Target:
    provider: str
    env: str = DEFAULT_ENV
    command: tuple[str, ...] = (sys.executable, LAUNCHER)
    options: Mapping[str, str] = field(default_factory=dict)
    named: bool = False  # the user asked for it, so it must run something

    @property
    def label(self) -> str:
        return self.provider if self.env == DEFAULT_ENV else f"{self.provider}@{self.env}"

    @property
    def runtime(self) -> str:
        """Targets that share their kernels cannot confirm each other."""
        return "openvino" if "openvino" in self.provider.lower() else self.provider
