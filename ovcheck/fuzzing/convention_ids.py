"""What stands for a convention in the id of a fuzzed fault."""

# Stored ids are digests of these texts, so no entry may be changed or removed, whatever reports come to say.
# A new convention needs no entry.
_FROZEN_TEXTS = {
    "causal-mask-alignment": (
        "the documentation does not say how a causal mask lies over unequal numbers of queries and keys"
    ),
    "columns-of-a-scale": (
        "the documentation has an a_scale for each column of A, and the optimizer one for each of B"
    ),
    "coupled-gates": (
        "the spec is silent on how input_forget couples the gates, so forget = 1 - input is the truth"
    ),
    "float8-infinity": (
        "the spec points to tables that only Cast has, and those changed for infinity at opset 24"
    ),
    "integer-fmod": (
        "the spec contradicts itself: its text allows fmod only on floats, and its test uses integers"
    ),
    "like-the-body": "the spec contradicts itself, as its own function body gives such a result too",
    "mask-before-cap": (
        "the spec was changed with no new opset: as released, it added the mask before the cap, and had no "
        "result for a row that the mask hides wholly"
    ),
    "mask-filter-value": (
        "the documentation does not say whether this mask adds mask_filter_value or hides a key wholly"
    ),
    "mask-index-without-mask": (
        "ONNX Runtime's documentation does not say what mask_index holds without a mask"
    ),
    "new-tokens-in-a-batch": (
        "the documentation promises several new tokens after a past only for a batch of 1"
    ),
    "no-reference": "there is no reference here, so nothing says which provider is right",
    "onesided-inverse": "the spec forbade an inverse that is onesided, and was changed with no new opset",
    "only-expect": "only the case's own expect calls this wrong",
    "optional-mask-index": (
        "mask_index is documented as optional, but the schema needs it unless mask_index_type is 0"
    ),
    "past-without-present": (
        "the documentation is silent on a past with no present, and the runtime's tests ignore that past"
    ),
    "positions-of-first-prompt": (
        "the documentation gives each token a position, yet says that a first prompt reads only the first"
    ),
    "rank-of-packed-weights": (
        "the documentation gives B three axes, and the runtime checks that only in some kernels"
    ),
    "rank-of-scales": (
        "the documentation has only scalars and vectors for scales, and the optimizer writes more"
    ),
    "requantized": (
        "runtimes merge, move and add quantize pairs by design, the spec is silent on that, and one step at "
        "each pair explains the result"
    ),
    "scale-of-zeros": (
        "the spec was changed with no new opset: as released, it gave zeros a scale of 0, and not 1"
    ),
    "shared-buffer": "the documentation wants past and present to be one tensor, and here they are two",
    "silent-on-nan": "the spec is silent on NaN here, so numpy's convention is the truth",
    "silent-on-wrapping": "the spec is silent on unsigned overflow, so numpy's wrapping is the truth",
    "unquantized-factor": (
        "the documentation does not say how A is quantized, and this is the product of A as it is"
    ),
    "wider-window": "the operator was changed with no new version: its window once held one more key",
    "zero-point-before-rounding": (
        "the spec is silent on rounding here, and the result is right if the zero point is added before it"
    ),
}


def hashed_text(code: str) -> str:
    """The text that is hashed for the convention with this code."""
    return _FROZEN_TEXTS.get(code, code)
