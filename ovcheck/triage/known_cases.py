"""Tells whether a finding is the one that a bundled case links to upstream.

An operator's name is not enough: one operator has several faults, and a wrong link is worse than none.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np

from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import numpy_type
from ovcheck.numerics import dtypes
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.kinds import OPTIMIZER, FindingKind
from ovcheck.results.report import Example, Finding, Report, Run
from ovcheck.runtimes.registry import OPENVINO, Vendor, runtime


@dataclass(frozen=True)
class FindingInCall:
    """A finding with the call that shows it, to be held against the signs of each known case."""

    run: Run
    finding: Finding
    example: Example
    call: Counterexample

    @cached_property
    def nodes(self) -> Sequence[Node]:
        subject = self.call.rewritten or self.call.subject
        return subject.nodes if isinstance(subject, Graph) else [subject]

    @cached_property
    def ops(self) -> list[str]:
        return [node.op for node in self.nodes]

    @property
    def attributes(self) -> list[Mapping[str, Any]]:
        """The attributes of each node."""
        return [node.attributes for node in self.nodes]

    @property
    def cause(self) -> str | None:
        """The finding's cause, whether or not subnormals are flushed as well. None if it only exposes."""
        if self.finding.cause is None or self.finding.only_exposed:
            return None
        return self.finding.cause.removesuffix("-ftz")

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

    ops: str  # the operator of each node, in order, with spaces between them
    cause: str | None = None
    kind: FindingKind | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)  # of the last node
    also: Callable[[FindingInCall], Any] = lambda seen: True  # a further test that the finding must pass

    def fit(self, seen: FindingInCall) -> bool:
        return (
            seen.ops == self.ops.split()
            and self.cause == seen.cause
            and self.kind in (None, seen.finding.kind)
            and all(seen.attributes[-1].get(name) == value for name, value in self.attributes.items())
            and self._passes_further_test(seen)
        )

    def _passes_further_test(self, seen: FindingInCall) -> bool:
        try:
            return bool(self.also(seen))
        except (LookupError, ValueError):  # the call lacks a tensor or an element that the case's call has
            return False


def _rounds_a_tie_down(seen: FindingInCall) -> bool:
    """Whether, under half_pixel, the wrong element lies midway between two inputs and is the lower one."""
    attributes = seen.attributes[0]
    if attributes.get("coordinate_transformation_mode", "half_pixel") != "half_pixel":
        return False
    if attributes.get("mode", "nearest") != "nearest":
        return False
    old_shape = np.array(seen.data.shape)
    new_shape = np.array(seen.example.shapes[seen.finding.output])
    upper, rest = np.divmod((2 * np.array(seen.example.index) + 1) * old_shape, 2 * new_shape)
    lower = np.where(rest == 0, upper - 1, upper)
    return bool(seen.data[tuple(upper)] != seen.data[tuple(lower)] == seen.wrong_element)


def _skips_flattening(seen: FindingInCall) -> bool:
    """Whether the result sums to 1 along the axis alone, where the rule takes in the later axes too."""
    got = seen.call.got[seen.finding.output].astype(float)
    axis = seen.attributes[0].get("axis", 1)
    later_elements = np.prod(got.shape[axis % got.ndim + 1 :])
    return bool(seen.run.opset < 13 and later_elements > 1 and np.allclose(got.sum(axis), 1, atol=0.01))


def _keeps_a_last_window(seen: FindingInCall) -> bool:
    """Whether some axes of the result are too long by one, and the others right."""
    got = seen.call.got[seen.finding.output].shape
    expected = seen.example.shapes[seen.finding.output]
    return len(got) == len(expected) and set(np.subtract(got, expected)) == {0, 1}


def _skips_truncation(seen: FindingInCall) -> bool:
    """Whether a fraction comes out as true, though a cast to an integer should have made it zero first."""
    to_integer = numpy_type(seen.attributes[0]["to"]).kind in "iu"
    return bool(to_integer and seen.wrong_element and 0 < abs(seen.data[tuple(seen.example.index or ())]) < 1)


def _has_large_products(seen: FindingInCall) -> bool:
    """Whether an unsigned factor passes 128, without which two products cannot pass 16 bits."""
    return bool(seen.data.dtype == np.uint8 and seen.data.max(initial=0) > 128)


def _has_dtype(dtype: str) -> Callable[[FindingInCall], bool]:
    return lambda seen: seen.data.dtype.name == dtype


_VALUE = FindingKind.VALUE
SIGNS = {
    "reducelogsumexp": Signs("ReduceLogSumExp", cause="naive-float32"),
    "known/abs-int64": Signs("Abs", cause="int32-narrowing", also=_has_dtype("int64")),
    "known/add-uint8": Signs("Add", cause="saturation", also=_has_dtype("uint8")),
    "known/averagepool-ceil": Signs(
        "AveragePool", kind=FindingKind.SHAPE, attributes={"ceil_mode": 1}, also=_keeps_a_last_window
    ),
    "known/cast-chain": Signs("Cast Cast", kind=_VALUE, attributes={"to": 9}, also=_skips_truncation),
    "known/cast-int4-truncates": Signs("Cast", cause="truncation"),
    "known/cast-to-int64": Signs(
        "Cast", cause="int32-narrowing", attributes={"to": 7}, also=lambda seen: seen.data.dtype.kind == "f"
    ),
    "known/clip-int64-tail": Signs("Clip", cause="signed-low-half"),
    "known/div-int32": Signs("Div", cause="integer-in-float32", also=_has_dtype("int32")),
    "known/erf-nan": Signs("Erf", cause="dropped-nan"),
    "known/layernorm-offset": Signs("LayerNormalization", cause="one-pass-variance"),
    "known/layernorm-fusion-keepdims": Signs(
        "ReduceMean Sub Pow ReduceMean Add Sqrt Div Mul Add",
        cause=OPTIMIZER,
        also=lambda seen: any(attributes.get("keepdims") == 0 for attributes in seen.attributes),
    ),
    "known/logsumexp-minus-inf": Signs(
        "ReduceLogSumExp", kind=FindingKind.NAN, also=lambda seen: seen.example.expected_value == "-inf"
    ),
    "known/logsumexp-nan": Signs("ReduceLogSumExp", cause="dropped-nan"),
    "known/matmulnbits-block512": Signs("com.microsoft.MatMulNBits", attributes={"block_size": 512}),
    "known/pad-averagepool-fusion": Signs(
        "Pad AveragePool",
        cause="optimizer",
        kind=_VALUE,
        also=lambda seen: seen.finding.optimizer_pass == "Pad_Fusion",
    ),
    "known/pad-wrap": Signs(
        "Pad",
        kind=FindingKind.ERROR,
        attributes={"mode": "wrap"},
        also=lambda seen: "wrap" in seen.call.error,
    ),
    "known/qdq-gemm-alpha": Signs(
        "DequantizeLinear DequantizeLinear DequantizeLinear Gemm",
        cause=OPTIMIZER,
        kind=_VALUE,
        also=lambda seen: seen.attributes[-1].get("alpha", 1) != 1,
    ),
    "known/qgemm-pair-saturation": Signs("com.microsoft.QGemm", kind=_VALUE, also=_has_large_products),
    "known/qlinearsoftmax-int8-wraps": Signs(
        "com.microsoft.QLinearSoftmax",
        kind=_VALUE,
        also=lambda seen: (seen.wrong_element, seen.example.expected_value) == (-128, 127),
    ),
    "known/reducemax-nan": Signs("ReduceMax", cause="dropped-nan"),
    "known/reducemin-nan": Signs("ReduceMin", cause="dropped-nan"),
    "known/reducesum-twice": Signs("ReduceSum ReduceSum", kind=FindingKind.SHAPE, attributes={"keepdims": 0}),
    "known/relu-clip-float64": Signs(
        "Relu Clip", also=lambda seen: "Unexpected data type for Clip" in seen.call.error, cause=OPTIMIZER
    ),
    "known/relu-nan": Signs("Relu", cause="dropped-nan"),
    "known/resize-nearest-tie": Signs(
        "Resize", kind=_VALUE, attributes={"nearest_mode": "round_prefer_ceil"}, also=_rounds_a_tie_down
    ),
    "known/sigmoid-above-one": Signs("Sigmoid", kind=_VALUE, also=lambda seen: 1 < seen.wrong_element < 1.01),
    "known/softmax-opset11": Signs("Softmax", kind=_VALUE, also=_skips_flattening),
    "known/softplus-negative": Signs(
        "Softplus", kind=_VALUE, also=lambda seen: -0.01 < seen.wrong_element < 0
    ),
}


@cache
def _link(name: str) -> str:
    # Late, as YAML is slow to import and most faults are not known.
    from ovcheck.casefile.discover import bundled_folder
    from ovcheck.casefile.load import load_cases

    return load_cases(bundled_folder() / f"{name}.yaml")[0].link


def upstream_link(report: Report, vendor: Vendor, run: Run, finding: Finding, call: Counterexample) -> str:
    """The link to this vendor's issue for the known case whose signs the finding has, or "" for none."""
    device = report.provider_options.get(run.provider, {}).get("device_type", "CPU")
    is_cpu_provider = runtime(finding.blamed or run.provider).is_fallback
    runs_cpu_kernels = is_cpu_provider or (vendor is OPENVINO and device == "CPU")
    # Each known case is a fault of a CPU kernel, or of the optimizer, which is the same for every device.
    may_be_known = runs_cpu_kernels or (finding.cause == OPTIMIZER and not finding.only_exposed)
    has_strings = any(dtypes.is_string(item.dtype) for item in (*call.inputs.values(), *call.got.values()))
    if finding.example is None or not may_be_known or has_strings:
        return ""
    seen = FindingInCall(run, finding, finding.example, call)
    for name, signs in SIGNS.items():
        if signs.fit(seen) and vendor.owns(_link(name)):
            return _link(name)
    return ""
