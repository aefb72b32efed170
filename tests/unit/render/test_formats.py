"""Markdown, HTML and JUnit: what they say, that they are bounded, and that text stays text."""

import json
import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ovcheck.baseline.diff import compare
from ovcheck.render import markdown_escape
from ovcheck.render.html import render_html
from ovcheck.render.json_report import render_json
from ovcheck.render.junit import render_junit
from ovcheck.render.markdown import LIMIT, render_markdown
from ovcheck.results.kinds import Status
from ovcheck.results.remarks import quoted
from ovcheck.results.report import CaseInfo, SizeTiming, Timing
from ovcheck.results.stored import read_report
from ovcheck.text import printable
from tests.pages import GITHUB, Page
from tests.support import DATA

STORED = read_report(DATA / "report-format-1.json")
AWKWARD = "../</title><script>x</script> | *a* [b](c) ``` \"'{{1}} \x1b[31m\x00 ]]> @someone\n# d"


def test_junit_has_a_test_for_each_run():
    runs = [
        *STORED.runs,
        replace(STORED.runs[0], opset=9, status=Status.DECLINED, reason=quoted("no kernel")),
    ]
    root = ElementTree.fromstring(render_junit(replace(STORED, runs=runs, errors=["it broke"])))
    assert [root.get(name) for name in ("tests", "failures", "skipped", "errors")] == ["10", "5", None, "1"]
    assert sum(int(suite.get("skipped")) for suite in root) == 1
    assert len({(test.get("classname"), test.get("name")) for test in root.iter("testcase")}) == 10
    assert any("88.02969" in failure.text for failure in root.iter("failure"))


def test_html_marks_the_onset_between_passing_and_failing_inputs():
    html = render_html(STORED)
    figure = next(part for part in html.split("<figure>")[1:] if "onset 88.02969" in part)
    (onset,) = re.findall(r'class="edge" d="M(\d+) [^>]*/><text[^>]*>onset 88\.', figure)
    passing, failing = (
        [float(x) for x in re.findall(r"M([\d.]+)", re.search(f'<path class="{style}" d="(.*?)"', figure)[1])]
        for style in ("pass", "fail")
    )
    assert max(passing) < float(onset)
    assert sum(x >= float(onset) - 1 for x in failing) == 5  # 89, 90, 708.75, 9999 and max
    assert 'path class="budget"' in figure
    page = Page(html)
    assert [link for link in page.links if not link.startswith("#")] == [STORED.cases["reducelogsumexp"].link]
    assert not page.tags & {"script", "link", "img", "iframe"}


def test_html_plots_time_against_size():
    sizes = [SizeTiming(n, n * n * 1e-9, n * n * 0.9e-9, n * n * 1.1e-9) for n in (100, 200, 400)]
    run = replace(STORED.runs[0], sizes=sizes, exponent=2.0, timing=Timing("loop", 1.0))
    html = render_html(replace(STORED, runs=[run]))
    assert "cpu loop, exponent 2.00" in html
    (x0, y0), (x1, y1), (x2, y2) = [
        map(int, point.split())
        for point in re.search(r'<path class="line series0" d="M(.*?)M', html)[1].split("L")
    ]
    assert (x1 - x0, y1 - y0) == pytest.approx((x2 - x1, y2 - y1), abs=1)  # a power law is a straight line


@pytest.mark.parametrize("command", ["run", "scan"])
def test_a_huge_report_stays_bounded(command):
    names = [f"{number}-{'é' * 200}" for number in range(400)]
    huge = replace(
        STORED,
        command=command,
        runs=[
            replace(
                run,
                case=name,
                op=name,
                findings=[replace(item, id=name + item.id, cause=None) for item in run.findings],
            )
            for name in names
            for run in STORED.runs[2:6]
        ],
        tables=[replace(STORED.tables[0], case=name, rows=STORED.tables[0].rows * 5) for name in names],
        cases=dict.fromkeys(names, CaseInfo(quoted("<" * 2000))),
        errors=["<" * 2000] * 50,
    )
    markdown = render_markdown(huge, {})
    assert len(markdown.encode()) <= LIMIT
    assert "does not fit" in markdown
    assert "OpenVINO 2025.4.1" in markdown
    assert len(render_html(huge).encode()) < 12e6


@pytest.mark.usefixtures("planted_overflow")
def test_a_case_files_text_stays_text_everywhere(run_case, tmp_path):
    text = json.dumps(AWKWARD)
    case = f"name: {text}\ndescription: {text}\nlink: 'javascript:x()'\n"
    formats = ["--markdown", "r.md", "--html", "r.html", "--junit", "r.xml", "--repro", "out/repro"]
    result = run_case(f"{case}op: ReduceLogSumExp\nopset: 12\nshape: [2]\nsweep: [1, 100]", *formats)
    assert result.code == 1
    assert "\x1b" not in result.out
    for html in (GITHUB.render((tmp_path / "r.md").read_text()), (tmp_path / "r.html").read_text()):
        page = Page(html)
        assert not page.tags & {"script", "em"}
        assert all(link.startswith(("#", "https://github.com/")) for link in page.links)
        assert "<script>x</script> | *a* [b](c) ``` \"'{{1}} \\x1b[31m" in page.text
    assert "@someone" not in (tmp_path / "r.md").read_text()
    assert ElementTree.parse(tmp_path / "r.xml").find("testsuite").get("name") == printable(AWKWARD)
    (script,) = (tmp_path / "out").rglob("repro.py")
    assert script.parents[1] == tmp_path / "out" / "repro"
    assert re.fullmatch(r"[a-z0-9-]+", script.parent.name)


@given(st.text("\\`*_[]()<>&!#|~$@:^-+=.1ax \n;", min_size=1, max_size=12).filter(str.strip))
def test_any_text_renders_as_itself_in_markdown(text):
    escaped = markdown_escape.text(text)
    for source, tags in ((escaped, {"p"}), (f"- {escaped}", {"ul", "li"}), (f"## {escaped}", {"h2"})):
        page = Page(GITHUB.render(source))
        assert page.tags == tags
        assert page.text.replace("\u2060", "").split() == text.split()


def test_shared_formats_name_no_user_and_no_home(monkeypatch):
    monkeypatch.setenv("HOME", "/srv/people/ada")
    monkeypatch.setenv("USER", "ada")
    errors = ["/srv/people/ada/case.yaml:3: wrong", "cannot read /home/ada/x", "in /data/ada/y"]
    report = replace(STORED, errors=errors, provider_options={"openvino": {"cache_dir": "/srv/people/ada/c"}})
    run, finding = STORED.findings()[0]
    said = list(map(quoted, errors))
    runs = [replace(run, reason=said[0], notes=said, findings=[replace(finding, message=said[1])])]
    report = replace(report, runs=runs, changes=compare(replace(STORED, runs=[]), replace(report, runs=runs)))
    stored = render_json(replace(report, provider_options={}))
    for text in (render_markdown(report, {}), render_html(report), render_junit(report), stored):
        assert not re.search(r"\bada\b", text)
        assert "~/case.yaml:3" in text


def test_coverage_names_the_alternative_that_passed():
    passed = next(run for run in STORED.runs if run.status == "ok")
    report = replace(STORED, runs=[replace(passed, timing=Timing("fast"))])
    for text in (render_markdown(report, {}), render_html(report)):
        assert "cpu (fast) is ok" in text
