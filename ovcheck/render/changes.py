"""Changes in words, for any format."""

from collections import Counter
from functools import partial

from ovcheck.render.finding import FindingText
from ovcheck.render.remarks import Forms, sentence
from ovcheck.render.run import host_text, variants_text, versions_text
from ovcheck.results.kinds import ChangeKind
from ovcheck.results.remarks import Difference, Note, Remark
from ovcheck.results.report import Changes, Finding
from ovcheck.text import grouped


def _head(text: FindingText) -> str:
    return text.what_at_nodes + f" on the probe '{text.finding.probe}'" * bool(text.finding.probe)


def _finding(finding: Finding, *, in_full: bool = True) -> str:
    text = FindingText(finding)
    if text.is_timing:
        return f"{text.what}. {text.why()}".strip()
    more = f"{': ' * bool(text.example)}{text.example}. {text.why()}" if in_full else "."
    return f"{_head(text)} {text.where}{more}".strip()


def _range(*findings: Finding) -> str:
    now, before = map(FindingText, findings)
    return f"{_head(now)} {now.extent}; before, {before.extent}."


SENTENCES: Forms = {
    Difference.APPEARED: _finding,
    Difference.RANGE: _range,
    Difference.GONE: lambda finding: f"no longer {_finding(finding, in_full=False)}",
    Difference.MISSING: "was judged, and is now missing.",
    Difference.NOT_JUDGED: lambda now, why: f"was judged, and is now {now}{': ' * bool(why)}{sentence(why)}.",
    Difference.NOTHING_JUDGED: "was not checked ({}): {}.",
    Difference.FEWER_POINTS: "has {:s point}; before, {:,}. "
    "A finding has gone, perhaps only with its points.",
    Difference.MORE_UNCHECKED: "leaves {:s point} unchecked; before, {:,}.",
    Difference.ENDS_EARLIER: "no longer finishes at n = {:,}; before, it reached {:,}.",
    Difference.MORE_ON_CPU: "leaves {:s node} to the CPU provider; before, {:,}.",
    Difference.VERSION: lambda env, old, new: f"{env}{': ' * bool(env)}{versions_text(old)} is now {new}.",
    Difference.NEWLY_JUDGED: "Newly judged: {:s run}.",
    Difference.HOST: lambda host: f"The earlier report is from {host_text(host)}.",
    Difference.STRICT: lambda old: f"Only the {'earlier' if old else 'later'} report was made with --strict.",
    Difference.SESSION: "The earlier report's default session had optimizer level {} and {:s thread}.",
    Difference.OPTIONS: "The provider options differ.",
    Difference.OPTIONS_IGNORED: sentence(Remark(Note.OPTIONS_IGNORED)) + ".",
    Difference.INCOMPLETE: lambda old: f"The {'earlier' if old else 'later'} report is incomplete.",
}
change_text = partial(sentence, more=SENTENCES)


def context_lines(changes: Changes) -> list[str]:
    return list(map(change_text, [*changes.versions, *changes.context]))


def change_lines(changes: Changes) -> list[tuple[ChangeKind, str]]:
    """Each kind with a sentence. Variants that changed alike share one."""
    lines = []
    groups = grouped(changes.items, lambda c: (c.kind, c.case, c.alternative, c.target, change_text(c.text)))
    for alike in groups:
        first = alike[0]
        case = f"{first.case} ({first.alternative})" if first.alternative else first.case
        text = f"{case} in {variants_text(alike)}: {first.target} {change_text(first.text)}"
        lines.append((first.kind, text))
    return lines


def change_summary(changes: Changes) -> str:
    counts = Counter(change.kind for change in changes.items)
    parts = [f"{counts[kind]:,} {kind}" for kind in ChangeKind if counts[kind]]
    if parts:
        return f"Changes: {', '.join(parts)}."
    return "No change in the results." if changes.versions else "No change."
