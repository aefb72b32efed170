"""The script of a bug report: it builds the model in plain sight, and prints the expected and the seen."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ovcheck.ir.schemas import numpy_type, onnx_type
from ovcheck.numerics import Array
from ovcheck.numerics.dtypes import bits_of
from ovcheck.repro import python_source as source
from ovcheck.repro.script import fed_inputs, packing_values, session_values
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.kinds import DEADLY, THREADS
from ovcheck.results.report import Finding, Run
from ovcheck.results.values import plain
from ovcheck.runtimes.registry import OPENVINO, runtime
from ovcheck.runtimes.worker.memory import PERTURBATION
from ovcheck.runtimes.worker.openvino_config import lacks_load_config
from ovcheck.templating import render_template

_PRINTED_ELEMENTS = 8
_RACE_CALLS = 1000


class ShortScript(NamedTuple):
    source: str
    files: list[str]  # those of the finding's repro folder that it reads


def short_script(
    run: Run,
    finding: Finding,
    call: Counterexample,
    options: dict[str, str],
    room: int,
    *,
    plugin: bool,
    packages: Sequence[str] = (),
) -> ShortScript | None:
    """The model and the inputs are written out if they fit in `room`. None if the runtime has no snippet."""
    record = runtime(run.provider)
    if record.short_repro is None:
        return None
    model = _within(room, lambda: source.model_source(call.model))
    feeds = _within(room - len(model), lambda: _feeds(call, written=True))
    ports = list(call.model.graph.output)
    position = next((i for i, port in enumerate(ports) if port.name == finding.output), 0)
    dtype = numpy_type(ports[position].type.tensor_type.elem_type or onnx_type(np.dtype("float32")))
    fed = [call.inputs[name].dtype for name, _, _ in fed_inputs(call, call.inputs)]
    values = session_values(finding, call) | {
        "runtime": record,
        "position": position,
        "repeats": _RACE_CALLS if finding.cause == THREADS else call.repeats,
        "bit_inputs": any(map(bits_of, fed)),
        **packing_values(fed, dtype),
        "bit_output": bits_of(dtype) and dtype.name,
        "output_size": dtype.itemsize,
    }
    own = dict(record.repro_values(options, call.threads))
    for name, _, version in (item.partition("==") for item in packages):
        if name == "onnxruntime-openvino" and record.vendor is OPENVINO and lacks_load_config(version):
            own["options"] = own["old_options"]
    text = render_template(
        Path(__file__).with_name("short_script.py.jinja"),
        **values,
        snippet=render_template(
            record.short_repro,
            **values,
            **own,
            plugin=plugin,
            # OpenVINO's chooses its device in a way of its own. A plugin is the package beside the runtime.
            other_plugin=record.vendor is not OPENVINO and len(packages) > 1,
        ),
        model=model,
        feeds=feeds or _feeds(call, written=False),
        saved=not feeds,
        deadly=finding.kind in DEADLY,
        earlier=bool(call.earlier),
        perturbation=hex(PERTURBATION),
        **_shown(finding, call),
    )
    return ShortScript(text, ["model.onnx"] * (not model) + ["inputs.npz"] * (not feeds))


def _within(room: int, write: Callable[[], str]) -> str:
    try:
        text = write()
    except source.Unwritable:
        return ""
    return text if len(text) <= room else ""


def _feeds(call: Counterexample, *, written: bool) -> str:
    def statement(variable: str, inputs: Mapping[str, Array], prefix: str) -> str:
        items = []
        for name, key, _ in fed_inputs(call, inputs, prefix):
            tensor = inputs[name]
            view = f'.view("{tensor.dtype.name}")' * bool(bits_of(tensor.dtype))
            value = source.tensor_source(tensor) if written else f'saved["{key}"]{view}'
            items.append(f"{source.text_source(name)}: {value}")
        return f"{variable} = {source.bracketed(items, '{}')}"

    earlier = [statement("earlier", call.earlier, "earlier.")] if call.earlier else []
    return "\n".join([*earlier, statement("feeds", call.inputs, "")])


def _shown(finding: Finding, call: Counterexample) -> dict[str, str]:
    """The arguments of the two prints: a small output whole, one element of a large one, or the layout."""
    truth, got = call.truths.get(finding.output), call.got.get(finding.output)
    if truth is None or got is None:
        return {"expected": '"a result"', "seen": "seen"}
    with np.errstate(all="ignore"):
        expected = truth.rounded()
    if not truth.fits(got):
        return {"expected": f'"{expected.dtype.name}", {expected.shape}', "seen": "seen.dtype, seen.shape"}
    index = tuple(finding.example.index or ()) if finding.example else ()
    # numpy prints a whole array with too few digits to show a small error.
    if expected.size <= _PRINTED_ELEMENTS and not np.any(truth.undefined):
        return {"expected": f"{source.tensor_source(expected)}.tolist()", "seen": "seen.tolist()"}
    place = f'"at {list(index)}:"'
    value = f'np.array({source.numbers_source(plain(expected[index]))}, "{expected.dtype.name}")'
    return {
        "expected": f"{place}, {value}.tolist()",
        "seen": f"{place}, seen[{str(index)[1:-1].rstrip(',') or '()'}].tolist()",
    }
