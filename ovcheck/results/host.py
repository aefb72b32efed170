"""The machine, described without anything that identifies it or its user."""

import os
import platform
import re
from pathlib import Path

from ovcheck.results.report import Host

_INSTRUCTION_SETS = {
    "sse4_1": "SSE4.1",
    "avx2": "AVX2",
    "avx512f": "AVX-512",
    "avx512_bf16": "BF16",
    "avx512_fp16": "FP16",
    "amx_tile": "AMX",
    "asimd": "NEON",
    "sve": "SVE",
}


def describe_host() -> Host:
    processor = _first_processor()
    kernel_version = platform.release().split("-")[0]
    return Host(
        os=f"{platform.system()} {kernel_version} {platform.machine()}",
        cpu=processor.get("model name") or platform.processor() or platform.machine(),
        isa=_instruction_sets(processor),
        distribution=_distribution(),
    )


def _first_processor() -> dict[str, str]:
    """Its fields in /proc/cpuinfo, where there is such a file."""
    try:
        cpuinfo = Path("/proc/cpuinfo").read_text().split("\n\n")[0]
    except OSError:
        return {}
    return dict(re.findall(r"^(.+?)\s*: (.*)$", cpuinfo, re.MULTILINE))


def _instruction_sets(processor: dict[str, str]) -> str:
    flags = (processor.get("flags") or processor.get("Features", "")).split()
    text = " ".join(name for flag, name in _INSTRUCTION_SETS.items() if flag in flags) or platform.machine()
    if cap := os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA"):
        text += f" (oneDNN capped at {cap})"
    return text


def _distribution() -> str:
    try:
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:  # only Linux has one
        return ""
