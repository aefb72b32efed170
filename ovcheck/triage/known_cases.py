"""Tells whether a finding is the one that a bundled case links to upstream.

An operator's name is not enough: one operator has several faults, and a wrong link is worse than none.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from ovcheck.casefile.discover import bundled_folder
from ovcheck.casefile.load import load_cases
from ovcheck.ir.graph import Graph
from ovcheck.ir.schemas import numpy_type
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.kinds import OPTIMIZER, FindingKind
from ovcheck.results.report import Example, Finding, Report, Run
from ovcheck.runtimes.registry import OPENVINO, Vendor, runtime


@dataclass(frozen=True)
class Evidence:
    run: Run
    finding: Finding
    example: Example
    call: Counterexample

    @property
    def ops(self) -> list[str]:
        subject = self.call.subject
        return [node.op for node in subject.nodes] if isinstance(subject, Graph) else [subject.op]

    @property
    def attributes(self) -> list[Mapping[str, Any]]:
        subject = self.call.subject
        return [node.attributes for node in (subject.nodes if isinstance(subject, Graph) else [subject])]

    @property
    def data(self) -> Any:
        """The first input."""
        return next(iter(self.call.inputs.values()), np.empty(0))

    @property
    def wrong_element(self) -> Any:
        return self.call.got[self.finding.output][tuple(self.example.index or ())]


@dataclass(frozen=True)
class Signs:
    """What a finding must have, beside the vendor, to be a case's fault."""

    ops: str
    cause: str | None = None
    kind: FindingKind | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)  # of the last node
    also: Callable[[Evidence], Any] = lambda seen: True

    def fit(self, seen: Evidence) -> bool:
        return (
            seen.ops == self.ops.split()
            and self.cause == (seen.finding.cause and seen.finding.cause.removesuffix("-ftz"))
            and self.kind in (None, seen.finding.kind)
            and all(seen.attributes[-1].get(name) == value for name, value in self.attributes.items())
            and bool(self.also(seen))
        )


def _rounds_a_tie_down(seen: Evidence) -> bool:
    """Under half_pixel, the wrong element lies midway between two of the input, and is the lower one."""
    old, new = np.array(seen.data.shape), np.array(seen.example.shapes[seen.finding.output])
    mode = seen.attributes[0].get("coordinate_transformation_mode", "half_pixel")
    if mode != "half_pixel" or seen.attributes[0].get("mode", "nearest") != "nearest":
        return False
    upper, rest = np.divmod((2 * np.array(seen.example.index) + 1) * old, 2 * new)
    lower = upper - (rest == 0)
    return bool(seen.data[tuple(upper)] != seen.data[tuple(lower)] == seen.wrong_element)


def _skips_flattening(seen: Evidence) -> bool:
    """The result sums to 1 along the axis alone, where the rule spreads it over the later axes too."""
    got, axis = seen.call.got[seen.finding.output].astype(float), seen.attributes[0].get("axis", 1)
    later = np.prod(got.shape[axis % got.ndim + 1 :])
    return bool(seen.run.opset < 13 and later > 1 and np.allclose(got.sum(axis), 1, atol=0.01))


def _keeps_a_last_window(seen: Evidence) -> bool:
    got, expected = seen.call.got[seen.finding.output].shape, seen.example.shapes[seen.finding.output]
    return len(got) == len(expected) and set(np.subtract(got, expected)) == {0, 1}


def _skips_truncation(seen: Evidence) -> bool:
    to_integer = numpy_type(seen.attributes[0]["to"]).kind in "iu"
    return bool(to_integer and seen.wrong_element and 0 < abs(seen.data[tuple(seen.example.index or ())]) < 1)


def _has_large_products(seen: Evidence) -> bool:
    """Signed weights take two products past 16 bits only where the unsigned factors pass 128."""
    return bool(seen.data.dtype == np.uint8 and seen.data.max(initial=0) > 128)


def _of(dtype: str) -> Callable[[Evidence], bool]:
    return lambda seen: seen.data.dtype.name == dtype


_VALUE = FindingKind.VALUE
SIGNS = {
    "reducelogsumexp": Signs("ReduceLogSumExp", "naive-float32"),
    "known/abs-int64": Signs("Abs", "int32-narrowing", also=_of("int64")),
    "known/add-uint8": Signs("Add", "saturation", also=_of("uint8")),
    "known/averagepool-ceil": Signs(
        "AveragePool", None, FindingKind.SHAPE, {"ceil_mode": 1}, _keeps_a_last_window
    ),
    "known/cast-chain": Signs("Cast Cast", None, _VALUE, {"to": 9}, _skips_truncation),
    "known/cast-int4-truncates": Signs("Cast", "truncation"),
    "known/cast-to-int64": Signs(
        "Cast", "int32-narrowing", None, {"to": 7}, lambda seen: seen.data.dtype.kind == "f"
    ),
    "known/clip-int64-tail": Signs("Clip", "signed-low-half"),
    "known/div-int32": Signs("Div", "integer-in-float32", also=_of("int32")),
    "known/erf-nan": Signs("Erf", "dropped-nan"),
    "known/layernorm-offset": Signs("LayerNormalization", "one-pass-variance"),
    "known/layernorm-fusion-keepdims": Signs(
        "ReduceMean Sub Pow ReduceMean Add Sqrt Div Mul Add",
        OPTIMIZER,
        also=lambda seen: any(own.get("keepdims") == 0 for own in seen.attributes),
    ),
    "known/logsumexp-minus-inf": Signs(
        "ReduceLogSumExp", None, FindingKind.NAN, also=lambda seen: seen.example.expected_value == "-inf"
    ),
    "known/logsumexp-nan": Signs("ReduceLogSumExp", "dropped-nan"),
    "known/matmulnbits-block512": Signs("com.microsoft.MatMulNBits", attributes={"block_size": 512}),
    "known/pad-averagepool-fusion": Signs(
        "Pad AveragePool", "optimizer", _VALUE, also=lambda seen: seen.finding.optimizer_pass == "Pad_Fusion"
    ),
    "known/pad-wrap": Signs(
        "Pad", None, FindingKind.ERROR, {"mode": "wrap"}, lambda seen: "wrap" in seen.call.error
    ),
    "known/qdq-gemm-alpha": Signs(
        "DequantizeLinear DequantizeLinear DequantizeLinear Gemm",
        OPTIMIZER,
        _VALUE,
        also=lambda seen: seen.attributes[-1].get("alpha", 1) != 1,
    ),
    "known/qgemm-pair-saturation": Signs("com.microsoft.QGemm", None, _VALUE, also=_has_large_products),
    "known/qlinearsoftmax-int8-wraps": Signs(
        "com.microsoft.QLinearSoftmax",
        also=lambda seen: (seen.wrong_element, seen.example.expected_value) == (-128, 127),
    ),
    "known/reducemax-nan": Signs("ReduceMax", "dropped-nan"),
    "known/reducemin-nan": Signs("ReduceMin", "dropped-nan"),
    "known/reducesum-twice": Signs("ReduceSum ReduceSum", None, FindingKind.SHAPE, {"keepdims": 0}),
    "known/relu-clip-float64": Signs(
        "Relu Clip", also=lambda seen: "Unexpected data type for Clip" in seen.call.error, cause=OPTIMIZER
    ),
    "known/relu-nan": Signs("Relu", "dropped-nan"),
    "known/resize-nearest-tie": Signs(
        "Resize", None, _VALUE, {"nearest_mode": "round_prefer_ceil"}, _rounds_a_tie_down
    ),
    "known/sigmoid-above-one": Signs(
        "Sigmoid", None, _VALUE, also=lambda seen: 1 < seen.wrong_element < 1.01
    ),
    "known/softmax-opset11": Signs("Softmax", None, _VALUE, also=_skips_flattening),
    "known/softplus-negative": Signs(
        "Softplus", None, _VALUE, also=lambda seen: -0.01 < seen.wrong_element < 0
    ),
}


@cache
def _link(name: str) -> str:
    return load_cases(bundled_folder() / f"{name}.yaml")[0].link


def upstream_link(report: Report, vendor: Vendor, run: Run, finding: Finding, call: Counterexample) -> str:
    """Empty unless the finding has a case's signs, and that case was reported to this vendor."""
    device = report.provider_options.get(run.provider, {}).get("device_type", "CPU")
    on_cpu = runtime(run.provider).is_fallback or (vendor is OPENVINO and device == "CPU")
    if finding.example is None or not (on_cpu or finding.cause == OPTIMIZER):  # the cases are of CPU kernels
        return ""
    seen = Evidence(run, finding, finding.example, call)
    return next(filter(vendor.owns, (_link(name) for name, signs in SIGNS.items() if signs.fit(seen))), "")
