"""The page: its faults, their plots, and how a browser draws them."""

import json
import os
import shutil
import subprocess
from decimal import Decimal
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ovcheck.render import plot_axes
from ovcheck.render.element_plot import element_plot
from ovcheck.render.fault import with_faults
from ovcheck.render.html import render_html
from ovcheck.render.svg_plots import Plot, error_plot
from ovcheck.results.kinds import FindingKind
from ovcheck.results.report import Accuracy, Band, Example, Finding
from ovcheck.results.stored import read_report
from tests.pages import Page
from tests.support import DATA
from tests.unit.triage.test_faults import found, report_of

STORED = with_faults(read_report(DATA / "report-format-1.json"))
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
FLOATS = st.floats().map(lambda value: value if abs(value) < float("inf") else str(value))


def cards(html):
    return [part.split("</details>")[0] for part in html.split('<details class="fault"')[1:]]


def finding_of(expected, seen, at):
    example = Example(
        {},
        {"y": seen},
        {"y": expected},
        {"y": [len(seen)]},
        index=[at],
        got_value=seen[at],
        expected_value=expected[at],
    )
    return Finding("id", FindingKind.VALUE, None, 1, example, output="y")


def assert_tidy(plot):
    for row in (plot.x_ticks, [(mark.label_x, mark.label) for mark in plot.marks]):
        spans = [(x - plot_axes.half_width(label), x + plot_axes.half_width(label)) for x, label in row]
        ends = [0, *(end for span in spans for end in span), plot_axes.WIDTH]
        assert ends == sorted(ends)
    heights = sorted(y for y, _ in plot.y_ticks)
    assert plot_axes.TOP <= heights[0] <= heights[-1] <= plot_axes.BOTTOM
    assert all(lower - upper >= 14 for upper, lower in pairwise(heights))
    assert all(len(label) <= 9 for _, label in plot.y_ticks)


def test_the_page_opens_on_the_worst_fault_with_its_numbers_and_one_plot(run_case, plant_in_cpu, tmp_path):
    plant_in_cpu("y[(x == 2) | (x > 1e30)] = 7")
    cases = (
        "name: huge\nop: Abs\nsweep: [1, 3, 1e20, 1e35]\n---\nname: plain\nop: Neg\ninputs: {X: [1, 2, 3]}"
    )
    result = run_case(cases, "--html", "r.html")
    html = (tmp_path / "r.html").read_text()
    first, second = cards(html)
    for card, fault in zip((first, second), result.report["faults"], strict=True):
        assert all(fault[key] in Page(card).text for key in ("id", "severity", "title"))
        assert card.count("<svg") == 1
    for text in ("serious", "X = [1, 2, 3]", "Y = [-1, -2, -3]", "Y = [-1, 7, -3]", "Seen against expected"):
        assert text in first
    assert "onset" not in first.lower()
    assert "Error against the input" in second
    assert "onset 1.0000001e30" in second
    assert html.index(second) < html.index('id="matrix"')


def test_an_accepted_fault_is_marked_folded_and_last():
    worst, *others = STORED.faults
    shown = cards(render_html(replace(STORED, faults=[replace(worst, accepted=True), *others])))
    assert ["accepted" in card for card in shown] == [False] * len(others) + [True]
    assert [card.startswith(" open") for card in shown] == [True] * len(others) + [False]
    assert worst.id in shown[-1]


def test_the_versions_and_the_worst_faults_come_before_groups_that_hold_every_fault():
    runs = [found("ordinary", f"Op{number}", provider="openvino") for number in range(11)]
    fused = found("ordinary", "Fused", cause="optimizer", said="no")
    fused = replace(fused, findings=[replace(fused.findings[0], optimizer_pass="SomeFusion")])
    report = replace(report_of(fused, *runs), environments={"default": {"onnxruntime": "9.8.7"}})
    above, groups = render_html(report).split('<h2 id="groups">')
    ids = [fault.id for fault in report.faults]
    assert sorted(["ONNX Runtime 9.8.7", *ids[:10]], key=above.index) == ["ONNX Runtime 9.8.7", *ids[:10]]
    in_order = ["openvino", "No optimizer pass", "Wrong values", *ids[:11], "cpu", "SomeFusion", "Errors"]
    assert sorted([*in_order, ids[11]], key=groups.index) == [*in_order, ids[11]]
    assert len(cards(above + groups)) == len(ids)


def test_one_point_and_a_shape_have_no_plot(run_case, plant_in_cpu, tmp_path):
    assert element_plot(replace(finding_of([1.0, 2.0], [1.0, 3.0], 1), kind=FindingKind.SHAPE)) is None
    plant_in_cpu("y[...] = 7")
    assert run_case("op: Neg\nsweep: [1]", "--provider", "cpu", "--html", "r.html").code == 1
    assert "<svg" not in (tmp_path / "r.html").read_text()


def test_a_difference_too_small_to_see_is_plotted_by_itself():
    plot = element_plot(finding_of([2**62 + 1, 5], [2**62, 5], 0))
    assert plot.y_title == "seen minus expected"
    assert [label for _, label in plot.y_ticks] == ["-1", "0"]


def test_a_long_output_is_plotted_around_its_wrong_element():
    plot = element_plot(finding_of([1.0] * 1000, [1.0] * 700 + ["nan"] + [1.0] * 299, 700))
    assert [label for _, label in plot.x_ticks] == ["690", "695", "700", "705", "710"]
    assert plot.y_ticks[0][1] == "nan"


@given(st.sampled_from([FLOATS, st.integers(-(2**63), 2**64), st.booleans()]), st.data())
def test_any_values_get_round_ticks_that_keep_apart(values, data):
    pairs = data.draw(st.lists(st.tuples(values, values), min_size=2))
    expected = [first for first, _ in pairs]
    seen = [second for _, second in pairs]
    plot = element_plot(finding_of(expected, seen, data.draw(st.integers(0, len(seen) - 1))))
    assert_tidy(plot)
    assert all(len(Decimal(label).normalize().as_tuple().digits) <= 2 for _, label in plot.y_ticks)


@given(st.lists(st.floats(allow_nan=False), min_size=1, unique=True), st.floats(0), st.booleans())
def test_any_sweep_gets_ticks_in_order_that_keep_apart(inputs, error, wide):
    ends = sorted(inputs)
    if wide and len(ends) > 1:
        spans = zip(ends[::2], ends[1::2], strict=False)
    else:
        spans = [(end, end) for end in ends]
    bands = [Band(low, high, 1, error, 4.0) for low, high in spans]
    plot = error_plot(STORED.runs[:1], Accuracy(error, 0, [], bands))
    assert_tidy(plot)
    ticks = [Decimal(label) for _, label in plot.x_ticks]
    assert ticks == sorted(ticks)


def test_a_sweep_over_many_decades_says_that_it_is_not_to_scale():
    sizes = [10.0**power for power in range(-30, 39, 4)]
    bands = [Band(value, value, 1, 1.0, 4.0) for value in sorted([*sizes, *(-size for size in sizes)])]
    plot = error_plot(STORED.runs[:1], Accuracy(1.0, 0, [], bands))
    assert "not to scale" in plot.x_title
    assert len(plot.x_ticks) > 4


@pytest.mark.parametrize(("failing", "marked"), [(0, ["onset 2.5"]), (1, [])])
def test_an_onset_is_marked_only_beside_a_passing_band(failing, marked):
    bands = [Band(1.0, 1.0, 1, 0, 4), Band(2.0, 2.0, 1, 9, 4, failing), Band(3.0, 4.0, 2, "inf", 4, 2)]
    finding = Finding("id", FindingKind.INF, None, 2, first=2.5, last=4.0, refined=["from"])
    plot = error_plot(STORED.runs[:1], Accuracy(9, 2.0, [], bands), [finding])
    assert [mark.label for mark in plot.marks] == marked


def test_an_even_sweep_gets_even_round_ticks():
    bands = [Band(n * 0.37, n * 0.37 + 0.36, 9, 1.0, 4.0) for n in range(256)]
    plot = error_plot(STORED.runs[:1], Accuracy(1.0, 0, [], bands))
    assert [label for _, label in plot.x_ticks] == ["0", "20", "40", "60", "80"]
    assert "not to scale" not in plot.x_title


@given(
    st.lists(st.tuples(st.integers(plot_axes.LEFT, plot_axes.RIGHT), st.text("1", min_size=5, max_size=30)))
)
def test_marks_in_one_place_move_their_labels_apart(wanted):
    marks = plot_axes.spread(sorted(plot_axes.fitting(wanted)))
    assert bool(marks) == bool(wanted)
    assert_tidy(Plot("", "", "", [], [(plot_axes.TOP, "1")], [], marks))


PROBE = """<iframe src="report.html" width="WIDTH" height="900" onload="
const page = this.contentDocument, box = e => e.getBoundingClientRect();
page.querySelectorAll('details').forEach(e => e.open = true);
const touch = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
const clashes = svg => [...svg.querySelectorAll('text')].flatMap((a, at, all) =>
  all.slice(0, at).filter(b => touch(box(a), box(b))).map(b => a.textContent + ' on ' + b.textContent));
document.body.textContent = JSON.stringify({
  plots: [...page.querySelectorAll('.fault path.fail')].filter(e => box(e).height > 50).length,
  clashes: [...page.querySelectorAll('svg')].flatMap(clashes),
  fetched: this.contentWindow.performance.getEntriesByType('resource').length,
  overflows: page.documentElement.scrollWidth > WIDTH})"></iframe>"""


@pytest.mark.skipif(not BROWSER, reason="no Chromium is installed")
@pytest.mark.parametrize("width", [360, 1200])
def test_the_page_draws_in_a_browser(tmp_path, width):
    (tmp_path / "report.html").write_text(render_html(STORED), encoding="utf-8")
    (tmp_path / "probe.html").write_text(PROBE.replace("WIDTH", str(width)))
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking"]
    flags += ["disable-component-update", "disable-sync", "allow-file-access-from-files", "dump-dom"]
    flags.append(f"user-data-dir={tmp_path / 'profile'}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # the browser does not start as root without it
        flags.append("no-sandbox")
    command = [BROWSER, *(f"--{flag}" for flag in flags), (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    drawn = json.loads(Page(dom).text)
    assert drawn == {"plots": len(STORED.faults), "clashes": [], "fetched": 0, "overflows": False}
