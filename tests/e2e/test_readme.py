"""The README's commands work, and so does every link between the pages."""

import re
import shlex

import pytest

from tests.support import ROOT

README = (ROOT / "README.md").read_text(encoding="utf-8")
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_commands_run(ovcheck, tmp_path, plant_in, no_large_probes):
    plant_in("openvino", "if y.shape == np.shape(x): y[x == 1] = 7")
    (tmp_path / "known").mkdir()  # a folder goes before the bundled cases, which take long
    (tmp_path / "known" / "relu.yaml").write_text("op: Relu\ninputs: [[1, 2]]")
    codes = []
    shell = "".join(re.findall(r"```sh\n(.*?)```", README, re.DOTALL))
    for line in re.findall(r"^ovcheck (.*)", shell, re.MULTILINE):
        command, _, output = line.partition(" > ")
        result = ovcheck(*shlex.split(command, comments=True))
        codes.append(result.code)
        if output:
            (tmp_path / output.split()[0]).write_text(result.out)
    assert codes == [0, 0, 1, 1, 0, 0]
    assert result.out == "" and [fault["accepted"] for fault in result.report["faults"]] == [True]
    assert "Softplus" in (tmp_path / "bug.md").read_text(encoding="utf-8")


def prose(page):
    """The page's text without its code blocks."""
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def links(page):
    """Each file that the page links to, with the anchor in it or an empty one."""
    found = []
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = (page.parent / name).resolve() if name else page
        found.append((target, anchor))
    return found


def anchors(page):
    """The anchors that GitHub makes of the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    broken = []
    for target, anchor in links(page):
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{target}#{anchor}")
    assert broken == []


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    linked = {target for target, _ in links(readme)}
    assert [page for page in others if page.resolve() not in linked] == []
