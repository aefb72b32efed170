description: OpenVINO's Softplus is negative for inputs below about -18
link: https://github.com/openvinotoolkit/openvino/issues/35931
op: Softplus
opset: 17
dtype: float32
inputs:
  X: {value: [-10, -20, -60]}
expect:
  Y: [4.5398898e-05, 2.0611537e-09, 8.756511e-27]
