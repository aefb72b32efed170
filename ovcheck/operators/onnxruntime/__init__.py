"""The records of ONNX Runtime's own operators, a family a module."""
