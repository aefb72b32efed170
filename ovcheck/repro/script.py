"""A script that shows one finding with only numpy and the runtime, and its inputs."""

import io
import re
import textwrap
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from ovcheck.engine.findings.ordinary import is_ordinary
from ovcheck.ir.graph import Graph
from ovcheck.ir.schemas import numpy_type
from ovcheck.numerics import Array, DType
from ovcheck.numerics.dtypes import bits_of
from ovcheck.repro.accepted_ranges import checks
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.kinds import DEADLY, STRAY_MEMORY, THREADS, UNWRITTEN
from ovcheck.results.report import Finding, Report, Run
from ovcheck.results.values import plain
from ovcheck.runtimes.registry import runtime
from ovcheck.runtimes.worker.memory import PERTURBATION
from ovcheck.runtimes.worker.session_settings import DEFAULT_SESSION, OPTIMIZER_LEVELS
from ovcheck.templating import render_template
from ovcheck.text import show

_RACE_REPEATS = 5000  # far more than ovcheck makes, as a race may be rarer on another machine

Feeds = list[tuple[str, str, Array]]


def fed_inputs(call: Counterexample, inputs: Mapping[str, Array], prefix: str = "") -> Feeds:
    """Each fed input's name, a key that is safe as a file name, and its tensor, or its bits."""
    fed = [(name, tensor) for name, tensor in inputs.items() if name not in call.constants]
    plain_names = all(re.fullmatch(r"\w{1,64}", name, re.ASCII) for name, _ in fed)
    return [
        (
            name,
            prefix + (name if plain_names else f"input_{i}"),
            rows.view(f"u{rows.itemsize}") if bits_of(rows.dtype) else rows,
        )
        for i, (name, rows) in enumerate(fed)
    ]


def _earlier_feeds(call: Counterexample) -> Feeds:
    return fed_inputs(call, call.earlier, "earlier.") if call.earlier else []


def _has_limits(finding: Finding, call: Counterexample) -> bool:
    return finding.cause == THREADS and call.wrong is not None


def input_archive(finding: Finding, call: Counterexample) -> bytes:
    """Not np.savez, which mistakes an input named `file` for its own argument."""
    tensors = {key: tensor for _, key, tensor in (*fed_inputs(call, call.inputs), *_earlier_feeds(call))}
    if _has_limits(finding, call):
        tensors["accepted.low"], tensors["accepted.high"] = _limits(call, finding.output)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for key, tensor in tensors.items():
            with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as member:
                np.save(member, tensor, allow_pickle=False)
    return buffer.getvalue()


def _limits(call: Counterexample, output: str) -> tuple[Array, Array]:
    """Generous ends for every element, which hold each value that passed. NaN where there are none."""
    truth, got = call.truths[output], call.got[output].astype(np.float64)
    with np.errstate(all="ignore"):
        value = truth.rounded().astype(np.float64)
        reach = 2 * np.fmax(
            truth.allowance(at_floor=True), np.where(np.asarray(call.wrong), 0, abs(got - value))
        )
        known = np.isfinite(value + reach) & ~np.asarray(truth.undefined | truth.excused | truth.nan_excused)
        return np.where(known, value - reach, np.nan), np.where(known, value + reach, np.nan)


def _source(value: Any) -> str:
    """Numbers as Python source, given the names `inf` and `nan`."""
    text = show(value).replace("true", "True").replace("false", "False")
    return text.replace("-0,", "-0.0,").replace("-0]", "-0.0]")


def session_values(finding: Finding, call: Counterexample) -> dict[str, Any]:
    """What a runtime's snippet needs to open the session that shows the finding."""
    return {
        "mixed": call.mixed,
        "default_session": call.default_session,
        "threads": call.threads,
        "optimizer": call.optimizer != DEFAULT_SESSION.optimizer and OPTIMIZER_LEVELS[call.optimizer],
        "unwritten": finding.cause in (UNWRITTEN, STRAY_MEMORY) or _may_be_unwritten(call),
    }


def packing_values(inputs: Iterable[DType], output: DType) -> dict[str, bool]:
    """Whether a snippet must pack 4-bit values for the runtime, and unpack them."""
    *fed, result = (bool((bits := bits_of(dtype)) and bits.packed) for dtype in (*inputs, output))
    return {"packed_inputs": any(fed), "packed_output": result}


def repro_script(
    report: Report,
    run: Run,
    finding: Finding,
    call: Counterexample,
    comment: str,
    options: dict[str, str],
) -> str:
    truth, got = call.truths.get(finding.output), call.got.get(finding.output)
    comparable = truth and got is not None and truth.fits(got)
    with np.errstate(all="ignore"):
        elements = checks(call, finding.output, strict=report.strict) if comparable else []
    ports = list(call.model.graph.output)
    position = next((i for i, port in enumerate(ports) if port.name == finding.output), 0)
    output_dtype = numpy_type(ports[position].type.tensor_type.elem_type or onnx.TensorProto.FLOAT)
    dtypes = {name: call.inputs[name].dtype for name, _, _ in fed_inputs(call, call.inputs)}
    record = runtime(run.provider)

    def sources(feeds: Feeds) -> list[tuple[str, str]]:
        return [(name, f"saved[{key!a}]") for name, key, _ in feeds]

    values = session_values(finding, call) | {
        "runtime": record,
        "kind": finding.kind,
        "position": position,
        "repeats": _RACE_REPEATS if call.threads > 1 else call.repeats,
        "error": call.error,
        "bit_inputs": {name: bits for name, dtype in dtypes.items() if (bits := bits_of(dtype))},
        "bit_output": bits_of(output_dtype),
        **packing_values(dtypes.values(), output_dtype),
        "output_size": output_dtype.itemsize,
    }
    assert record.repro is not None
    return render_template(
        Path(__file__).with_name("script.py.jinja"),
        **values,
        snippet=render_template(record.repro, **values, **record.repro_values(options, call.threads)),
        comment=textwrap.wrap(comment.encode("unicode_escape").decode(), 98, break_on_hyphens=False),
        requirements=ascii(" ".join(report.requirements.get(run.target, [])))[1:-1],
        feeds=sources(fed_inputs(call, call.inputs)),
        earlier=sources(_earlier_feeds(call)),
        has_limits=bool(elements) and _has_limits(finding, call),
        dtypes=dtypes,
        output_dtype=output_dtype,
        decoders={f"from_{t}": bits for t in (*dtypes.values(), output_dtype) if (bits := bits_of(t))},
        deadly=finding.kind in DEADLY,
        timeout=call.timeout,
        perturbation=hex(PERTURBATION),
        output=finding.output,
        layout=truth and ("float32" if bits_of(truth.dtype) else truth.dtype.name, truth.value.shape),
        checks=[(check.index, _source([plain(check.expected)])[1:-1], check.accepted) for check in elements],
    )


def _may_be_unwritten(call: Counterexample) -> bool:
    """Even with no such cause: a result of empty inputs, or a graph's extreme one of ordinary inputs."""
    inputs, outputs = call.inputs.values(), call.got.values()
    if any(not tensor.size for tensor in inputs):
        return any(tensor.size for tensor in outputs)
    return (
        isinstance(call.subject, Graph)
        and all(map(is_ordinary, inputs))
        and not all(map(is_ordinary, outputs))
    )
