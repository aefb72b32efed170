"""The bundled case, on the real providers."""

import pytest

from tests.support import read_table


@pytest.fixture
def result(ovcheck):
    return ovcheck("run", "reducelogsumexp")


def test_onsets_and_causes(result):
    found = {
        (run["provider"], run["opset"], run["dtype"], item["from"], item["to"], item["cause"])
        for run in result.runs()
        for item in run["findings"]
    }
    assert result.code == 1
    assert found == {
        *(
            ("openvino", opset, *rest)
            for opset in (12, 18)
            for rest in [
                ("float32", 88.02969, 3.4028235e38, "naive-float32"),
                ("float32", -3.4028235e38, -87.336555, "naive-float32-ftz"),
                ("float16", 88.0625, 65504, "naive-float32"),
                ("float16", -65504, -87.375, "naive-float32-ftz"),
            ]
        ),
        ("cpu", 18, "float16", 709.5, 65504, "naive-float64"),
        ("cpu", 18, "float16", -65504, -745.5, "naive-float64"),
    }
    assert len(result.runs(provider="cpu", status="ok")) == 3


def test_all_shows_every_value_of_the_published_table(ovcheck):
    result = ovcheck("run", "reducelogsumexp", "--all")
    (table,) = (t for t in result.report["tables"] if (t["opset"], t["dtype"]) == (12, "float16"))
    rows = {float(row["input"]): row for row in table["rows"]}
    printed = [line.replace("✗", "").split() for line in result.out.splitlines()]
    published = read_table("logsumexp-table.csv")
    assert len(published) == 11
    for line in published:
        row = rows[float(line["x"])]
        cells = [row["cells"][provider]["value"] for provider in ("cpu", "openvino")]
        values = [row["stable"], row["naive"]["float16"], row["naive"]["float32"], *cells]
        assert list(map(float, values)) == [float(line[column]) for column in list(line)[1:]]
        texts = [text.removesuffix(".0") for text in line.values()]
        assert any(all(words.count(text) >= texts.count(text) for text in texts) for words in printed)


def test_it_fits_80_columns_and_60_lines_with_no_number_cut(ovcheck, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    result = ovcheck("run", "reducelogsumexp")
    # Each fault's next command is one whole line more, to be copied.
    lines = [line for line in result.out.splitlines() if not line.startswith("  Next: ")]
    assert max(map(len, lines)) <= 80
    first_fault = next(at for at, line in enumerate(lines) if line.startswith("✗"))
    assert len(lines) - first_fault <= 58  # after two lines on the host, which a long name may wrap
    assert "…" not in result.out
    for number in ("88.02969", "-87.336555", "11.6953125", "3.4028235e38", "65504", "709.5", "-745.5"):
        assert number in result.out
