description: OpenVINO's ReduceLogSumExp turns NaN into inf
link: https://github.com/openvinotoolkit/openvino/issues/35929
op: ReduceLogSumExp
opset: 18
dtype: float32
attributes: {keepdims: 1}
inputs:
  data: {value: [1, nan]}
expect:
  reduced: [nan]
