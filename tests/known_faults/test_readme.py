"""The README's output is real."""

import re
import shlex

from tests.support import ROOT

README = (ROOT / "README.md").read_text(encoding="utf-8")


def test_the_output_shown_is_an_excerpt_of_the_real_one(ovcheck, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    excerpts = re.findall(r"```text\n\$ (.*?)```", README, re.DOTALL)
    assert len(excerpts) == 2
    for command, *shown in map(str.splitlines, excerpts):
        assert set(shown) <= set(ovcheck(*shlex.split(command)[1:]).out.splitlines())
