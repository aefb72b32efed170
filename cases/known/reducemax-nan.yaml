description: ReduceMax passes a NaN on from one position only
link: https://github.com/microsoft/onnxruntime/issues/10514
op: ReduceMax
opset: 13
dtype: float32
attributes: {axes: [1], keepdims: 0}
inputs:
  data: {value: [[nan, 2, 3, 1], [2, nan, 3, 1], [2, 3, nan, 1], [2, 3, 1, nan]]}
expect:
  reduced: [nan, nan, nan, nan]
