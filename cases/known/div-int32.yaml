description: OpenVINO divides int32 in float32, which is inexact above 2^24
link: https://github.com/openvinotoolkit/openvino/issues/35830
op: Div
opset: 14
dtype: int32
inputs:
  A: {value: [16777217, 100000007]}
  B: {value: [1, 3]}
expect:
  C: [16777217, 33333335]
