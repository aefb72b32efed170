"""For each finding, a folder that shows it with only numpy and the runtime."""

import base64
import io
import re
import textwrap
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from ovcheck import files
from ovcheck.casefile.write import case_files, finding_stem
from ovcheck.numerics.dtypes import BFLOAT16, Array
from ovcheck.render.finding import subject
from ovcheck.render.redact import without_home
from ovcheck.render.run import finding_sentence
from ovcheck.repro.accepted_ranges import checks
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.report import DEADLY, Finding, Report, Run
from ovcheck.results.values import plain, plain_tensor
from ovcheck.runtimes.worker.memory import PERTURBATION
from ovcheck.runtimes.worker.openvino_config import bridge_options, native_settings
from ovcheck.runtimes.worker.ort import REFUSALS
from ovcheck.templating import render_template
from ovcheck.text import show


def write_repro(
    parent: Path, report: Report, run: Run, finding: Finding, counterexample: Counterexample, timeout: float
) -> None:
    stem = finding_stem(run, finding)
    contents = {
        "model.onnx": counterexample.model.SerializeToString(),
        "inputs.npz": _archive(counterexample),
        **case_files(stem, run, finding, counterexample),
        # Last, so that a folder with a script is a whole one.
        "repro.py": repro_script(report, run, finding, counterexample, timeout).encode(),
    }
    files.make_folder(parent / stem)
    for name, content in contents.items():
        files.write_whole(parent / stem / name, content, durable=False)


def _feeds(counterexample: Counterexample) -> list[tuple[str, str, Array]]:
    """Each fed input's name, a key that is safe as a file name, and its tensor; bfloat16 as its bits."""
    fed = [
        (name, tensor)
        for name, tensor in counterexample.inputs.items()
        if name not in counterexample.constants
    ]
    plain_names = all(re.fullmatch(r"\w{1,64}", name, re.ASCII) for name, _ in fed)
    return [
        (
            name,
            name if plain_names else f"input_{position}",
            tensor.view(np.uint16) if tensor.dtype == BFLOAT16 else tensor,
        )
        for position, (name, tensor) in enumerate(fed)
    ]


def _archive(counterexample: Counterexample) -> bytes:
    """Not np.savez, which mistakes an input named `file` for its own argument."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for _, key, tensor in _feeds(counterexample):
            with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as member:
                np.save(member, tensor, allow_pickle=False)
    return buffer.getvalue()


def _source(value: Any) -> str:
    """Numbers as Python source, given the names `inf` and `nan`."""
    return (
        show(value)
        .replace("true", "True")
        .replace("false", "False")
        .replace("-0,", "-0.0,")
        .replace("-0]", "-0.0]")
    )


def _tensor_source(tensor: Array) -> str:
    values = _source(plain_tensor(tensor.ravel()))
    reshape = "" if tensor.ndim == 1 else f".reshape({list(tensor.shape)})"
    return f'np.array({values}, "{tensor.dtype.name}"){reshape}'


def repro_script(
    report: Report,
    run: Run,
    finding: Finding,
    counterexample: Counterexample,
    timeout: float,
    *,
    inline: bool = False,
) -> str:
    """An `inline` script holds its model and inputs, and needs no other file."""
    truth, got = counterexample.truths.get(finding.output), counterexample.got.get(finding.output)
    comparable = truth and got is not None and (got.shape, got.dtype) == (truth.value.shape, truth.dtype)
    with np.errstate(all="ignore"):
        elements = checks(counterexample, finding.output, strict=report.strict) if comparable else []
    options = {
        key: without_home(value) for key, value in report.provider_options.get(run.provider, {}).items()
    }
    native = run.provider == "openvino-native"
    sentence = without_home(
        f"{subject(run, finding)}: {finding_sentence([run], finding, with_example=False)}"
    )
    outputs = [port.name for port in counterexample.model.graph.output]
    types = [
        item.dtype for group in (counterexample.inputs, counterexample.truths) for item in group.values()
    ]
    return render_template(
        Path(__file__).with_name("script.py.jinja"),
        comment=textwrap.wrap(sentence.encode("unicode_escape").decode(), 98, break_on_hyphens=False),
        requirements=ascii(" ".join(report.requirements.get(run.target, [])))[1:-1],
        model=textwrap.wrap(base64.b64encode(counterexample.model.SerializeToString()).decode(), 92)
        if inline
        else None,
        feeds=[
            (name, _tensor_source(tensor) if inline else f"saved[{key!a}]")
            for name, key, tensor in _feeds(counterexample)
        ],
        bfloat16_inputs=[
            name for name, _, _ in _feeds(counterexample) if counterexample.inputs[name].dtype == BFLOAT16
        ],
        bfloat16=any(dtype == BFLOAT16 for dtype in types),
        kind=finding.kind,
        deadly=finding.kind in DEADLY,
        refusals=list(REFUSALS),
        timeout=timeout,
        unwritten=finding.cause == "unwritten-output",
        perturbation=hex(PERTURBATION),
        output=finding.output,
        position=outputs.index(finding.output) if finding.output in outputs else 0,
        layout=truth and (truth.dtype.name.replace("bfloat16", "float32"), truth.value.shape),
        checks=[(check.index, _source([plain(check.expected)])[1:-1], check.accepted) for check in elements],
        provider={"cpu": "CPUExecutionProvider"}.get(run.provider, run.provider),
        openvino=run.provider in ("openvino", "openvino-native"),
        native=native,
        options=bridge_options({} if native else options) if "openvino" in run.provider else options,
        native_settings=native_settings(options if native else {}),
        mixed=counterexample.mixed,
    )
