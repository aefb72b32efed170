description: Pow of int64 is computed in floating point, so large results are inexact
# No upstream report is known, so the link is to the operator's definition.
link: https://onnx.ai/onnx/operators/onnx__Pow.html
op: Pow
opset: 15
dtype: int64
inputs:
  X: {value: [3, 7]}
  Y: {value: [39, 21]}
expect:
  Z: [4052555153018976267, 558545864083284007]
