"""One fault as an issue for the project that can fix it, in the fields of that project's template."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from msgspec import structs

from ovcheck.errors import InputError
from ovcheck.ir.graph import Graph, all_nodes
from ovcheck.ir.node import Node
from ovcheck.render import markdown_escape as md
from ovcheck.render.backtrace import backtrace_lines
from ovcheck.render.case import extra_sections, web_link
from ovcheck.render.fault import MEANINGS, with_faults
from ovcheck.render.finding import FindingText
from ovcheck.render.latest import in_latest, newest
from ovcheck.render.reproduce import steps
from ovcheck.render.run import options_text, variants_text, versions_text
from ovcheck.repro.plainest import runtime_of
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.kinds import (
    DEFAULT_ENV,
    INVALID_BODY,
    LATEST_ENV,
    FindingKind,
    Presence,
    Severity,
    target_label,
)
from ovcheck.results.parts import host_of, part_of
from ovcheck.results.remarks import Detail
from ovcheck.results.report import GRAPH, CaseInfo, Fault, Finding, Report, Run
from ovcheck.runtimes.registry import ONNXRUNTIME, OPENVINO, Vendor, runtime
from ovcheck.runtimes.session_options import spelled
from ovcheck.text import clipped, listed, some_of
from ovcheck.triage.links import vendor_of

_SCRIPT_ROOM = 40_000  # of GitHub's 65,536 characters
# These keep the rest of the issue short, so that the script is not far down.
_MOST_LINKS = 6
_MOST_OPERATORS = 70  # named as affected, which about fills the longest text that Markdown gets
_MOST_FRAMES = 20  # of a backtrace
_LOG_CHARACTERS = 3000  # of the runtime's error
# The facts of a finding that a vendor needs, in their order here.
_FACTS = (
    "Input",
    "Attributes",
    "Other provider",
    "Expected",
    "Seen",
    "Onset",
    "Workaround",
    "Session",
    "Note",
)
_PLATFORMS = {"Linux": "Linux", "Windows": "Windows", "Darwin": "Mac"}
_ARCHITECTURES = {"x86_64": "X64", "amd64": "X64", "aarch64": "ARM64", "arm64": "ARM64"}
_OTHER = "Other / Unknown"
_WITH_NO_TOOL = "run the model on that runtime, or else only its nodes that read nothing but constants"
_NEW_ONNX_ISSUE = "https://github.com/onnx/onnx/issues/new/choose"


def find_fault(report: Report, wanted: str) -> tuple[Fault, str]:
    """The one fault whose id starts with `wanted`, or else one of its other ids or its findings' ids.

    Also gives the id of the finding to show.
    """
    faults = with_faults(report).faults or []
    if not faults:
        raise InputError(
            f"--fault {wanted}: this run has no fault. Run the command that showed it. "
            "Beside another --env, that takes --env default."
        )
    start = wanted.strip().lower()
    found = [(fault, fault.findings[0]) for fault in faults if fault.id.startswith(start)]
    if not found:
        found = [(fault, fault.findings[0]) for fault in faults if _has_other_id(fault, start)]
    if not found:
        found = [(fault, id_) for fault in faults for id_ in fault.findings if id_.startswith(start)]
    fitting = list({fault.id: fault for fault, _ in found}.values())
    if len(fitting) == 1:
        return found[0]
    problem = "fits several faults. Give more of the id" if fitting else "is not in this run. Its faults are"
    lines = (f"  {item.id}  {item.target}: {' '.join(item.title.split())}" for item in fitting or faults)
    raise InputError("\n".join([f"--fault {wanted} {problem}:", *lines]))


def _has_other_id(fault: Fault, start: str) -> bool:
    return any(id_.startswith(start) for id_ in fault.other_ids)


def render_bug_report(report: Report, counterexamples: Mapping[str, Counterexample], wanted: str) -> str:
    """The issue for the fault whose id starts with `wanted`, in Markdown."""
    fault, shown_id = find_fault(report, wanted)
    run, finding = report.members(fault)[fault.findings.index(shown_id)]
    report = structs.replace(report, host=host_of(report, run), command=part_of(report, run).command)
    bug = _Bug(report, fault, run, finding, counterexamples)
    fields_of = _TEMPLATES.get(bug.vendor, _plain_fields)
    title, *blocks = fields_of(bug)
    standing, advice = in_latest(report, fault)
    if standing:
        title += f" ({md.text(standing)})"
    if bug.vendor:
        title += f"\n<!-- {_what_to_do(bug, bug.vendor)} -->"
    if advice:
        title += f" <!-- {advice} -->"
    lines = []
    for block in filter(None, [title, *blocks]):
        is_field_heading = block.startswith("###")  # its text follows with no blank line
        lines.append(block if is_field_heading else block + "\n")
    return "\n".join(lines)


def _what_to_do(bug: "_Bug", vendor: Vendor) -> str:
    """Where to file the report, or why there is no need to."""
    if bug.call and bug.call.convention_code == INVALID_BODY:
        return f"The runtime only runs ONNX's function body. File this at {_NEW_ONNX_ISSUE}"
    found = newest(bug.report, bug.fault)
    if found is None or found.presence is not Presence.PASSES:
        return f"File this at {vendor.new_issue}"
    if target_label(bug.fault.provider, LATEST_ENV) in bug.report.requirements:
        return "The newest release does not have this fault, so there is nothing to file. Upgrade."
    return (
        "The newest release was run without ONNX Runtime, and does not have this fault. So it is fixed, "
        "unless it lies in ONNX Runtime's bridge. To tell which, run your own version without ONNX Runtime."
    )


@dataclass(frozen=True)
class _Bug:
    """The parts of a bug report, which each vendor's template arranges in its own way."""

    report: Report
    fault: Fault
    run: Run
    finding: Finding  # the one that is shown
    calls: Mapping[str, Counterexample]

    @property
    def vendor(self) -> Vendor | None:
        return vendor_of(self.run, self.finding)

    @property
    def call(self) -> Counterexample | None:
        return self.calls.get(self.finding.id)

    @property
    def versions(self) -> dict[str, str]:
        return self.report.environments.get(self.run.env or DEFAULT_ENV, {})

    @property
    def system(self) -> str:
        host = self.report.host
        return listed(filter(None, [host.distribution, host.os]))

    @property
    def processor(self) -> str:
        return f"{self.report.host.cpu} ({self.report.host.isa})"

    @property
    def subject(self) -> str:
        """What is at fault. A graph goes by its operators, as the name of its case tells a vendor nothing."""
        if self.run.op != GRAPH or self.finding.ops or not self.nodes:
            return FindingText(self.finding).subject(self.run)
        return f"A graph of {some_of(list(dict.fromkeys(node.op for node in self.nodes)))}"

    @property
    def title(self) -> str:
        """The fault's title, if that is about the finding and the subject that are shown."""
        text = FindingText(self.finding)
        fits = self.finding.id == self.fault.findings[0] and self.subject == text.subject(self.run)
        title = self.fault.title if fits else f"{self.subject} {text.what}"
        return md.text(clipped(title, md.TITLE_CHARACTERS))

    @cached_property
    def nodes(self) -> list[Node]:
        if (call := self.calls.get(self.finding.id)) is None:
            return []
        if isinstance(subject := call.rewritten or call.subject, Graph):
            return [Node(proto, subject.opsets) for proto in all_nodes(subject.model.graph)]
        return [subject]

    def description(self) -> list[str]:
        """The blocks that say what is wrong: a sentence, facts and links, and any times or frames."""
        # The outputs of the user's whole model are not in the report, so they tell a vendor nothing.
        message = self.finding.message and self.finding.message.without(Detail.AFFECTS)
        text = FindingText(structs.replace(self.finding, message=message))
        facts = dict(text.facts([self.run]))
        if self.finding.rewriter:
            facts["Ran on"] = runtime(self.run.provider).title
        if self.call and self.call.on_cpu:
            facts["Ran on"] = f"{runtime_of(self.run, self.call).title}, and likewise on {self.run.target}"
        opening = (
            f"{self.subject} {text.what}{text.swept_range}, in {variants_text([self.run])}, "
            f"on {facts.get('Ran on', self.run.target)}. {self._standing()}"
        )
        labelled = [(label, facts[label]) for label in _FACTS if label in facts]
        if self.finding.rewriter and self.finding.blamed:
            labelled += [("Cause", text.blame), ("To see it with no tool", _WITH_NO_TOOL)]
        elif self.finding.cause:
            labelled.append(("Cause", text.cause))
        if len(self.fault.findings) > 1:
            labelled.append(("Affected", self._affected()))
        if options := options_text(self.report):
            labelled.append(("Provider options", options))
        if (call := self.calls.get(self.finding.id)) and call.session_options:
            labelled.append(("Session options", " ".join(spelled(dict(call.session_options)))))
        blocks = [md.text(opening), "\n".join(filter(None, [md.labelled(labelled), *self._links()]))]
        if text.is_timing:
            blocks += [md.table(section.grid) for section in extra_sections([self.run]) if section.grid]
        if frames := backtrace_lines(self.report, self.fault)[:_MOST_FRAMES]:
            blocks += ["The native backtrace, from gdb:", md.fenced("\n".join(frames), "text")]
        return blocks

    def _standing(self) -> str:
        """Why the expected value is right, or that it may not be."""
        finding = self.finding
        if finding.severity is Severity.CONVENTION:
            why = finding.convention or MEANINGS[Severity.CONVENTION]
            return f"This is a question of convention, and another answer can be defended: {why}."
        if finding.severity is Severity.UNSUPPORTED:
            return "The provider says that it does not support this, so this is a request for support."
        if (call := self.calls.get(finding.id)) is None or finding.kind is FindingKind.DISAGREE:
            return ""
        if finding.output not in call.got:
            return "The model is valid, so a result is expected."
        if call.stated:
            return "The expected result is the one that the test case states."
        opening = "The expected result follows the definition linked below"
        if finding.kind is FindingKind.VALUE and finding.budget:
            return f"{opening}, and the error allowed is {FindingText(finding).budget}."
        return f"{opening}."

    def _affected(self) -> str:
        runs = [run for run, _ in self.report.members(self.fault)]
        if len(self.fault.ops) > 1:
            return f"{some_of(self.fault.ops, _MOST_OPERATORS)}, in {listed(run.dtype for run in runs)}"
        return variants_text(runs)

    def _links(self) -> Iterator[str]:
        """A bullet each for the operators' definitions, earlier reports, and a timing case's own link."""
        pages = [_definition(node) for node in self.nodes]
        pages = list(dict.fromkeys(page for page in pages if page))
        if pages:
            yield f"- **Definition:** {', '.join(pages[:_MOST_LINKS])}"
        if (vendor := self.vendor) is None:
            return
        if reported := self._upstream_links(vendor):
            yield f"- **Already reported:** {', '.join(reported)}"
        case_link = web_link(self.report.cases.get(self.run.case, CaseInfo()).link)
        if FindingText(self.finding).is_timing and vendor.owns(case_link):
            yield f"- **The test case links to:** <{case_link}>"

    def _upstream_links(self, vendor: Vendor) -> list[str]:
        """The vendor's issues about this fault. Where it has several operators, each says for which."""
        subjects: dict[str, str] = {}  # by link
        for run, finding in self.report.members(self.fault):
            if vendor.owns(web_link(finding.link)):
                subjects.setdefault(finding.link, FindingText(finding).subject(run))
        if len(self.fault.ops) > 1:
            return [f"<{link}> (for {md.text(subject)})" for link, subject in subjects.items()]
        return [f"<{link}>" for link in subjects]

    def reproduction(self) -> list[str]:
        if call := self.calls.get(self.finding.id):
            return steps(self.report, self.run, self.finding, call, _SCRIPT_ROOM).blocks
        if self.finding.message and self.finding.message.has(Detail.ONLY_IN_FILES):
            return [
                "It takes the model's own files, which this report does not hold. Load the model by its "
                "path, with its external data beside it, in a default session on "
                f"{md.text(runtime(self.run.provider).title)}."
            ]
        if self.finding.message and self.finding.message.has(Detail.NEEDS_REAL_DATA):
            return ["It takes the model's own weights or inputs, which this report does not hold."]
        return [f"Run `ovcheck {self.report.command}` on the attached input, with the versions given here."]

    @property
    def found_by(self) -> tuple[str, str]:
        severity = f", severity {self.finding.severity}" if self.finding.severity else ""
        return "Found by", f"ovcheck {self.report.ovcheck}, as fault {self.fault.id}{severity}"

    @property
    def urgency(self) -> str:
        """The severity and its meaning, as only the user knows what the fault blocks."""
        text = " ".join(self.found_by)
        if self.finding.severity in MEANINGS and not FindingText(self.finding).is_timing:
            text += f": {MEANINGS[self.finding.severity]}"
        return md.text(f"{text}.")


def _definition(node: Node) -> str:
    """A link to the version of the operator that the model uses."""
    if re.fullmatch(r"com\.microsoft\.\w+", node.op, re.ASCII):
        return f"[{node.op}]({ONNXRUNTIME.repository}/blob/main/docs/ContribOperators.md#{node.op})"
    if node.schema is None or node.schema.domain or node.is_onnxruntimes:
        return ""
    name = f"{node.op}-{node.schema.since_version}"
    return f"[{name}](https://onnx.ai/onnx/operators/onnx__{node.op}.html#{name.lower()})"


def _onnxruntime_fields(bug: _Bug) -> list[str]:
    record = runtime_of(bug.run, bug.call)
    os_words = bug.report.host.os.split() or [""]  # the system, its version and the architecture
    name = record.full_name.removesuffix("ExecutionProvider")
    packages = listed(bug.report.requirements.get(bug.run.target, []))
    library = f"OpenVINO {bug.versions.get('openvino', '')}" if record.vendor is OPENVINO else ""
    system = [
        ("Platform", _PLATFORMS.get(os_words[0], _OTHER)),
        ("OS Version", bug.system),
        ("ONNX Runtime Installation", f"Released Package ({packages})" if _released(packages) else _OTHER),
        ("ONNX Runtime Version or Commit ID", bug.versions.get("onnxruntime", "")),
        ("ONNX Runtime API", "Python"),
        ("Architecture", f"{_ARCHITECTURES.get(os_words[-1].lower(), _OTHER)}, {bug.processor}"),
        ("Execution Provider", "Default CPU" if record.is_fallback or record.rewriter else name),
        ("Execution Provider Library Version", library),
    ]
    blocks = [f"# {bug.title}"]
    blocks += ["### Describe the issue", *bug.description()]
    blocks += ["### To reproduce", *bug.reproduction()]
    blocks += ["### Urgency", bug.urgency]
    blocks += ["### System information", md.labelled((label, value) for label, value in system if value)]
    return blocks


def _released(packages: str) -> bool:
    """Whether these requirements name releases, and no nightly or local build."""
    return bool(packages) and not re.search(r"\.dev|\+", packages)


def _openvino_fields(bug: _Bug) -> list[str]:
    device = bug.report.provider_options.get(bug.run.provider, {}).get("device_type", "CPU")
    version = bug.versions.get("openvino", "unknown")
    if runtime(bug.run.provider).in_onnxruntime:
        version += f", through ONNX Runtime {bug.versions.get('onnxruntime', '')}"
    system = [
        ("OpenVINO Version", version),
        ("Operating System", bug.system),
        ("Device used for inference", f"CPU, {bug.processor}" if device == "CPU" else device),
        ("Framework", "ONNX"),
        ("Model used", "the one in the steps below"),
        bug.found_by,
    ]
    blocks = [f"# \\[Bug\\]: {bug.title}", md.labelled(system)]
    blocks += ["### Issue description", *bug.description()]
    blocks += ["### Step-by-step reproduction", *bug.reproduction()]
    call = bug.calls.get(bug.finding.id)
    if call and call.error:
        blocks += ["### Relevant log output", md.fenced(clipped(call.error, _LOG_CHARACTERS), "text")]
    return blocks


def _plain_fields(bug: _Bug) -> list[str]:
    system = [
        ("Versions", versions_text(bug.versions)),
        ("OS", bug.system),
        ("CPU", bug.processor),
        bug.found_by,
    ]
    return [
        f"# {bug.title}",
        *bug.description(),
        "### To reproduce",
        *bug.reproduction(),
        md.labelled(system),
    ]


_TEMPLATES: dict[Vendor | None, Callable[[_Bug], list[str]]] = {
    ONNXRUNTIME: _onnxruntime_fields,
    OPENVINO: _openvino_fields,
}
