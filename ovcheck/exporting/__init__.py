"""`ovcheck scan --export`: the probes as tests in the layout of ONNX's node tests."""
