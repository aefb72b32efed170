"""The output that the README and the guides show is real."""

import re
import shlex
from pathlib import Path

import pytest

from tests.support import ROOT

# The times of guide/timing.md differ from run to run.
GUIDES = ("cases", "scan", "models", "bug-reports", "compare", "fuzz", "ci")
PAGES = ["README.md", *(f"docs/guide/{name}.md" for name in GUIDES)]


def write_the_guides_files():
    """Writes the case and the models that the guides give, into the current folder."""
    for page in PAGES:
        text = (ROOT / page).read_text(encoding="utf-8")
        for name, case in re.findall(r"```yaml\n# (\S+\.yaml)\n(.*?)```", text, re.DOTALL):
            Path(name).write_text(case, encoding="utf-8")
        for script in re.findall(r"```python\n(# Writes .*?)```", text, re.DOTALL):
            exec(script, {})


@pytest.mark.parametrize("page", PAGES)
def test_the_first_output_shown_is_an_excerpt_of_the_real_one(ovcheck, monkeypatch, page):
    monkeypatch.setenv("COLUMNS", "80")
    write_the_guides_files()
    excerpt = re.search(r"```text\n\$ (.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)[1]
    command, *shown = excerpt.splitlines()
    printed = ovcheck(*shlex.split(command)[1:]).out.splitlines()
    assert [line for line in shown if line and line not in printed] == []
