"""The report as strict JSON."""

import json
import re

import msgspec
from msgspec.structs import replace

from ovcheck.render.changes import change_text
from ovcheck.render.redact import without_home
from ovcheck.results.report import Report
from ovcheck.results.stored import as_stored

_LONG_PARTS = ("runs", "tables")  # they come last, so that the faults lead
_SURROGATE = re.compile("[\ud800-\udfff]")  # from a file name that is not UTF-8


def render_json(report: Report) -> str:
    """Home folders go from messages only. Names and options stay exact, as reports are compared by them."""
    report = replace(report, errors=list(map(without_home, report.errors)))
    data = msgspec.to_builtins(report, enc_hook=lambda remark: without_home(change_text(remark)))
    data = {key: data[key] for key in sorted(data, key=lambda key: key in _LONG_PARTS)}
    try:
        encoded = msgspec.json.encode(data)
    except UnicodeEncodeError:
        text = json.dumps(data, ensure_ascii=False)
        encoded = _SURROGATE.sub(lambda match: json.dumps(as_stored(match[0]))[1:-1], text).encode()
    return msgspec.json.format(encoded, indent=1).decode() + "\n"
