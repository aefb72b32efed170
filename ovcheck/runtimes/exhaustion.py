"""Tells a machine that has run out of memory, threads or descriptors from a provider that is at fault."""

import errno
import os
import re

from ovcheck.errors import MeasurementError
from ovcheck.results.remarks import Remark

_NO_THREADS = re.compile(r"pthread_create|can't start new thread|Resource temporarily unavailable", re.I)
_NO_MEMORY = re.compile(
    r"bad_alloc|MemoryError|out of memory|(?:fail\w*|unable) to (?:allocate|map segment)|cannot allocate",
    re.I,
)
# With less than this left, native code fails in ways that say nothing of memory.
_LITTLE_HEADROOM = 256 * 2**20
NO_DESCRIPTORS = "too many open files. Raise the limit (ulimit -n), or lower --jobs."


def lacks_descriptors(error: object) -> bool:
    """Whether an exception or a message says that the file descriptors ran out.

    It goes by the operating system's own words, as libraries and runners pass on only those.
    """
    return os.strerror(errno.EMFILE) in str(error)


def quotes_lack_of_descriptors(detail: object) -> bool:
    """Whether a remark holds such a message among its details, at any depth. Its sentence plays no part."""
    if isinstance(detail, Remark):
        return quotes_lack_of_descriptors([*detail.details, *detail.named.values()])
    if isinstance(detail, tuple | list):
        return any(map(quotes_lack_of_descriptors, detail))
    return isinstance(detail, str | Exception) and lacks_descriptors(detail)


def raise_if_exhausted(label: str, message: str, headroom: int | None, *, killed: bool = False) -> None:
    """Raises MeasurementError if a runner failed because the machine ran out of something.

    `headroom` is the memory left under its limit. Without a limit, an allocation fails only when a provider
    asks for an absurd size, which is a fault.
    """
    if lacks_descriptors(message):
        raise MeasurementError(f"{label} has {NO_DESCRIPTORS}")
    if killed:
        raise MeasurementError(f"the system killed {label}, as it does when memory runs out. Free some.")
    if headroom is not None and (headroom < _LITTLE_HEADROOM or _NO_MEMORY.search(message)):
        raise MeasurementError(f"{label} ran out of memory. Raise the limit (ulimit -v or -d).")
    if _NO_THREADS.search(message):
        fix = "Raise the limits (ulimit -u and -v), or lower --threads and --jobs."
        raise MeasurementError(f"{label} could not start a thread. {fix}")
