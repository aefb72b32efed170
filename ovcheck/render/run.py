"""What every format says about runs, and about the report as a whole."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from ovcheck.ir import onnxruntime_schemas
from ovcheck.reference.signal import NEAR, WIDEST_ALLOWANCE
from ovcheck.render.remarks import sentence
from ovcheck.results.kinds import DEFAULT_ENV, SessionKind, Status
from ovcheck.results.parts import has_no_work, parts_of
from ovcheck.results.remarks import Note
from ovcheck.results.report import GRAPH, Fuzzing, Host, Report, Run, any_judged
from ovcheck.runtimes.precision import asked_precision
from ovcheck.runtimes.registry import runtime
from ovcheck.runtimes.session_options import spelled
from ovcheck.text import clipped, counted, grouped, listed, percent, some_of

_NODE_CHARACTERS = 200  # for the nodes that the CPU provider ran, which may be most of a model


def at_opsets(opsets: Sequence[int], most: int) -> str:
    """Such as " at opsets 12, 18", with no more than `most` of them named."""
    noun = "opsets" if len(opsets) > 1 else "opset"
    return f" at {noun} {some_of([str(opset) for opset in opsets], most)}"


def variants_text(runs: Sequence[Any]) -> str:
    """Such as 'float16, float32 at opsets 12, 18', for runs, tables or changes."""
    dtypes_by_opsets: dict[tuple[int, ...], list[str]] = {}
    for same in grouped(runs, lambda run: run.dtype):
        opsets = tuple(sorted({run.opset for run in same}))
        dtypes_by_opsets.setdefault(opsets, []).append(same[0].dtype)
    parts = []
    for opsets, dtypes in dtypes_by_opsets.items():
        at = at_opsets(opsets, len(opsets)) if any(opsets) else ""  # Python functions have no opset
        parts.append(listed(dtypes) + at)
    return "; ".join(parts)


def versions_text(versions: dict[str, str]) -> str:
    names = {"python": "Python", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
    python_last = sorted(versions, key=lambda name: name == "python")
    return ", ".join(f"{names.get(name, name)} {versions[name]}" for name in python_last)


def host_text(host: Host) -> str:
    return f"{host.cpu} ({host.isa}), {host.os}"


def options_text(report: Report) -> str:
    """The provider options, as the command line gives them."""
    parts = []
    for provider, options in report.provider_options.items():
        for key, value in options.items():
            parts.append(f"{provider}:{key}={value}")
            if runtime(provider).is_fallback:  # the CPU provider takes no options
                parts.append("(no effect)")
    return " ".join(parts)


def session_options_text(report: Report) -> str:
    """The command line's session options, and then those of each case."""
    parts = [" ".join(spelled(report.session_options))]
    for name, case in report.cases.items():
        if case.session_options:
            parts.append(f"{' '.join(spelled(case.session_options))} in {name}")
    return "; ".join(filter(None, parts))


def precision_text(report: Report) -> str:
    def part(target: str, measured: str) -> str:
        asked = asked_precision(report.provider_options.get(target.partition("@")[0], {}))
        text = f"{target} computes in {measured}"
        if asked and not measured.startswith(asked):
            text += f", so the {asked} that was asked for was not tested"
        return text

    return "; ".join(part(target, measured) for target, measured in report.precision.items())


def session_text(report: Report) -> str:
    session = report.default_session
    if session is None:
        return ""
    threads = counted(session.threads, "thread")
    if report.fuzzing and session.threads > 1:
        threads = f"1 thread, and {session.threads} to confirm a fault"
    return f"optimizer level {session.optimizer}, {threads}"


def header_lines(report: Report) -> list[str]:
    """The versions, settings and host, with which a report on a terminal opens."""
    versions = {label: versions_text(found) for label, found in report.environments.items() if found}
    if list(versions) == [DEFAULT_ENV]:
        lines = [f"ovcheck {report.ovcheck}, {versions[DEFAULT_ENV]}"]
    else:
        lines = [f"ovcheck {report.ovcheck}", *(f"{label}: {text}" for label, text in versions.items())]
    if report.provider_options:
        lines.append(f"Provider options: {options_text(report)}")
    if options := session_options_text(report):
        lines.append(f"Session options: {options}")
    if report.custom_ops:
        lines.append(f"Custom operators: {listed(report.custom_ops)}")
    if report.precision:
        lines.append(f"Measured precision: {precision_text(report)}")
    if report.default_session:
        lines.append(f"Default session: {session_text(report)}")
    lines += [f"{label}: {text}" for label, text in _scope_facts(report)]
    return [*lines, *(_hosts_texts(report) or [host_text(report.host)])]


def _scope_facts(report: Report) -> list[tuple[str, str]]:
    """What the report leaves out on purpose, as labels and texts."""
    facts = []
    if report.shard:
        facts.append(("Shard", f"{report.shard.number}/{report.shard.count}"))
    for part in report.parts:
        if part.excluded:
            facts.append((f"Excluded from {part.command}", listed(part.excluded)))
    if report.excluded:
        facts.append(("Excluded", listed(report.excluded)))
    return facts


def _hosts_texts(report: Report) -> list[str]:
    """Each host of a report that was merged from several, with its share of the runs."""
    return [f"{host_text(item.host)}, for {counted(len(item.runs), 'run')}" for item in report.hosts]


def run_notes(run: Run) -> list[str]:
    """The run's notes in words, and those that follow from how it ran."""
    notes = [sentence(note) for note in run.notes]
    if run.allowance and run.judged:
        notes.append(_allowance_note(run))
    if run.identities:
        padding = counted(run.identities, "Identity node")
        notes.append(f"it declined the bare model, and ran it behind {padding}")
    if run.nodes_on_cpu:
        notes.append(
            f"it ran {some_of(run.nodes_on_provider)}; the CPU provider ran {some_of(run.nodes_on_cpu)}"
        )
    if run.batched:
        points = counted(run.points, "point") if run.swept else "points"
        notes.append(f"{points} ran in batches, and a sample also in the declared shape")
    return notes


def _allowance_note(run: Run) -> str:
    note = f"the allowance for rounding inside the graph is {percent(run.allowance)} of its output"
    step_by_step = any(remark.code is Note.STEP_BY_STEP for remark in run.notes)
    if run.allowance > WIDEST_ALLOWANCE and not step_by_step:
        note += f"; above {WIDEST_ALLOWANCE:.0%}, a result passes only within {NEAR:.0%} of the reference"
    return note


def _in_variants(runs: Sequence[Run]) -> str:
    """Such as " in float32 at opset 18", or "" for a fuzz run's passing graphs, which share no variant."""
    return f" in {variants}" if (variants := variants_text(runs)) else ""


def statuses(runs: Sequence[Run]) -> Iterator[tuple[Status | None, str]]:
    """What is ok, what was not checked and why, and each note, which has no status."""
    passing = [run for run in runs if run.status is Status.OK]
    for alike in grouped(passing, lambda run: run.label):
        yield Status.OK, f"{alike[0].label} is ok{_in_variants(alike)}."
    unchecked = [run for run in runs if not run.judged]
    for alike in grouped(unchecked, lambda run: (run.label, run.status, sentence(run.reason))):
        run = alike[0]
        why = sentence(run.reason)
        yield run.status, f"{run.label} was not checked{_in_variants(alike)} ({run.status}): {why}."
    runs_by_note: dict[str, list[Run]] = {}
    for run in runs:
        for note in run_notes(run):
            runs_by_note.setdefault(note, []).append(run)
    for note, having in runs_by_note.items():
        yield None, f"Note on {listed(run.label for run in having)} in {variants_text(having)}: {note}."


def verdict(report: Report) -> str:
    if has_no_work(report):
        return "The other shards have all the work"
    if not any_judged(report.runs):
        return "Nothing was judged"
    return counted(len(findings), "finding") if (findings := report.findings()) else "No finding"


def summary_lines(report: Report, counting: str = "Points") -> list[str]:
    """The lines that sum a report up, the verdict first. `counting` is the word for the runs' points."""
    if has_no_work(report):
        lines = [f"{verdict(report)}."]
    elif report.parts:
        lines = [f"{verdict(report)} in {counted(len(report.parts), 'merged report')}."]
        for part in parts_of(report):
            first, *others = _command_summary(part, counting)
            lines += [f"{' '.join([part.command, *part.arguments])}: {first}", *others]
    else:
        lines = _command_summary(report, counting)
    return lines if report.complete else [*lines, "This report is incomplete."]


def _command_summary(report: Report, counting: str) -> list[str]:
    return _fuzz_summary(report, report.fuzzing) if report.fuzzing else _run_summary(report, counting)


def _fuzz_summary(report: Report, fuzzing: Fuzzing) -> list[str]:
    from ovcheck.render.fuzzing import coverage_lines  # late, as only `ovcheck fuzz` needs it

    first, *others = coverage_lines(fuzzing)
    skipped = (run for run in report.runs if run.status is Status.SKIPPED)
    absent = [f"{run.target} was not checked: {sentence(run.reason)}." for run in skipped]
    return [f"{verdict(report)}. {first}", *others, *absent]


def _run_summary(report: Report, counting: str) -> list[str]:
    targets = grouped(report.runs, lambda run: run.target)
    by_target = "; ".join(f"{runs[0].target}: {_status_counts(runs)}" for runs in targets)
    if by_target:
        by_target += "."
    lines = [f"{verdict(report)} in {counted(len(report.runs), 'run')}. {by_target}"]
    if tolerated := _tolerated_counts(report.runs):
        lines.append(f"{counting} that are no finding: {tolerated}.")
    return lines


def _status_counts(runs: Sequence[Run]) -> str:
    """Such as "3 ok, 2 not checked (2 declined)"."""
    count = Counter(run.status for run in runs)

    def counts_of(*wanted: Status) -> list[str]:
        return [f"{count[status]:,} {status}" for status in wanted if count[status]]

    parts = counts_of(Status.OK, Status.DIVERGED)
    if unchecked := counts_of(Status.DECLINED, Status.UNJUDGED, Status.SKIPPED):
        parts.append(f"{sum(not run.judged for run in runs):,} not checked ({', '.join(unchecked)})")
    return ", ".join(parts)


def _tolerated_counts(runs: Sequence[Run]) -> str:
    """How many points are neither right nor a finding, for each reason."""
    undefined = sum(run.undefined for run in runs)
    in_graphs = sum(run.undefined for run in runs if run.op == GRAPH)
    in_ort_operators = sum(run.undefined for run in runs if run.op in onnxruntime_schemas.OPERATORS)
    tolerated = {
        "imprecise (findings under --strict)": sum(run.imprecise for run in runs),
        "with a subnormal flushed to zero": sum(run.flushed for run in runs),
        "undefined by the spec": undefined - in_graphs - in_ort_operators,
        "undefined by ONNX Runtime's documentation": in_ort_operators,
        "undefined, or too sensitive to rounding to judge": in_graphs,
    }
    return ", ".join(f"{number:,} {text}" for text, number in tolerated.items() if number)


def environment_facts(report: Report) -> list[tuple[str, str]]:
    """The versions, settings and host, as labels and texts."""
    several = list(report.environments) != [DEFAULT_ENV]
    strict = " with --strict" if report.strict else ""
    facts = [
        (f"Versions ({label})" if several else "Versions", versions_text(versions))
        for label, versions in report.environments.items()
    ]
    facts += [
        ("Provider options", options_text(report)),
        ("Session options", session_options_text(report)),
        ("Custom operators", listed(report.custom_ops)),
        ("Measured precision", precision_text(report)),
        ("Default session", session_text(report)),
        *_scope_facts(report),
        ("Hosts", "; ".join(_hosts_texts(report))),
        ("OS", report.host.os),
        ("CPU", report.host.cpu),
        ("Instruction sets", report.host.isa),
        ("Checked by", f"ovcheck {report.ovcheck}{strict}"),
    ]
    return [(label, text) for label, text in facts if text]


def ran_on(run: Run, session: SessionKind, padding: str) -> str:
    """Who ran a finding's nodes, in what kind of session, and with which Identity nodes."""
    record = runtime(run.provider)
    if session is SessionKind.DEFAULT:
        return f"{record.title}, in a default session"
    if run.nodes_on_cpu:
        nodes = clipped(listed(run.nodes_on_cpu), _NODE_CHARACTERS)
        return f"{record.title}, except that the CPU provider ran {nodes}"
    text = record.title
    if record.falls_back:
        text += ", with fallback to the CPU provider disabled"
    return f"{text}, {padding}" if padding else text
