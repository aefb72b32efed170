description: OpenVINO's Softmax ignores the flattening rule of opset 11
link: https://github.com/openvinotoolkit/openvino/issues/37823
op: Softmax
opset: 11
dtype: float32
attributes: {axis: 1}
inputs:
  input: {value: [[[0, 0], [0, 0]]]}
expect:
  output: [[[0.25, 0.25], [0.25, 0.25]]]
