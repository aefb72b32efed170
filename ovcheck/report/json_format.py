"""The Report as strict JSON."""

import msgspec

from ovcheck.report.model import Report


def render_json(report: Report) -> str:
    return msgspec.json.format(msgspec.json.encode(report), indent=1).decode() + "\n"
