"""The operators of `ai.onnx.ml`, which scikit-learn, XGBoost and LightGBM models are converted to.

`onnx.reference` computes them in float32, with no bound on its error, so ovcheck has references for them.
The tests compare these references with `onnx.reference`.
"""
