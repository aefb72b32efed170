"""The script of a bug report: it builds the model in plain sight, and prints the expected and the seen."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ovcheck.numerics import Array, containers
from ovcheck.numerics.dtypes import bits_of, is_string
from ovcheck.repro import python_source as source
from ovcheck.repro.plainest import runtime_of, without_optimizer
from ovcheck.repro.script import (
    fed_dtypes,
    fed_inputs,
    outline_of_output,
    packing_values,
    session_values,
    shown_output,
)
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.kinds import DEADLY, THREADS
from ovcheck.results.report import Finding, Run
from ovcheck.results.values import plain
from ovcheck.runtimes.registry import OPENVINO, Runtime
from ovcheck.runtimes.worker.memory import PERTURBATION
from ovcheck.runtimes.worker.openvino_config import lacks_load_config
from ovcheck.templating import render_template

_PRINTED_ELEMENTS = 8  # in a longer line, the wrong one is hard to spot
_CONTAINER_CHARACTERS = 2000  # of a container's source; nobody compares a longer one by eye
_RACE_CALLS = 1000  # more would catch a rarer race, but this script has no time limit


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
    """The script, or None if the runtime has no snippet for one.

    It holds the model and the inputs if they fit in `room` characters, and else reads them from files.
    """
    record = runtime_of(run, call)
    call = without_optimizer(call)
    if record.short_repro is None:
        return None
    model = _source_if_it_fits(room, lambda: source.model_source(call.model))
    feeds = _source_if_it_fits(room - len(model), lambda: _feeds_source(call, written=True))
    for_both_templates = _call_values(record, finding, call)
    snippet = render_template(
        record.short_repro,
        **for_both_templates,
        **_runtime_values(record, options, call.threads, packages),
        plugin=plugin,
    )
    text = render_template(
        Path(__file__).with_name("short_script.py.jinja"),
        **for_both_templates,
        **_print_arguments(finding, call),
        snippet=snippet,
        model=model,
        feeds=feeds or _feeds_source(call, written=False),
        saved=not feeds,
        deadly=finding.kind in DEADLY,
        earlier=bool(call.earlier),
        perturbation=hex(PERTURBATION),
    )
    files = []
    if not model:
        files.append("model.onnx")
    if not feeds:
        files.append("inputs.npz")
    return ShortScript(text, files)


def _call_values(record: Runtime, finding: Finding, call: Counterexample) -> dict[str, Any]:
    """What the templates need to make the call, and to read its output."""
    position, output_dtype = shown_output(finding, call)
    input_dtypes = fed_dtypes(call).values()
    return {
        **session_values(finding, call),
        **packing_values(input_dtypes, output_dtype),
        "runtime": record,
        "kind": finding.kind,
        "position": position,
        "repeats": _RACE_CALLS if finding.cause == THREADS else call.repeats,
        "bit_inputs": any(map(bits_of, input_dtypes)),
        "bit_output": output_dtype.name if bits_of(output_dtype) else None,
        "output_size": output_dtype.itemsize,
        "has_objects": is_string(output_dtype) or outline_of_output(finding, call) is not None,
    }


def _runtime_values(
    record: Runtime, options: dict[str, str], threads: int, packages: Sequence[str]
) -> dict[str, Any]:
    """What a snippet needs to set its provider up, in the release that `packages` name."""
    values = dict(record.repro_values(options, threads))
    for package in packages:
        name, _, version = package.partition("==")
        if name == "onnxruntime-openvino" and record.vendor is OPENVINO and lacks_load_config(version):
            values["options"] = values["old_options"]
    # A second package is a plugin. OpenVINO's plugin is left out, because it chooses its device differently.
    values["other_plugin"] = record.vendor is not OPENVINO and len(packages) > 1
    return values


def _source_if_it_fits(room: int, write: Callable[[], str]) -> str:
    """The source that `write` gives, or "" if it cannot be written or is longer than `room`."""
    try:
        text = write()
    except source.Unwritable:
        return ""
    return text if len(text) <= room else ""


def _feeds_source(call: Counterexample, *, written: bool) -> str:
    """The statements that set `feeds` and `earlier`, from values `written` out or else from inputs.npz."""

    def statement(variable: str, inputs: Mapping[str, Array], prefix: str) -> str:
        items = []
        for feed in fed_inputs(call, inputs, prefix):
            tensor = inputs[feed.name]
            if written:
                value = source.value_source(containers.unwrap(tensor))
            elif bits_of(tensor.dtype):
                value = f'saved["{feed.key}"].view("{tensor.dtype.name}")'
            elif tensor.dtype.hasobject:
                value, _ = feed.saved()
            else:
                value = f'saved["{feed.key}"]'
            items.append(f"{source.text_source(feed.name)}: {value}")
        return f"{variable} = {source.bracketed(items, '{}')}"

    earlier = [statement("earlier", call.earlier, "earlier.")] if call.earlier else []
    return "\n".join([*earlier, statement("feeds", call.inputs, "")])


def _print_arguments(finding: Finding, call: Counterexample) -> dict[str, str]:
    """The arguments of the two prints: a small output whole, one element of a large one, or the layout."""
    truth = call.truths.get(finding.output)
    got = call.got.get(finding.output)
    if truth is None or got is None:
        return {"expected": '"a result"', "seen": "seen"}
    with np.errstate(all="ignore"):
        expected = truth.rounded()
    index = tuple(finding.example.index or ()) if finding.example else ()
    if truth.outline:
        return _container_prints(truth.outline, expected, index)
    if not truth.fits(got):
        seen = "seen.dtype, seen.shape"
        if not got.size:  # ONNX Runtime gives None for an output that it never made
            seen = f"None if seen is None else ({seen})"
        return {"expected": f'"{expected.dtype.name}", {expected.shape}', "seen": seen}
    # numpy prints a whole array with too few digits to show a small error.
    if expected.size <= _PRINTED_ELEMENTS and not np.any(truth.undefined):
        return {"expected": f"{source.tensor_source(expected)}.tolist()", "seen": "seen.tolist()"}
    place = f'"at {list(index)}:"'
    subscript = ", ".join(map(str, index)) or "()"
    seen = f"repr(seen[{subscript}])" if is_string(truth.dtype) else f"seen[{subscript}].tolist()"
    return {"expected": f"{place}, {_element_source(expected, index)}", "seen": f"{place}, {seen}"}


def _element_source(tensor: Array, index: tuple[int, ...]) -> str:
    """An expression that prints as the element does, with all its digits or in quotes."""
    if is_string(tensor.dtype):
        return f"repr({source.text_source(tensor.item(index))})"
    return f'np.array({source.numbers_source(plain(tensor[index]))}, "{tensor.dtype.name}").tolist()'


def _container_prints(outline: containers.Outline, expected: Array, index: tuple[int, ...]) -> dict[str, str]:
    """The arguments of the two prints for a container: its wrong element, or else all of it."""
    if not index:
        whole = containers.unwrap(containers.filled(outline, expected))
        written = _source_if_it_fits(_CONTAINER_CHARACTERS, lambda: source.value_source(whole))
        return {"expected": written or '"other lengths, shapes or keys"', "seen": "seen"}
    subscripts = "".join(f"[{step!a}]" for step in containers.path_to(outline, index[0]))
    place = source.text_source(f"at {subscripts}:")
    seen = f"repr(np.asarray(seen{subscripts}).item())"
    return {"expected": f"{place}, {_element_source(expected, index)}", "seen": f"{place}, {seen}"}
