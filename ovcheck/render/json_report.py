"""The report as strict JSON."""

import json
import re

import msgspec
from msgspec.structs import replace

from ovcheck.render.changes import change_text
from ovcheck.render.next_steps import with_next_steps
from ovcheck.render.redact import without_home
from ovcheck.results.report import Report
from ovcheck.results.stored import as_stored
from ovcheck.results.stored_remarks import RemarkWriter

_LONG_PARTS = ("runs", "tables", "remarks")  # they come last, so that the faults lead
_SURROGATE = re.compile("[\ud800-\udfff]")  # from a file name that is not UTF-8


def render_json(report: Report) -> str:
    """The JSON report, with no home folder in its messages.

    Names and options stay exact, as reports are compared by them.
    """
    report = with_next_steps(report)  # anew and with no file's name, so that equal runs give equal reports
    report = replace(report, errors=[without_home(error) for error in report.errors])
    remarks = RemarkWriter(lambda remark: without_home(change_text(remark)))
    data = msgspec.to_builtins(report, enc_hook=remarks.sentence)
    if outlines := remarks.outlines():
        data["remarks"] = msgspec.to_builtins(outlines)
    for key in _LONG_PARTS:
        if key in data:
            data[key] = data.pop(key)  # moves it to the end
    try:
        encoded = msgspec.json.encode(data)
    except UnicodeEncodeError:
        encoded = _SURROGATE.sub(_spelled_out, json.dumps(data, ensure_ascii=False)).encode()
    return msgspec.json.format(encoded, indent=1).decode() + "\n"


def _spelled_out(surrogate: re.Match[str]) -> str:
    """What stands for the character inside a JSON string."""
    return json.dumps(as_stored(surrogate[0])).strip('"')
