"""Dtypes, their arithmetic, and sequences of their values. Knows nothing of ONNX."""
