"""What every format says about runs, and about the report as a whole."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from ovcheck.ir import onnxruntime_schemas
from ovcheck.reference.signal import NEAR, WIDEST_ALLOWANCE
from ovcheck.render.fuzzing import coverage_lines
from ovcheck.render.remarks import sentence
from ovcheck.results.kinds import DEFAULT_ENV, SessionKind, Status
from ovcheck.results.remarks import Note, Remark
from ovcheck.results.report import GRAPH, Fuzzing, Host, Report, Run
from ovcheck.runtimes.precision import asked_precision
from ovcheck.runtimes.registry import runtime
from ovcheck.text import clipped, counted, grouped, listed, percent, some_of


def variants_text(runs: Sequence[Any]) -> str:
    """Such as 'float16, float32 at opsets 12, 18', for runs or tables."""
    groups = grouped(runs, lambda run: run.dtype)
    by_dtype = {group[0].dtype: tuple(sorted({run.opset for run in group})) for group in groups}
    parts = []
    for names in grouped(by_dtype, by_dtype.__getitem__):
        opsets = by_dtype[names[0]]
        # Python functions have no opset.
        at = f" at opset{'s' * (len(opsets) > 1)} {listed(opsets)}" if any(opsets) else ""
        parts.append(listed(names) + at)
    return "; ".join(parts)


def versions_text(versions: dict[str, str]) -> str:
    names = {"python": "Python", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
    ordered = sorted(versions.items(), key=lambda item: item[0] == "python")
    return ", ".join(f"{names.get(name, name)} {version}" for name, version in ordered)


def host_text(host: Host) -> str:
    return f"{host.cpu} ({host.isa}), {host.os}"


def options_text(report: Report) -> str:
    return " ".join(
        f"{name}:{key}={value}" + " (no effect)" * runtime(name).is_fallback
        for name, items in report.provider_options.items()
        for key, value in items.items()
    )


def precision_text(report: Report) -> str:
    def part(target: str, measured: str) -> str:
        asked = asked_precision(report.provider_options.get(target.partition("@")[0], {}))
        text = f"{target} computes in {measured}"
        if asked and not measured.startswith(asked):
            text += f", so the {asked} that was asked for was not tested"
        return text

    return "; ".join(part(*item) for item in report.precision.items())


def session_text(report: Report) -> str:
    session = report.default_session
    if session is None:
        return ""
    threads = counted(session.threads, "thread")
    if report.fuzzing and session.threads > 1:
        threads = f"1 thread, and {session.threads} to confirm a fault"
    return f"optimizer level {session.optimizer}, {threads}"


def header_lines(report: Report) -> list[str]:
    environments = [(label, versions_text(found)) for label, found in report.environments.items() if found]
    lines = [f"ovcheck {report.ovcheck}", *(f"{label}: {text}" for label, text in environments)]
    if [label for label, _ in environments] == [DEFAULT_ENV]:
        lines = [f"ovcheck {report.ovcheck}, {environments[0][1]}"]
    lines += [f"Provider options: {options_text(report)}"] if report.provider_options else []
    lines += [f"Measured precision: {precision_text(report)}"] if report.precision else []
    lines += [f"Default session: {session_text(report)}"] if report.default_session else []
    return [*lines, host_text(report.host)]


def run_notes(run: Run) -> list[str]:
    notes = list(map(sentence, run.notes))
    if run.allowance and run.judged:
        wide = f"; above {WIDEST_ALLOWANCE:.0%}, a result passes only within {NEAR:.0%} of the reference"
        stepped = any(isinstance(note, Remark) and note.code is Note.STEP_BY_STEP for note in run.notes)
        wide *= run.allowance > WIDEST_ALLOWANCE and not stepped
        share = f"{percent(run.allowance)} of its output{wide}"
        notes.append(f"the allowance for rounding inside the graph is {share}")
    if run.identities:
        padding = counted(run.identities, "Identity node")
        notes.append(f"it declined the bare model, and ran it behind {padding}")
    if run.nodes_on_cpu:
        own, others = some_of(run.nodes_on_provider), some_of(run.nodes_on_cpu)
        notes.append(f"it ran {own}; the CPU provider ran {others}")
    if run.batched and run.swept:
        notes.append(
            f"{counted(run.points, 'point')} ran in batches, and a sample also in the declared shape"
        )
    elif run.batched:
        notes.append("points ran in batches, and a sample also in the declared shape")
    return notes


def _in_variants(runs: Sequence[Run]) -> str:
    """The graphs that pass in a fuzz run have none in common."""
    return f" in {variants}" if (variants := variants_text(runs)) else ""


def statuses(runs: Sequence[Run]) -> Iterator[tuple[Status | None, str]]:
    """What is ok, what was not checked and why, and each note, which has no status."""
    for group in grouped((run for run in runs if run.status is Status.OK), lambda run: run.label):
        yield Status.OK, f"{group[0].label} is ok{_in_variants(group)}."
    unchecked = (run for run in runs if not run.judged)
    for group in grouped(unchecked, lambda run: (run.label, run.status, sentence(run.reason))):
        run, variants = group[0], _in_variants(group)
        yield run.status, f"{run.label} was not checked{variants} ({run.status}): {sentence(run.reason)}."
    for pairs in grouped(((run, note) for run in runs for note in run_notes(run)), lambda pair: pair[1]):
        having = [run for run, _ in pairs]
        who = listed(run.label for run in having)
        yield None, f"Note on {who} in {variants_text(having)}: {pairs[0][1]}."


def verdict(report: Report) -> str:
    if not any(run.judged for run in report.runs):
        return "Nothing was judged"
    return counted(len(findings), "finding") if (findings := report.findings()) else "No finding"


def summary_lines(report: Report, counting: str = "Points") -> list[str]:
    lines = _fuzz_summary(report, report.fuzzing) if report.fuzzing else _run_summary(report, counting)
    return lines if report.complete else [*lines, "This report is incomplete."]


def _fuzz_summary(report: Report, fuzzing: Fuzzing) -> list[str]:
    first, *others = coverage_lines(fuzzing)
    skipped = (run for run in report.runs if run.status is Status.SKIPPED)
    absent = [f"{run.target} was not checked: {sentence(run.reason)}." for run in skipped]
    return [f"{verdict(report)}. {first}", *others, *absent]


def _run_summary(report: Report, counting: str) -> list[str]:
    lines = []
    for runs in grouped(report.runs, lambda run: run.target):
        count = Counter(run.status for run in runs)
        parts = [f"{count[status]:,} {status}" for status in (Status.OK, Status.DIVERGED) if count[status]]
        open_ = (Status.DECLINED, Status.UNJUDGED, Status.SKIPPED)
        unchecked = [f"{count[status]:,} {status}" for status in open_ if count[status]]
        if unchecked:
            parts.append(f"{sum(not run.judged for run in runs):,} not checked ({', '.join(unchecked)})")
        lines.append(f"{runs[0].target}: {', '.join(parts)}")
    by_target = "; ".join(lines) + "." * bool(lines)
    lines = [f"{verdict(report)} in {counted(len(report.runs), 'run')}. {by_target}"]
    in_graphs = sum(run.undefined for run in report.runs if run.op == GRAPH)
    documented = sum(run.undefined for run in report.runs if run.op in onnxruntime_schemas.OPERATORS)
    tolerated = {
        "imprecise (findings under --strict)": sum(run.imprecise for run in report.runs),
        "with a subnormal flushed to zero": sum(run.flushed for run in report.runs),
        "undefined by the spec": sum(run.undefined for run in report.runs if run.op != GRAPH) - documented,
        "undefined by ONNX Runtime's documentation": documented,
        "undefined, or too sensitive to rounding to judge": in_graphs,
    }
    if counts := [f"{number:,} {text}" for text, number in tolerated.items() if number]:
        lines.append(f"{counting} that are no finding: {', '.join(counts)}.")
    return lines


def environment_facts(report: Report) -> list[tuple[str, str]]:
    several = list(report.environments) != [DEFAULT_ENV]
    facts = [
        (f"Versions ({label})" if several else "Versions", versions_text(versions))
        for label, versions in report.environments.items()
    ]
    facts += [
        ("Provider options", options_text(report)),
        ("Measured precision", precision_text(report)),
        ("Default session", session_text(report)),
        ("OS", report.host.os),
        ("CPU", report.host.cpu),
        ("Instruction sets", report.host.isa),
        ("Checked by", f"ovcheck {report.ovcheck}{' with --strict' * report.strict}"),
    ]
    return [(label, text) for label, text in facts if text]


def ran_on(run: Run, session: SessionKind) -> str:
    record = runtime(run.provider)
    if session is SessionKind.DEFAULT:
        return f"{record.title}, in a default session"
    if run.nodes_on_cpu:
        return f"{record.title}, except that the CPU provider ran {clipped(listed(run.nodes_on_cpu), 200)}"
    padding = f", behind {counted(run.identities, 'Identity node')}" if run.identities else ""
    return record.title + ", with fallback to the CPU provider disabled" * record.falls_back + padding
