"""The patterns that optimizers fuse or remove, after the kinds of rewrite in runtimes and simplifiers."""

from ovcheck.fuzzing.graphs.patterns import (
    activations,
    layers,
    moves,
    normalizations,
    quantized,
    transformers,
)
from ovcheck.fuzzing.graphs.patterns.parts import Pattern

__all__ = ["PATTERNS", "Pattern"]

PATTERNS = (
    *normalizations.PATTERNS,
    *activations.PATTERNS,
    *layers.PATTERNS,
    *transformers.PATTERNS,
    *quantized.PATTERNS,
    *moves.PATTERNS,
)
