"""The operators that have no probes, and why. In a case or a model, `onnx.reference` judges them."""

from typing import Any

from ovcheck.operators import Operator, Spec
from ovcheck.operators.constraints import elementwise, rows, shape, signal, unusual
from ovcheck.operators.onnx_reference import unverified


def _unprobed(why: str, *names: str, **groups: Any) -> list[Operator]:
    return [unverified(name, unprobed=why, **groups) for name in names]


_CONTAINERS = "It takes or gives a sequence or an optional value, not a tensor."
_CONTROL = "It runs a subgraph, and computes nothing itself."
_BINS = "The spec does not say how its bins are rounded, so no result can be called wrong."
_LATE = "It came after opset 25, the last that the default runtime loads."
_MEL_INPUTS = ("num_mel_bins", "dft_length", "sample_rate", "lower_edge_hertz", "upper_edge_hertz")


OPERATORS = (
    *_unprobed(_CONTROL, "If", spec=Spec(constraints=shape.condition)),
    *_unprobed(_CONTROL, "Loop", spec=Spec(constraints=shape.loop)),
    *_unprobed(_CONTROL, "Scan"),
    *_unprobed(_CONTAINERS, "ConcatFromSequence", "Optional", "OptionalGetElement", "OptionalHasElement"),
    *_unprobed(_CONTAINERS, "SequenceAt", "SequenceConstruct", "SequenceEmpty", "SequenceErase"),
    *_unprobed(_CONTAINERS, "SequenceInsert", "SequenceLength", "SequenceMap"),
    *_unprobed(
        _CONTAINERS,
        "SplitToSequence",
        spec=Spec(constraints=shape.split_to_sequence, constant_inputs=("split",)),
    ),
    *_unprobed("It decodes image files, and decoders may differ.", "ImageDecoder"),
    *_unprobed(
        _BINS,
        "MelWeightMatrix",
        spec=Spec(
            constraints=signal.mel_weights,
            unusual=unusual.mel_weights,
            constant_inputs=_MEL_INPUTS,
            scalar_inputs=_MEL_INPUTS,
        ),
    ),
    *_unprobed(_LATE, "BitCast", "Expm1", "Log1p", spec=Spec(constraints=elementwise.same_shape)),
    *_unprobed(_LATE, "CumProd", spec=Spec(constraints=rows.along_axis, constant_inputs=("axis",))),
    *_unprobed(_LATE, "LogCumSumExp", spec=Spec(constraints=rows.along_axis)),
    *_unprobed(_LATE, "CausalConvWithState", "DequantizePacked", "GeGLU", "GroupedMatMul"),
    *_unprobed(_LATE, "LinearAttention", "Pack", "SwiGLU", "Unpack"),
)
