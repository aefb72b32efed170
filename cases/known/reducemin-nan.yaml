description: ReduceMin drops a NaN in the middle of its input
link: https://github.com/openvinotoolkit/openvino/issues/35928
op: ReduceMin
opset: 18
dtype: float32
attributes: {keepdims: 1}
inputs:
  data: {value: [1, nan, 3]}
expect:
  reduced: [nan]
