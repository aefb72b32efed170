"""The usual names of the patterns that optimizers fuse, for a title. A graph is known by its operators."""

from collections import Counter

from ovcheck.fuzzing.draft import Draft

# The first whose operators the graph has, at least as often, gives the name.
_PATTERNS = (
    ("Attention", "MatMul Softmax MatMul"),
    ("Layer norm", "ReduceMean Sub ReduceMean Sqrt"),
    ("RMS norm", "ReduceMean Add Sqrt"),
    ("L2 norm", "Pow ReduceSum Sqrt Div"),
    ("L2 norm", "Pow ReduceSum Pow Mul"),
    ("Softmax", "Exp ReduceSum Div"),
    ("Gelu", "Erf Add Mul Mul"),
    ("Gelu", "Tanh Add Add Mul Mul Mul"),
    ("Rotary embedding", "Slice Slice Concat Mul Mul Add"),
)


def pattern_name(draft: Draft) -> str:
    """Such as "RMS norm", or "" if the graph is none of the patterns."""
    ops = Counter(draft.ops)
    return next((name for name, needed in _PATTERNS if Counter(needed.split()) <= ops), "")
