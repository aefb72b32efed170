description: OpenVINO's Relu turns NaN into 0
link: https://github.com/openvinotoolkit/openvino/issues/35649
op: Relu
opset: 14
dtype: float32
inputs:
  X: {value: [nan, -2, 3]}
expect:
  Y: [nan, 0, 3]
