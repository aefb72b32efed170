description: OpenVINO narrows int64 to int32, so Abs loses the high bits
link: https://github.com/openvinotoolkit/openvino/issues/35890
op: Abs
opset: 13
dtype: int64
inputs:
  X: {value: [-4294967305, -4]}
expect:
  Y: [4294967305, 4]
