"""What every format says of a comparison."""

import json
import math
from collections.abc import Iterator, Sequence
from decimal import Decimal

from ovcheck.render import plot_axes
from ovcheck.render.plot_axes import BOTTOM, LEFT, RIGHT, TOP
from ovcheck.render.remarks import WITHOUT_ROUND_TRIPS, in_part, sentence
from ovcheck.render.svg_plots import Plot, Series
from ovcheck.render.tables import Grid, Section
from ovcheck.results.comparison import OVERFLOW, ModelComparison, NodeError, OutputError, OutputPart
from ovcheck.results.kinds import FindingKind
from ovcheck.results.record import Number
from ovcheck.results.remarks import Detail, Note
from ovcheck.results.report import Report
from ovcheck.text import clipped, counted, percent, relative, show, some_of

TEXT_COLUMNS = ("output", "node", "operator", "tensor", "how")
_ROWS = 10
_LOWEST, _HIGHEST = -6, 1  # powers of ten on the plot
_TICKS = 6
_LEGEND = (
    "A node has its own error even on the original's values. "
    "Its effect is what that error alone does to the outputs."
)


def _share(value: Number | None) -> str:
    return "" if value is None else relative(float(value))


def _of(report: Report) -> ModelComparison:
    assert report.comparison is not None
    return report.comparison


def title(report: Report) -> str:
    found = _of(report)
    simulated = found.other == report.runs[0].dtype
    subject = f"{found.original} as {found.other}" if simulated else f"{found.other} against {found.original}"
    return f"{subject}: {counted(found.nodes, 'node')}, on {counted(found.input_sets, 'set')} of inputs"


def verdict(report: Report) -> str:
    found, (run,) = _of(report), report.runs
    tolerance = f"the tolerance of {percent(found.tolerance)}"
    for finding in run.findings:
        if finding.message and finding.message.code is not Detail.OUTPUT_ERROR:
            return _as_sentence(sentence(finding.message))
    if run.reason:
        return _as_sentence(f"not judged: {sentence(run.reason)}")
    worst = max(found.outputs, key=lambda item: float(item.error))
    off = f"is off by {_share(worst.error)}{in_part(worst.part)}"
    if not run.findings:
        return f"No finding. The outputs are within {tolerance}: the worst {off}."
    how = off if float(worst.error) < math.inf else "is lost"
    if any(item.output == worst.output and item.kind is FindingKind.SHAPE for item in run.findings):
        how = "cannot be computed"
    failing = counted(len(run.findings), "output")
    return f"{failing} of {len(found.outputs):,} over {tolerance}: {worst.output} {how}."


def _as_sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def notes(report: Report) -> list[str]:
    texts = (
        ("Warning: " * (note.code is Note.SEEDED_INPUTS)) + sentence(note) for note in report.runs[0].notes
    )
    return list(map(_as_sentence, texts))


def _grid(headers: list[str], rows: Sequence[tuple[list[str], bool]], show_all: bool) -> Grid:
    shown = rows if show_all else rows[:_ROWS]
    cut = [f"{len(rows) - len(shown):,} more are in the JSON report, and shown by --all."] * (
        len(shown) < len(rows)
    )
    return Grid(
        headers, [[(cell, bad and not at) for at, cell in enumerate(cells)] for cells, bad in shown], cut
    )


def _how(item: NodeError) -> str:
    return item.cause.replace("-", " ") + f" in {clipped(item.source, 60)}" * bool(item.source)


def _hidden(item: OutputError, part: OutputPart) -> str:
    text = f"{item.output} is nearer as a whole, but off by {_share(item.error)}{in_part(part)}"
    if part.others:
        text += f", and is over the tolerance in {counted(part.others, 'more such part')}"
    return f"{text}."


def sections(report: Report, *, show_all: bool = False) -> Iterator[Section]:
    found = _of(report)
    failing = {finding.output for _, finding in report.findings()}
    blamed = {name for _, finding in report.findings() for name in finding.nodes}
    outputs = [
        ([item.output, _share(item.error), show(item.cosine), show(item.largest)], item.output in failing)
        for item in sorted(found.outputs, key=lambda item: -float(item.error))
    ]
    parts = [_hidden(item, item.part) for item in found.outputs if item.part]
    if outputs:
        grid = _grid(["output", "relative L2", "cosine", "largest difference"], outputs, show_all)
        yield Section("Outputs", grid, parts if show_all else parts[:_ROWS])
    if found.out_of_range:
        rows = [
            (
                [
                    item.node,
                    item.op,
                    f"its weight {item.tensor}" if item.weight else item.tensor,
                    item.cause,
                    f"{float(item.magnitude):,.6g}",
                ],
                item.cause == OVERFLOW and not item.weight,
            )
            for item in found.out_of_range
        ]
        yield Section(
            f"Outside the range of {found.other}",
            _grid(["node", "operator", "tensor", "how", "largest"], rows, show_all),
        )
    if found.worst_nodes:
        rows = [
            ([item.node, item.op, _how(item), _share(item.own), _share(item.effect)], item.node in blamed)
            for item in found.worst_nodes
        ]
        shown = found.worst_nodes if show_all else found.worst_nodes[:_ROWS]
        others = [
            f"In {found.other}, {item.node} is {some_of(item.other_nodes, 3)}."
            for item in shown
            if item.other_nodes not in ([], [item.node]) and item.node in blamed
        ]
        yield Section(
            "Nodes that add the most error",
            _grid(["node", "operator", "how", "own error", "effect"], rows, show_all),
            [_LEGEND, *others],
        )


def advice(report: Report) -> tuple[str, str]:
    """A sentence and a line of Python, or nothing if no node need be kept."""
    if not (kept := report.keep_float32):
        return "", ""
    found = _of(report)
    text = f"Keep {counted(len(kept), 'node')} in float32, and the worst output is off by "
    text += f"{_share(found.kept_error)}. Give this and keep_io_types=True to convert_float_to_float16, "
    text += f"and then {WITHOUT_ROUND_TRIPS}:"
    return text, f"node_block_list={json.dumps(kept)}"


def error_plot(report: Report) -> Plot | None:
    found = _of(report)
    if len(tensors := found.tensors) < 2:
        return None

    def x(position: float) -> float:
        return round(LEFT + position * (RIGHT - LEFT) / len(tensors), 1)

    def y(error: Number) -> int:
        power = min(math.log10(max(float(error), 10.0**_LOWEST)), _HIGHEST)
        return round(BOTTOM - (power - _LOWEST) / (_HIGHEST - _LOWEST) * (BOTTOM - TOP))

    def bars(blamed: bool) -> str:
        own = (
            (at, item)
            for at, item in enumerate(tensors)
            if (item.node in names) == blamed and y(item.own) < BOTTOM
        )
        return "".join(
            f"M{x(at):g} {BOTTOM}V{y(item.own)}H{max(x(at + 1), x(at) + 1 + blamed):g}V{BOTTOM}"
            for at, item in own
        )

    names = {name for _, finding in report.findings() for name in finding.nodes}
    line = "M" + "L".join(f"{x(at + 0.5):g} {y(item.error)}" for at, item in enumerate(tensors))
    count = Decimal(len(tensors))
    ticks = plot_axes.multiples(max(plot_axes.round_step(count, _TICKS), Decimal(1)), Decimal(0), count)
    labels = {power: f"{Decimal(1).scaleb(power + 2):f}%" for power in range(_LOWEST + 1, _HIGHEST)}
    return Plot(
        "Error along the graph",
        "matched tensors, in the graph's order",
        "relative L2 error",
        plot_axes.apart((round(x(float(tick))), plot_axes.brief(tick)) for tick in ticks),
        [(TOP, "≥1000%"), *((y(10.0**power), label) for power, label in labels.items())],
        [
            Series("pass", bars(False), "own error"),
            Series("fail", bars(True), "own error of a named node"),
            Series("line series1", line, "with all that is inherited"),
            Series("budget", f"M{LEFT} {y(found.tolerance)}H{RIGHT}", "tolerance"),
        ],
    )
