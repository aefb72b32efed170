"""Why some operators of the default domain have no probes."""

RANDOM_OPS = (
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
)
_REASONS = {
    "Its results are random.": RANDOM_OPS,
    "It runs a subgraph, and computes nothing itself.": ("If", "Loop", "Scan"),
    "It takes or gives a sequence or an optional value, not a tensor.": (
        *("ConcatFromSequence", "Optional", "OptionalGetElement", "OptionalHasElement", "SequenceAt"),
        *("SequenceConstruct", "SequenceEmpty", "SequenceErase", "SequenceInsert", "SequenceLength"),
        *("SequenceMap", "SplitToSequence"),
    ),
    "It works on text.": (
        "RegexFullMatch",
        "StringConcat",
        "StringNormalizer",
        "StringSplit",
        "TfIdfVectorizer",
    ),
    "It decodes image files, and decoders may differ.": ("ImageDecoder",),
    "The spec does not say how its bins are rounded, so no result can be called wrong.": (
        "MaxRoiPool",
        "MelWeightMatrix",
    ),
    "It came after opset 25, the last that the default runtime loads.": (
        *("BitCast", "CausalConvWithState", "CumProd", "DequantizePacked", "Expm1", "GeGLU", "GroupedMatMul"),
        *("LinearAttention", "Log1p", "LogCumSumExp", "Pack", "SwiGLU", "Unpack"),
    ),
}

LEFT_OUT: dict[str, str] = {name: reason for reason, names in _REASONS.items() for name in names}
