description: OpenVINO saturates a uint8 sum that should wrap around
link: https://github.com/openvinotoolkit/openvino/issues/35647
op: Add
opset: 14
dtype: uint8
inputs:
  A: {value: [250, 1]}
  B: {value: [9, 2]}
expect:
  C: [3, 3]
