"""The README's commands and links work."""

import re
import shlex

from tests.support import ROOT

README = (ROOT / "README.md").read_text(encoding="utf-8")


def test_the_commands_run(ovcheck, tmp_path, plant_in):
    plant_in("openvino", "if y.shape == np.shape(x): y[x == 1] = 7")
    codes = []
    for line in re.findall(r"^ovcheck (.*)", README, re.MULTILINE):
        command, _, output = line.partition(" > ")
        result = ovcheck(*shlex.split(command, comments=True))
        codes.append(result.code)
        if output:
            (tmp_path / output.split()[0]).write_text(result.out)
    assert codes == [0, 0, 1, 1, 0, 0]
    assert result.out == ""
    assert "Softplus" in (tmp_path / "bug.md").read_text(encoding="utf-8")


def test_every_link_between_the_pages_leads_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
