"""Which operators follow each other. Optimizers rewrite neighbours of certain kinds, so those come often."""

import random
from collections.abc import Sequence

# An operator that stands twice is drawn twice as often.
_TRANSPOSE = ("Transpose",)
_CAST = ("Cast",)
_RESHAPE = ("Reshape", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity")
_REPEAT = ("Expand", "Expand", "Expand", "Tile", "ConstantOfShape")
_PART = ("Slice", "Slice", "Gather", "Gather", "Split")
_JOIN = ("Concat", "Concat", "Concat", "Pad")
_PAD = ("Pad",)
_REDUCE = (
    *("ReduceSum", "ReduceSum", "ReduceMean", "ReduceMean", "ReduceMax", "ReduceMax", "ReduceMin"),
    *("ReduceProd", "ReduceL1", "ReduceL2", "ArgMax"),
)
_LINEAR = ("Add", "Add", "Mul", "Mul", "Sub", "Div")
_ARITHMETIC = (*_LINEAR, "Pow", "Pow", "Max", "Min", "Sum", "Neg", "Abs", "Sqrt", "Reciprocal")
_CLIP = ("Relu", "Clip")
_ACTIVATION = (*_CLIP, *_CLIP, "LeakyRelu", "PRelu", "Sigmoid", "Tanh", "HardSigmoid", "Elu", "Softplus")
_PRODUCT = ("MatMul", "MatMul", "Gemm")
_CONVOLUTION = ("Conv", "Conv", "Conv", "ConvTranspose")
_WINDOW = ("Conv", "Conv", "MaxPool", "AveragePool", "GlobalAveragePool", "Resize")
_NORMALIZATION = ("BatchNormalization", "BatchNormalization", "LayerNormalization", "Softmax", "LogSoftmax")
_COMPARISON = ("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual")
_LOGIC = ("Not", "Where", "Where", "And", "Or", "Cast")
_MOVE = (*_TRANSPOSE * 3, *_RESHAPE, *_REPEAT, *_PART, *_JOIN)
# Those with a size or an axis among their inputs, which exporters often compute.
_SIZED = (
    *("Reshape", "Reshape", "Expand", "Expand", "Slice", "Slice", "TopK", "TopK", "Tile", "ConstantOfShape"),
    *("Pad", "Resize", "Split", "Gather", "OneHot", "Trilu", "CumSum"),
)
_LAYER = (*_PRODUCT, *_CONVOLUTION)
_COMMON = (
    *_MOVE,
    *_REDUCE,
    *_ARITHMETIC,
    *_ACTIVATION,
    *_LAYER,
    *_WINDOW,
    *_NORMALIZATION,
    *_CAST * 3,
    "Where",
)

Kinds = Sequence[Sequence[str]]
_REWRITTEN: Sequence[Kinds] = (
    # Two of a kind are merged.
    *(
        (kind, kind)
        for kind in (_TRANSPOSE, _CAST, _RESHAPE, _PART, _JOIN, _REDUCE, _REDUCE, _CLIP, _ARITHMETIC)
    ),
    (_LINEAR, _LINEAR, _LINEAR),
    (_CAST, _COMMON, _CAST),
    # A move is pushed through its neighbour, or folded into it.
    (_TRANSPOSE, _COMMON, _TRANSPOSE),
    (_RESHAPE, _COMMON, _RESHAPE),
    *((_TRANSPOSE, kind) for kind in (_PRODUCT, _PRODUCT, _REDUCE, _MOVE)),
    *((kind, _REDUCE) for kind in (_JOIN, _RESHAPE, _REPEAT)),
    *((kind, _MOVE) for kind in (_REDUCE, _PRODUCT, _MOVE)),
    (_JOIN, _PART),
    (_REPEAT, _ARITHMETIC),
    (_PAD, _WINDOW),
    # A product takes in what comes before and after it.
    (_LINEAR, _LAYER),
    (_PRODUCT, _LINEAR),
    (_CONVOLUTION, _LINEAR),
    (_LAYER, _ACTIVATION),
    (_LAYER, ("BatchNormalization", "Sum", *_LINEAR), _ACTIVATION),
    (_WINDOW, _WINDOW, _ARITHMETIC),
    (_LINEAR, _NORMALIZATION),
    (_COMPARISON, _LOGIC, _LOGIC),
    (_LINEAR, _REDUCE, _LINEAR),
    # A shape is worked out before the model runs, and the node that it is read from may be dropped.
    ((*_CAST, *_TRANSPOSE, *_RESHAPE, *_JOIN), ("Shape", "Shape", "Size"), (*_PART, *_LINEAR, *_CAST)),
)
# What quantizers put between two quantize pairs.
_QUANTIZED = (*_LAYER, *_LAYER, "Gemm", *_MOVE, *_WINDOW, *_ACTIVATION, "Add", "Mul", "Softmax", "Where")

Chain = list[str | None]  # None stands for any operator that takes the result before it


def draw_chain(rng: random.Random, named: Sequence[str], *, quantized: bool) -> Chain:
    """The operators of one graph, in order. Each of the named ones is among them."""
    chain: Chain
    wanted = rng.choice(named) if named else None
    rewritten = [kinds for kinds in _REWRITTEN if not wanted or any(wanted in kind for kind in kinds)]
    if quantized and rng.random() < 0.7:
        chain = [rng.choice(_QUANTIZED) for _ in range(rng.choice((1, 1, 2)))]
    elif rewritten and rng.random() < 0.72:
        chain = [*_of_kinds(rng, rng.choice(rewritten), wanted)]
        before = rng.choice(_COMMON)
        if rng.random() < 0.2:
            chain.insert(0, before)
        after = rng.choice(_COMMON)
        if rng.random() < 0.2:
            chain.append(after)
    else:
        length = rng.choice((2, 2, 3, 3, 4))
        chain = [rng.choice(_COMMON) if rng.random() < 0.45 else None for _ in range(length)]
    for op in named:
        if op not in chain:
            chain.insert(rng.randint(0, len(chain)), op)
    return chain


def draw_sized_chain(rng: random.Random) -> Chain:
    """An operator that takes sizes, at times with a neighbour, which may be rewritten for its shape."""
    chain: Chain = [rng.choice(_SIZED)]
    if rng.random() < 0.5:
        chain.insert(rng.randint(0, 1), rng.choice(rng.choice((_SIZED, _COMMON))))
    return chain


def _of_kinds(rng: random.Random, kinds: Kinds, wanted: str | None) -> list[str]:
    """An operator of each kind, with `wanted` among them. Ends of one kind are often the same operator."""
    chain = [rng.choice(kind) for kind in kinds]
    if wanted:
        chain[rng.choice([at for at, kind in enumerate(kinds) if wanted in kind])] = wanted
    if kinds[0] is kinds[-1] and wanted != chain[-1] and rng.random() < 0.55:
        chain[-1] = chain[0]
    return chain
