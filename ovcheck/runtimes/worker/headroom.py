"""How much more memory this process may take."""

from __future__ import annotations

import sys
from pathlib import Path

# The fields of /proc/self/statm that `ulimit -v` and `ulimit -d` count.
_ALL_PAGES = 0
_DATA_PAGES = 5


def headroom() -> int | None:
    """The bytes that are left under `ulimit -v` and `ulimit -d`. None where no such limit is set or known."""
    if sys.platform != "linux":
        return None
    import resource

    left = []
    for kind, field in ((resource.RLIMIT_AS, _ALL_PAGES), (resource.RLIMIT_DATA, _DATA_PAGES)):
        limit, _ = resource.getrlimit(kind)
        if limit != resource.RLIM_INFINITY:
            pages = int(Path("/proc/self/statm").read_text().split()[field])
            left.append(limit - pages * resource.getpagesize())
    return min(left, default=None)
