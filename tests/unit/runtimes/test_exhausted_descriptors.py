"""Running out of file descriptors is told by the operating system's words, and never by ours."""

import errno
import os

import pytest

from ovcheck.results.remarks import Reason, Remark, joined, quoted
from ovcheck.runtimes.exhaustion import quotes_lack_of_descriptors

SAID = f"cannot open libx.so: {os.strerror(errno.EMFILE)}"


@pytest.mark.parametrize(
    ("remark", "lacks"),
    [
        (quoted(SAID), True),
        (quoted(OSError(errno.EMFILE, os.strerror(errno.EMFILE))), True),
        (Remark(Reason.FAILS_ALONE, quoted(SAID)), True),
        (joined(Remark(Reason.NOT_RUN), quoted(SAID)), True),
        (quoted(f"cannot open libx.so: {os.strerror(errno.ENOENT)}"), False),
        (Remark(Reason.LOW_COVERAGE, 0.5, 0.9), False),
        (None, False),
    ],
)
def test_a_remark_is_searched_without_its_sentence(remark, lacks):
    assert quotes_lack_of_descriptors(remark) is lacks
