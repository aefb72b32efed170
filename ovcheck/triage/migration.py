"""Keeps the ids of look-alike findings as stored files hold them, though some verdicts have changed.

It serves the accepted lists and the reports of format 1 that were written up to commit 5206a95. A fault's
id in those is the id of a group of look-alikes, which rests on its findings' severity and cause. There,
these rules did not lower a severity:

- An error of one quantization step is `accuracy`.
- A result that is right by a text which the spec changed with no new opset is a `convention`.
- An error is `unsupported` if any line of its message states a limit.
- What later nodes make of a slight error is `accuracy`.
- A float8 result that overflows is `extreme`.
- A convention of a node holds inside a graph too, and so does any that has `keeps_ids`.

A finding that one of them lowers has the higher severity in `lowered_from`.

There, a session setting or a pass was also the cause of some findings for which a closer look rules it out.
Such a finding has that cause in `ruled_out`, and the pass in `ruled_out_pass`.
"""

from msgspec.structs import replace

from ovcheck.results.report import Finding


def as_first_judged(finding: Finding) -> Finding:
    """The finding with the facts from which the stored files made its fault's id."""
    if finding.lowered_from:
        finding = replace(finding, severity=finding.lowered_from)
    if finding.ruled_out:
        finding = replace(finding, cause=finding.ruled_out, optimizer_pass=finding.ruled_out_pass)
    return finding
