"""The operators that have no probes, and why. In a case or a model, `onnx.reference` judges them."""

from functools import partial
from typing import Any

from ovcheck.operators import Operator
from ovcheck.operators.constraints import elementwise, rows, sampling, shape, signal
from ovcheck.operators.onnx_reference import unverified


def _unprobed(why: str, *names: str, **facts: Any) -> list[Operator]:
    return [unverified(name, unprobed=why, **facts) for name in names]


_CONTAINERS = "It takes or gives a sequence or an optional value, not a tensor."
_BINS = "The spec does not say how its bins are rounded, so no result can be called wrong."
_LATE = "It came after opset 25, the last that the default runtime loads."
_TEXT = ("RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit", "TfIdfVectorizer")
_MEL_INPUTS = ("num_mel_bins", "dft_length", "sample_rate", "lower_edge_hertz", "upper_edge_hertz")

_random = partial(_unprobed, "Its results are random.", random=True)
_control = partial(_unprobed, "It runs a subgraph, and computes nothing itself.")

OPERATORS = (
    *_random("Bernoulli", "RandomNormalLike", "RandomUniformLike", constraints=elementwise.same_shape),
    *_random("RandomNormal", "RandomUniform", constraints=shape.random_values),
    *_random("Multinomial", constraints=shape.multinomial),
    *_control("If", constraints=shape.condition),
    *_control("Loop", constraints=shape.loop),
    *_control("Scan"),
    *_unprobed(_CONTAINERS, "ConcatFromSequence", "Optional", "OptionalGetElement", "OptionalHasElement"),
    *_unprobed(_CONTAINERS, "SequenceAt", "SequenceConstruct", "SequenceEmpty", "SequenceErase"),
    *_unprobed(_CONTAINERS, "SequenceInsert", "SequenceLength", "SequenceMap"),
    *_unprobed(
        _CONTAINERS, "SplitToSequence", constant_inputs=("split",), constraints=shape.split_to_sequence
    ),
    *_unprobed("It works on text.", *_TEXT),
    *_unprobed("It decodes image files, and decoders may differ.", "ImageDecoder"),
    *_unprobed(_BINS, "MaxRoiPool", constraints=sampling.roi_pool),
    *_unprobed(
        _BINS,
        "MelWeightMatrix",
        constant_inputs=_MEL_INPUTS,
        scalar_inputs=_MEL_INPUTS,
        constraints=signal.mel_weights,
    ),
    *_unprobed(_LATE, "BitCast", "Expm1", "Log1p", constraints=elementwise.same_shape),
    *_unprobed(_LATE, "CumProd", constant_inputs=("axis",), constraints=rows.along_axis),
    *_unprobed(_LATE, "LogCumSumExp", constraints=rows.along_axis),
    *_unprobed(_LATE, "CausalConvWithState", "DequantizePacked", "GeGLU", "GroupedMatMul"),
    *_unprobed(_LATE, "LinearAttention", "Pack", "SwiGLU", "Unpack"),
)
