"""How much more memory this process may take."""

from __future__ import annotations

import sys
from pathlib import Path


def headroom() -> int | None:
    """In bytes, under `ulimit -v` or `ulimit -d`. None where no such limit is set or known."""
    if sys.platform != "linux":
        return None
    import resource

    # By the field of statm that each limit counts.
    limits = {0: resource.getrlimit(resource.RLIMIT_AS)[0], 5: resource.getrlimit(resource.RLIMIT_DATA)[0]}
    limits = {field: limit for field, limit in limits.items() if limit != resource.RLIM_INFINITY}
    pages = Path("/proc/self/statm").read_text().split() if limits else []
    size = resource.getpagesize()
    return min((limit - int(pages[field]) * size for field, limit in limits.items()), default=None)
