"""Which of the graphs with one root stands for them in the report."""

import msgspec

from ovcheck.results.kinds import FindingKind
from ovcheck.results.report import Run


def rank_as_example(run: Run) -> tuple[int, bool, int, int, str, bytes]:
    """Lowest for the worst severity, then for what is no mere error, then for the smallest graph.

    The graph and its inputs settle a tie, so that the order in which graphs were found does not matter.
    """
    (finding,) = run.findings
    return (
        finding.severity.rank,
        finding.kind is FindingKind.ERROR,
        len(finding.ops),
        len(finding.graph),
        finding.graph,
        msgspec.json.encode(finding.example),
    )
