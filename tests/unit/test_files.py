"""A file is written whole or not at all."""

import contextlib
import errno
import os
import subprocess
import sys
import time

import pytest

from ovcheck.errors import MeasurementError
from ovcheck.files import write_whole
from tests.support import ROOT


def test_a_full_disk_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (tmp_path / "r").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(MeasurementError, match="No space left"):
        write_whole(tmp_path / "r", "new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"r": "old"}


def test_overlapping_and_killed_writers_leave_a_whole_file(tmp_path):
    path, size = tmp_path / "r", 500_000
    loop = "import sys, pathlib, ovcheck.files as f\nwhile 1: f.write_whole(pathlib.Path(sys.argv[1]), "
    writers = [
        subprocess.Popen([sys.executable, "-c", f"{loop}'{c}' * {size})", path], cwd=ROOT) for c in "ab"
    ]
    whole, seen, deadline = {"a" * size, "b" * size}, [], time.monotonic() + 60
    try:
        while (len(seen) < 100 or len(set(seen)) < 2) and time.monotonic() < deadline:
            with contextlib.suppress(FileNotFoundError):
                text = path.read_text()
                assert text in whole
                seen.append(text[0])
            time.sleep(0.002)
    finally:
        for writer in writers:
            writer.kill()
            writer.wait()
    assert set(seen) == {"a", "b"}
    assert path.read_text() in whole
