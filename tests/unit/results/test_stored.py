"""Stored reports. The one of format 1 must open in every release."""

import json

import msgspec
import pytest

from ovcheck.render.json_report import render_json
from ovcheck.results.report import Report
from ovcheck.results.stored import read_report
from tests.support import DATA, ROOT

STORED = DATA / "report-format-1.json"


def test_format_1_opens_and_loses_nothing():
    report = read_report(STORED)
    assert len(report.findings()) == 10
    assert json.loads(render_json(report)) == json.loads(STORED.read_text())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_report_opens_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "r.json").write_text(STORED.read_text(), encoding=encoding, newline="\r\n")
    assert read_report(tmp_path / "r.json") == read_report(STORED)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        (STORED.read_text()[:900], "is damaged"),
        ("[]", "is damaged"),
        ('{"format": 1}', "missing required field"),
        ('{"format": 2, "runs": 5}', "has format 2"),
        (STORED.read_text().replace('"from": 88.02969', '"from": "soon"'), "'soon' where a number belongs"),
    ],
    ids=range(6),
)
def test_a_damaged_report_exits_2_with_the_cause(ovcheck, tmp_path, text, words):
    (tmp_path / "bad.json").write_text(text)
    result = ovcheck("diff", "bad.json", STORED)
    assert result.code == 2
    assert "bad.json" in result.err
    assert words in result.err


def test_every_key_of_the_format_is_documented():
    page = (ROOT / "docs" / "reference" / "report.md").read_text()
    _, records = msgspec.json.schema_components([Report], schema_hook=lambda _: {"type": "string"})
    keys = {key for record in records.values() for key in record.get("properties", ())}
    assert {key for key in keys if f"`{key}`" not in page} == set()
