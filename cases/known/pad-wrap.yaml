description: OpenVINO takes a Pad in wrap mode, and then fails to load it
link: https://github.com/openvinotoolkit/openvino/issues/37772
op: Pad
opset: 19
dtype: float32
attributes: {mode: wrap}
inputs:
  data: {value: [1, 2, 3]}
  pads: {value: [1, 1], dtype: int64, constant: true}
expect:
  output: [3, 1, 2, 3, 1]
