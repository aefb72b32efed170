"""A script that shows one finding with only numpy and the runtime, and its inputs."""

import io
import re
import textwrap
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from ovcheck.engine.findings.ordinary import is_ordinary
from ovcheck.ir.graph import Graph, all_nodes
from ovcheck.ir.schemas import numpy_type
from ovcheck.numerics import Array, DType, containers
from ovcheck.numerics.dtypes import bits_of, is_string
from ovcheck.repro.accepted_ranges import checks
from ovcheck.repro.plainest import runtime_of, without_optimizer
from ovcheck.repro.python_source import value_source
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.kinds import DEADLY, OVERWRITTEN, SHARED_INPUT, STRAY_MEMORY, THREADS, UNWRITTEN
from ovcheck.results.report import Finding, Report, Run
from ovcheck.results.values import plain
from ovcheck.runtimes.worker.memory import PERTURBATION
from ovcheck.runtimes.worker.session_settings import DEFAULT_SESSION, OPTIMIZER_LEVELS
from ovcheck.templating import render_template
from ovcheck.text import show

_RACE_REPEATS = 5000  # far more than ovcheck makes, as a race may be rarer on another machine
_BUILT_IN_DOMAINS = ("", "ai.onnx", "ai.onnx.ml", "com.microsoft", "com.microsoft.nchwc")
_COMMENT_WIDTH = 98  # 100 columns with the "# "


class Feed(NamedTuple):
    name: str  # of the model's input
    key: str  # in inputs.npz, so safe as a file name
    tensor: Array  # as bits, for a dtype that numpy cannot save

    def saved(self) -> tuple[str, dict[str, Array]]:
        """The expression that reads it from inputs.npz, and the arrays that it needs there, by key."""
        arrays: dict[str, Array] = {}

        def save(tensor: Array) -> str:
            key = f"{self.key}.{len(arrays)}" if containers.is_container(self.tensor) else self.key
            if is_string(tensor.dtype):
                arrays[key] = tensor.astype(str)  # or it would take pickle
                return f"saved[{key!a}].astype(object)"
            arrays[key] = tensor
            return f"saved[{key!a}]"

        return value_source(containers.unwrap(self.tensor), save), arrays


def fed_inputs(call: Counterexample, inputs: Mapping[str, Array], prefix: str = "") -> list[Feed]:
    """The inputs that are no constants of the model, with `prefix` before each key."""
    names = [name for name in inputs if name not in call.constants]
    names_are_safe = all(re.fullmatch(r"\w{1,64}", name, re.ASCII) for name in names)
    feeds = []
    for position, name in enumerate(names):
        key = name if names_are_safe else f"input_{position}"
        tensor = inputs[name]
        if bits_of(tensor.dtype):
            tensor = tensor.view(f"u{tensor.itemsize}")
        feeds.append(Feed(name, prefix + key, tensor))
    return feeds


def fed_dtypes(call: Counterexample) -> dict[str, DType]:
    return {name: tensor.dtype for name, tensor in call.inputs.items() if name not in call.constants}


def shown_output(finding: Finding, call: Counterexample) -> tuple[int, DType]:
    """The position and dtype of the finding's output in the model, or else of the first."""
    names = [port.name for port in call.model.graph.output]
    position = names.index(finding.output) if finding.output in names else 0
    element_type = call.model.graph.output[position].type.tensor_type.elem_type
    return position, numpy_type(element_type or onnx.TensorProto.FLOAT)


def outline_of_output(finding: Finding, call: Counterexample) -> containers.Outline | None:
    """The right outline of the finding's output, if that is a container."""
    truth = call.truths.get(finding.output)
    return truth.outline if truth else None


def _plain_outline(outline: containers.Outline) -> Any:
    """The outline as the script's function `outline` gives it."""
    items = [_plain_outline(item) for item in outline.items]
    if outline.kind == "optional":
        return items[0] if items else None
    if outline.kind == "map":
        return {"keys": list(outline.keys)}
    return items if outline.kind == "sequence" else outline.shape


def _earlier_feeds(call: Counterexample) -> list[Feed]:
    return fed_inputs(call, call.earlier, "earlier.") if call.earlier else []


def _has_limits(finding: Finding, call: Counterexample) -> bool:
    """Whether the script needs limits for every element, because a race hits different elements each time."""
    has_numbers = call.wrong is not None and not is_string(call.truths[finding.output].dtype)
    return finding.cause == THREADS and has_numbers


def input_archive(finding: Finding, call: Counterexample) -> bytes:
    """The content of inputs.npz."""
    feeds = fed_inputs(call, call.inputs) + _earlier_feeds(call)
    tensors = {key: array for feed in feeds for key, array in feed.saved()[1].items()}
    if _has_limits(finding, call):
        tensors["accepted.low"], tensors["accepted.high"] = _limits(call, finding.output)
    buffer = io.BytesIO()
    # Not np.savez, which mistakes an input named `file` for its own argument.
    with zipfile.ZipFile(buffer, "w") as archive:
        for key, tensor in tensors.items():
            with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as member:
                np.save(member, tensor, allow_pickle=False)
    return buffer.getvalue()


def _limits(call: Counterexample, output: str) -> tuple[Array, Array]:
    """Generous ends for every element, which hold each value that passed. NaN where no end is known."""
    truth = call.truths[output]
    got = call.got[output].astype(np.float64)
    with np.errstate(all="ignore"):
        value = truth.rounded().astype(np.float64)
        passing_error = np.where(np.asarray(call.wrong), 0, abs(got - value))
        reach = 2 * np.fmax(truth.allowance(at_floor=True), passing_error)
        known = np.isfinite(value + reach) & ~np.asarray(truth.undefined | truth.excused | truth.nan_excused)
        return np.where(known, value - reach, np.nan), np.where(known, value + reach, np.nan)


def _number_source(value: Array) -> str:
    """One element as Python source, given the names `inf` and `nan`."""
    if is_string(value.dtype):
        return ascii(value.item())
    text = show(plain(value))
    return {"true": "True", "false": "False", "-0": "-0.0"}.get(text, text)


def session_values(finding: Finding, call: Counterexample) -> dict[str, Any]:
    """What a runtime's snippet needs to open the session that shows the finding."""
    is_default_level = call.optimizer == DEFAULT_SESSION.optimizer
    return {
        "mixed": call.mixed,
        "default_session": call.default_session,
        "threads": call.threads,
        "optimizer": None if is_default_level else OPTIMIZER_LEVELS[call.optimizer],
        "session_options": call.session_options,
        "custom_ops": _has_custom_nodes(call.model),
        "shared_input": finding.cause == SHARED_INPUT,
        "overwritten": finding.cause == OVERWRITTEN,
        "unwritten": finding.cause in (UNWRITTEN, STRAY_MEMORY) or _may_be_unwritten(call),
    }


def _has_custom_nodes(model: onnx.ModelProto) -> bool:
    """Whether some node is neither the runtime's nor a call of one of the model's functions."""
    known = {*_BUILT_IN_DOMAINS, *(function.domain for function in model.functions)}
    nodes = (node for graph in (model.graph, *model.functions) for node in all_nodes(graph))
    return any(node.domain not in known for node in nodes)


def packing_values(inputs: Iterable[DType], output: DType) -> dict[str, bool]:
    """Whether a snippet must pack 4-bit values for the runtime, and unpack them."""
    return {"packed_inputs": any(map(_is_packed, inputs)), "packed_output": _is_packed(output)}


def _is_packed(dtype: DType) -> bool:
    bits = bits_of(dtype)
    return bool(bits and bits.packed)


def repro_script(
    report: Report,
    run: Run,
    finding: Finding,
    call: Counterexample,
    comment: str,
    options: dict[str, str],
) -> str:
    """The content of repro.py, which reads model.onnx and inputs.npz beside it."""
    call = without_optimizer(call)
    position, output_dtype = shown_output(finding, call)
    dtypes = fed_dtypes(call)
    record = runtime_of(run, call)
    assert record.repro is not None
    for_both_templates = {
        **session_values(finding, call),
        **packing_values(dtypes.values(), output_dtype),
        "runtime": record,
        "kind": finding.kind,
        "position": position,
        "repeats": _RACE_REPEATS if call.threads > 1 else call.repeats,
        "error": call.error,
        "bit_inputs": {name: bits_of(dtype) for name, dtype in dtypes.items() if bits_of(dtype)},
        "bit_output": bits_of(output_dtype),
        "output_size": output_dtype.itemsize,
        "container_output": outline_of_output(finding, call) is not None,
    }
    runtime_values = record.repro_values(options, call.threads)
    ascii_comment = comment.encode("unicode_escape").decode()
    requirements = " ".join(report.requirements.get(run.target, []))
    every_dtype = [*dtypes.values(), output_dtype]
    return render_template(
        Path(__file__).with_name("script.py.jinja"),
        **for_both_templates,
        **_expectation_values(finding, call, strict=report.strict),
        snippet=render_template(record.repro, **for_both_templates, **runtime_values),
        comment=textwrap.wrap(ascii_comment, _COMMENT_WIDTH, break_on_hyphens=False),
        requirements=ascii(requirements)[1:-1],  # without the quotes
        feeds=_feed_sources(fed_inputs(call, call.inputs)),
        earlier=_feed_sources(_earlier_feeds(call)),
        dtypes=dtypes,
        output_dtype=output_dtype,
        decoders={f"from_{dtype}": bits_of(dtype) for dtype in every_dtype if bits_of(dtype)},
        deadly=finding.kind in DEADLY,
        timeout=call.timeout,
        perturbation=hex(PERTURBATION),
        output=finding.output,
    )


def _feed_sources(feeds: list[Feed]) -> list[tuple[str, str]]:
    """Each input's name, and the expression that reads it from inputs.npz."""
    return [(feed.name, feed.saved()[0]) for feed in feeds]


def _expectation_values(finding: Finding, call: Counterexample, *, strict: bool) -> dict[str, Any]:
    """What the script holds the output to: a dtype and shape, and the ranges of a few elements."""
    truth = call.truths.get(finding.output)
    got = call.got.get(finding.output)
    if truth is None:
        return {"layout": None, "checks": [], "has_limits": False}
    elements = []
    if got is not None and truth.fits(got):
        with np.errstate(all="ignore"):
            elements = checks(call, finding.output, strict=strict)
    dtype = "float32" if bits_of(truth.dtype) else truth.dtype.name  # the script decodes bits to float32
    return {
        "layout": (dtype, truth.value.shape),
        "outline": _plain_outline(truth.outline) if truth.outline else None,
        "checks": [(item.index, _number_source(item.expected), item.accepted) for item in elements],
        "has_limits": bool(elements) and _has_limits(finding, call),
    }


def _may_be_unwritten(call: Counterexample) -> bool:
    """Whether the result looks like memory that was never written, though no cause says so.

    It does if empty inputs give a result with elements, or a graph gives extremes from ordinary inputs.
    """
    inputs = call.inputs.values()
    outputs = call.got.values()
    if any(not tensor.size for tensor in inputs):
        return any(tensor.size for tensor in outputs)
    if not isinstance(call.subject, Graph):
        return False
    return all(map(is_ordinary, inputs)) and not all(map(is_ordinary, outputs))
