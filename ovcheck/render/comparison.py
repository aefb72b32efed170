"""What every format says of a comparison."""

import json
import math
from collections.abc import Iterator
from decimal import Decimal

from ovcheck.render import plot_axes
from ovcheck.render.plot_axes import BOTTOM, LEFT, RIGHT, TOP
from ovcheck.render.remarks import WITHOUT_ROUND_TRIPS, as_sentence, in_part, sentence
from ovcheck.render.svg_plots import Plot, Series
from ovcheck.render.tables import Grid, GridCell, Section, plain_cells
from ovcheck.results.comparison import OVERFLOW, ModelComparison, NodeError, OutputError, OutputPart
from ovcheck.results.kinds import FindingKind
from ovcheck.results.record import Number
from ovcheck.results.remarks import Detail, Note
from ovcheck.results.report import Report
from ovcheck.text import clipped, counted, percent, relative, show, some_of

TEXT_COLUMNS = ("output", "node", "operator", "tensor", "how")
_ROWS = 10  # of each table, so that the verdict below stays on the screen
_SOURCE_CHARACTERS = 60  # of a tensor's name, which shares its row with a node's
# The plot's errors reach from a few float32 roundings to ten times the value, as powers of ten.
_LOWEST_POWER = -6
_HIGHEST_POWER = 1  # larger errors lie at the top
_LEGEND = (
    "A node has its own error even on the original's values. "
    "Its effect is what that error alone does to the outputs."
)


def _share(value: Number | None) -> str:
    return "" if value is None else relative(float(value))


def _comparison(report: Report) -> ModelComparison:
    assert report.comparison is not None
    return report.comparison


def title(report: Report) -> str:
    found = _comparison(report)
    simulated = found.other == report.runs[0].dtype
    subject = f"{found.original} as {found.other}" if simulated else f"{found.other} against {found.original}"
    return f"{subject}: {counted(found.nodes, 'node')}, on {counted(found.input_sets, 'set')} of inputs"


def verdict(report: Report) -> str:
    """One sentence on whether the outputs are within the tolerance."""
    found = _comparison(report)
    (run,) = report.runs
    tolerance = f"the tolerance of {percent(found.tolerance)}"
    for finding in run.findings:
        if finding.message and finding.message.code is not Detail.OUTPUT_ERROR:
            return as_sentence(sentence(finding.message))
    if run.reason:
        return as_sentence(f"not judged: {sentence(run.reason)}")
    worst = max(found.outputs, key=lambda item: float(item.error))
    off = f"is off by {_share(worst.error)}{in_part(worst.part)}"
    if not run.findings:
        return f"No finding. The outputs are within {tolerance}: the worst {off}."
    if any(item.output == worst.output and item.kind is FindingKind.SHAPE for item in run.findings):
        how = "cannot be computed"
    elif float(worst.error) < math.inf:
        how = off
    else:
        how = "is lost"
    failing = counted(len(run.findings), "output")
    return f"{failing} of {len(found.outputs):,} over {tolerance}: {worst.output} {how}."


def notes(report: Report) -> list[str]:
    lines = []
    for note in report.runs[0].notes:
        warning = "Warning: " if note.code is Note.SEEDED_INPUTS else ""
        lines.append(as_sentence(warning + sentence(note)))
    return lines


def _row(name: str, *others: str, at_fault: bool) -> list[GridCell]:
    """A row whose first cell is marked if it is at fault."""
    return [(name, at_fault), *plain_cells(*others)]


def _grid(headers: list[str], rows: list[list[GridCell]], *, show_all: bool) -> Grid:
    if show_all or len(rows) <= _ROWS:
        return Grid(headers, rows, [])
    caption = f"{len(rows) - _ROWS:,} more are in the JSON report, and shown by --all."
    return Grid(headers, rows[:_ROWS], [caption])


def _how(item: NodeError) -> str:
    cause = item.cause.replace("-", " ")
    return f"{cause} in {clipped(item.source, _SOURCE_CHARACTERS)}" if item.source else cause


def _part_line(item: OutputError, part: OutputPart) -> str:
    text = f"{item.output} is nearer as a whole, but off by {_share(item.error)}{in_part(part)}"
    if part.others:
        text += f", and is over the tolerance in {counted(part.others, 'more such part')}"
    return f"{text}."


def _blamed_nodes(report: Report) -> set[str]:
    return {name for _, finding in report.findings() for name in finding.nodes}


def sections(report: Report, *, show_all: bool = False) -> Iterator[Section]:
    """The tables of a comparison, each only if it has rows."""
    found = _comparison(report)
    if found.outputs:
        failing = {finding.output for _, finding in report.findings()}
        yield _outputs_section(found, failing, show_all=show_all)
    if found.out_of_range:
        yield _out_of_range_section(found, show_all=show_all)
    if found.worst_nodes:
        yield _nodes_section(found, _blamed_nodes(report), show_all=show_all)


def _outputs_section(found: ModelComparison, failing: set[str], *, show_all: bool) -> Section:
    rows = []
    for item in sorted(found.outputs, key=lambda item: -float(item.error)):
        numbers = _share(item.error), show(item.cosine), show(item.largest)
        rows.append(_row(item.output, *numbers, at_fault=item.output in failing))
    grid = _grid(["output", "relative L2", "cosine", "largest difference"], rows, show_all=show_all)
    lines = [_part_line(item, item.part) for item in found.outputs if item.part]
    return Section("Outputs", grid, lines if show_all else lines[:_ROWS])


def _out_of_range_section(found: ModelComparison, *, show_all: bool) -> Section:
    rows = []
    for item in found.out_of_range:
        tensor = f"its weight {item.tensor}" if item.weight else item.tensor
        largest = f"{float(item.magnitude):,.6g}"
        overflows = item.cause == OVERFLOW and not item.weight
        rows.append(_row(item.node, item.op, tensor, item.cause, largest, at_fault=overflows))
    grid = _grid(["node", "operator", "tensor", "how", "largest"], rows, show_all=show_all)
    return Section(f"Outside the range of {found.other}", grid)


def _nodes_section(found: ModelComparison, blamed: set[str], *, show_all: bool) -> Section:
    rows = [
        _row(
            item.node,
            item.op,
            _how(item),
            _share(item.own),
            _share(item.effect),
            at_fault=item.node in blamed,
        )
        for item in found.worst_nodes
    ]
    grid = _grid(["node", "operator", "how", "own error", "effect"], rows, show_all=show_all)
    lines = [_LEGEND]
    for item in found.worst_nodes[: len(grid.rows)]:
        if item.node in blamed and item.other_nodes not in ([], [item.node]):
            lines.append(f"In {found.other}, {item.node} is {some_of(item.other_nodes, 3)}.")
    return Section("Nodes that add the most error", grid, lines)


def advice(report: Report) -> tuple[str, str]:
    """A sentence and a line of Python, or nothing if no node need be kept."""
    if not (kept := report.keep_float32):
        return "", ""
    found = _comparison(report)
    text = f"Keep {counted(len(kept), 'node')} in float32, and the worst output is off by "
    text += f"{_share(found.kept_error)}. Give this and keep_io_types=True to convert_float_to_float16, "
    text += f"and then {WITHOUT_ROUND_TRIPS}:"
    return text, f"node_block_list={json.dumps(kept)}"


def error_plot(report: Report) -> Plot | None:
    """Each tensor's own error as a bar, and its whole error as a line. None with fewer than two tensors."""
    found = _comparison(report)
    tensors = found.tensors
    if len(tensors) < 2:
        return None
    blamed = _blamed_nodes(report)

    def x(position: float) -> float:
        return plot_axes.slot_x(position, len(tensors))

    blamed_bars = []
    other_bars = []
    for at, item in enumerate(tensors):
        top = _error_y(item.own)
        if top >= BOTTOM:
            continue
        # However many tensors there are, a bar stays wide enough to see, and a blamed one wider.
        if item.node in blamed:
            blamed_bars.append(plot_axes.bar(x(at), max(x(at + 1), x(at) + 2), top))
        else:
            other_bars.append(plot_axes.bar(x(at), max(x(at + 1), x(at) + 1), top))
    line = "M" + "L".join(f"{x(at + 0.5):g} {_error_y(item.error)}" for at, item in enumerate(tensors))
    positions = plot_axes.whole_ticks(0, len(tensors))
    y_ticks = [(TOP, "≥1000%")]
    for power in range(_LOWEST_POWER + 1, _HIGHEST_POWER):
        y_ticks.append((_error_y(10.0**power), f"{Decimal(1).scaleb(power + 2):f}%"))
    return Plot(
        title="Error along the graph",
        x_title="matched tensors, in the graph's order",
        y_title="relative L2 error",
        x_ticks=plot_axes.apart((round(x(at)), plot_axes.brief(at)) for at in positions),
        y_ticks=y_ticks,
        series=[
            Series("pass", "".join(other_bars), "own error"),
            Series("fail", "".join(blamed_bars), "own error of a named node"),
            Series("line series1", line, "with all that is inherited"),
            Series("budget", f"M{LEFT} {_error_y(found.tolerance)}H{RIGHT}", "tolerance"),
        ],
    )


def _error_y(error: Number) -> int:
    power = min(math.log10(max(float(error), 10.0**_LOWEST_POWER)), _HIGHEST_POWER)
    return round(BOTTOM - (power - _LOWEST_POWER) / (_HIGHEST_POWER - _LOWEST_POWER) * (BOTTOM - TOP))
