"""What changed since a baseline or the accepted list, in GitHub's Markdown."""

from ovcheck.render import markdown_escape as md
from ovcheck.render.accepted import accepted_lines, accepted_summary
from ovcheck.render.changes import change_lines, change_summary, context_lines
from ovcheck.results.report import Changes, Report

_PAGE_BYTES = 60_000  # GitHub takes 65,536 characters in an issue or a comment
# In a whole report, these lists leave most of the opening to the faults.
_CHANGES_BYTES = 10_000
_ACCEPTED_BYTES = 4000  # fewer, as this list names only the entries that need a look


def _listed(changes: Changes, room: int) -> str:
    lines = [*context_lines(changes), *(f"{kind}: {text}" for kind, text in change_lines(changes))]
    return md.bullets(lines, room)


def change_sections(report: Report) -> list[str]:
    """The blocks that lead a report which was made with --baseline or --accepted, below its title."""
    changed = _listed(report.changes, _CHANGES_BYTES) if report.changes else ""
    blocks = ["## Against the baseline", changed] if changed else []
    if report.accepted:
        lines = [f"{label}: {text}" for label, text in accepted_lines(report)]
        blocks += ["## Against the accepted list", md.text(accepted_summary(report))]
        if lines:
            blocks.append(md.bullets(lines, _ACCEPTED_BYTES))
    return blocks


def render_changes(changes: Changes, warning: str) -> str:
    """The whole page of `ovcheck diff`."""
    blocks = [f"# {md.text(change_summary(changes))}", md.text(warning), _listed(changes, _PAGE_BYTES)]
    return md.paragraphs(blocks) + "\n"
