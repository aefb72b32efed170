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
    try:
        cpuinfo = Path("/proc/cpuinfo").read_text().split("\n\n")[0]
    except OSError:
        cpuinfo = ""
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", cpuinfo, re.MULTILINE))
    flags = (fields.get("flags") or fields.get("Features", "")).split()
    isa = " ".join(name for flag, name in _INSTRUCTION_SETS.items() if flag in flags) or platform.machine()
    if cap := os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA"):
        isa += f" (oneDNN capped at {cap})"
    return Host(
        os=f"{platform.system()} {platform.release().split('-')[0]} {platform.machine()}",
        cpu=fields.get("model name") or platform.processor() or platform.machine(),
        isa=isa,
        distribution=_distribution(),
    )


def _distribution() -> str:
    try:
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:  # only Linux has one
        return ""
