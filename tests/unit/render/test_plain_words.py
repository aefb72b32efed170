"""Values for point numbers, shape or dtype, ULP only where they mean something, and whole help lines."""

import pytest
from msgspec.structs import replace

from ovcheck.cli.main import cli
from ovcheck.render.finding import FindingText
from ovcheck.render.tables import legend, make_grid
from ovcheck.results.kinds import FindingKind, Region
from ovcheck.results.remarks import Detail, Remark, quoted
from ovcheck.results.report import Cell, Example, Finding, Row, Span, Table
from ovcheck.results.stored import read_report
from tests.support import DATA

RUN = read_report(DATA / "report-format-1.json").runs[0]


def test_a_long_input_shows_its_first_values(run_case, plant_in_cpu):
    plant_in_cpu("y[...] = 0")
    result = run_case(f"op: ReduceSum\ninputs: {{data: {list(range(11, 111))}}}")
    assert "point 0" not in result.out
    assert result.report["tables"][0]["rows"][0]["input"] == "[11, 12, 13, 14, 15, ...]"
    assert "data = [11, 12, 13, 14, 15, 16, 17, 18, 19, ...] of shape [100] gives 0" in result.prose


@pytest.mark.parametrize(
    ("fault", "wrong", "right"), [("y = y[:1]", "shape", "dtype"), ("y = y.astype('f8')", "dtype", "shape")]
)
def test_only_what_is_wrong_of_shape_and_dtype_is_named(
    run_case, plant_in_cpu, tmp_path, fault, wrong, right
):
    plant_in_cpu(fault)
    result = run_case("op: Neg\ninputs: {X: [1, 2]}")
    assert f"gives a wrong {wrong} " in result.prose
    assert right not in result.out
    ((_, stored),) = read_report(tmp_path / "last-report.json").findings()
    assert FindingText(stored).what == f"gives a wrong {wrong}"


def test_a_stored_output_too_large_to_print_is_called_neither():
    example = Example({}, {"y": None}, {"y": None}, {"y": [5000]})
    finding = Finding("id", FindingKind.SHAPE, None, 1, example, output="y", message=quoted("it differs"))
    assert FindingText(finding).what == "gives a wrong kind of tensor"


@pytest.mark.parametrize(
    ("case", "error"),
    [
        ("dtype: int32\ninputs: {X: [100]}", "3 off"),
        ("inputs: {X: [0]}", "3 off"),
        ("inputs: {X: [1e-30]}", "3 off"),
    ],
)
def test_no_ulp_for_integers_or_around_zero(run_case, plant_in_cpu, case, error):
    plant_in_cpu("y[...] += 3")
    result = run_case(f"op: Neg\n{case}")
    assert error in result.out
    assert "ULP off" not in result.prose
    assert "int32" not in case or "ULP" not in result.out


@pytest.mark.parametrize(
    ("verdict", "ulp", "text", "why"),
    [("ok", 0.4, "0.4", ""), ("ok", 2e6, "* 2.0e6", "terms cancel"), ("imprecise", 40, "~ 40", "--strict")],
)
def test_an_ok_beside_a_large_error_is_explained(verdict, ulp, text, why):
    table = Table(
        "c", "Elu", 22, "float32", "X", [Row("1", 1.0, {}, {"cpu": Cell(1.25, verdict, ulp)}, False)]
    )
    assert make_grid(table, "X").rows[0][-1] == (text, False)
    assert why in legend([table], "X")
    assert ("An error with" in legend([table], "X")) == bool(why)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({}, {"Onset": "2", "End": "8"}),
        ({"refined": []}, {}),
        ({"refined": ["to"]}, {"End": "8"}),
        ({"last": 2.0}, {}),
        ({"last": 3.4028235e38}, {"Onset": "2"}),
        ({"ranges": [Span(2.0, 3.0, 2), Span(7.0, 8.0, 2)]}, {}),
        ({"message": Remark(Detail.GAPS)}, {}),
        ({"first": -8.0, "last": -2.0, "region": Region.NEGATIVE, "refined": ["to"]}, {"Onset": "-2"}),
    ],
)
def test_an_onset_is_the_exact_start_of_one_range(changes, named):
    finding = Finding(
        "id", FindingKind.INF, None, 4, first=2.0, last=8.0, refined=["from", "to"], region=Region.POSITIVE
    )
    facts = FindingText(replace(finding, **changes)).facts([RUN])
    assert {label: text.split()[0] for label, text in facts if label in ("Onset", "End")} == named


@pytest.mark.parametrize("columns", [60, 80])
@pytest.mark.parametrize("command", ["", *cli.list_commands(None)])
def test_no_help_line_is_cut_off(ovcheck, monkeypatch, command, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    lines = ovcheck(*command.split(), "--help").out.splitlines()
    assert [line for line in lines[2:] if line.endswith("...") or len(line) > 80] == []
    assert len(lines) > 4
