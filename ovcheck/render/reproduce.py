"""The steps that reproduce a finding, in Markdown."""

import shlex
from typing import NamedTuple

from ovcheck.render import markdown_escape as md
from ovcheck.render.folders import shared_options
from ovcheck.repro.plainest import runtime_of
from ovcheck.repro.short_script import short_script
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.report import Finding, Report, Run
from ovcheck.runtimes.worker.packages import ONNXRUNTIME_BUILDS, OPENVINO_PLUGIN

_FOLDED_LINES = 80  # a longer script starts folded, so that the fields below it are not lost


class Steps(NamedTuple):
    blocks: list[str]
    attached: bool  # they need the finding's repro folder


def install_command(report: Report, run: Run, call: Counterexample) -> str:
    record = runtime_of(run, call)
    packages = report.requirements.get(run.target, [])
    if record.is_fallback:  # every build holds the CPU provider, and its maintainers use the plain build
        versions = (item.partition("==") for item in packages)
        packages = [f"onnxruntime=={version}" for name, _, version in versions if name in ONNXRUNTIME_BUILDS]
    if record.rewriter:  # the script runs the rewritten model on ONNX Runtime
        names = {item.partition("==")[0] for item in packages}
        others = [] if "onnx" in names else ["onnx"]
        if names.isdisjoint(ONNXRUNTIME_BUILDS):
            others.append("onnxruntime")
        return f"pip install {shlex.join([*packages, *others])}"
    if record.pip_options:
        return f"pip install numpy onnx && pip install {shlex.join([*record.pip_options, *packages])}"
    return f"pip install {shlex.join(['numpy', 'onnx', *packages])}"


def steps(report: Report, run: Run, finding: Finding, call: Counterexample, room: int) -> Steps:
    """What to install and the script to run, with `room` characters for its model and inputs."""
    packages = report.requirements.get(run.target, [])
    options = shared_options(report, run)
    plugin = any(item.startswith(OPENVINO_PLUGIN) for item in packages)
    script = short_script(run, finding, call, options, room, plugin=plugin, packages=packages)
    install = f"After {md.code(install_command(report, run, call))}, run"
    folder = f"the attached folder, which `--repro DIR` writes for finding `{finding.id}`"
    if script is None:
        return Steps([f"{install} `repro.py` in {folder}."], attached=True)
    if call.rewritten:
        install = f"The model is the graph that ONNX Runtime's optimizer hands to the provider. {install}"
    code = md.fenced(script.source, "python")
    if code.count("\n") > _FOLDED_LINES:
        code = f"<details><summary>The script</summary>\n\n{code}\n\n</details>"
    where = f" in {folder}. It reads {' and '.join(script.files)} there" if script.files else ""
    return Steps([f"{install} this{where}:", code], attached=bool(script.files))
