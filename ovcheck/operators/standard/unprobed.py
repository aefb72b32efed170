"""The operators that have no probes, and why. In a case or a model, `onnx.reference` judges them."""

from typing import Any

from ovcheck.operators import Operator
from ovcheck.operators.onnx_reference import unverified


def _unprobed(why: str, *names: str, **facts: Any) -> list[Operator]:
    return [unverified(name, unprobed=why, **facts) for name in names]


_CONTAINERS = "It takes or gives a sequence or an optional value, not a tensor."
_BINS = "The spec does not say how its bins are rounded, so no result can be called wrong."
_LATE = "It came after opset 25, the last that the default runtime loads."
_RANDOM = ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
_TEXT = ("RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit", "TfIdfVectorizer")
_MEL_INPUTS = ("num_mel_bins", "dft_length", "sample_rate", "lower_edge_hertz", "upper_edge_hertz")

OPERATORS = (
    *_unprobed("Its results are random.", "Bernoulli", "Multinomial", *_RANDOM, random=True),
    *_unprobed("It runs a subgraph, and computes nothing itself.", "If", "Loop", "Scan"),
    *_unprobed(_CONTAINERS, "ConcatFromSequence", "Optional", "OptionalGetElement", "OptionalHasElement"),
    *_unprobed(_CONTAINERS, "SequenceAt", "SequenceConstruct", "SequenceEmpty", "SequenceErase"),
    *_unprobed(_CONTAINERS, "SequenceInsert", "SequenceLength", "SequenceMap"),
    *_unprobed(_CONTAINERS, "SplitToSequence", constant_inputs=("split",)),
    *_unprobed("It works on text.", *_TEXT),
    *_unprobed("It decodes image files, and decoders may differ.", "ImageDecoder"),
    *_unprobed(_BINS, "MaxRoiPool"),
    *_unprobed(_BINS, "MelWeightMatrix", constant_inputs=_MEL_INPUTS, scalar_inputs=_MEL_INPUTS),
    *_unprobed(_LATE, "BitCast", "CausalConvWithState", "DequantizePacked", "Expm1", "GeGLU"),
    *_unprobed(
        _LATE, "GroupedMatMul", "LinearAttention", "Log1p", "LogCumSumExp", "Pack", "SwiGLU", "Unpack"
    ),
    *_unprobed(_LATE, "CumProd", constant_inputs=("axis",)),
)
