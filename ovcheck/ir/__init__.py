"""ONNX nodes, graphs, schemas and files."""
