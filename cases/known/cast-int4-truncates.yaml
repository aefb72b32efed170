description: OpenVINO truncates a float that is cast to int4, where it should round to the nearest
link: https://github.com/openvinotoolkit/openvino/pull/32709
op: Cast
opset: 21
dtype: float32
attributes: {to: int4}
inputs:
  input: {value: [1.75, -2.75, 0.25, 5.5]}
expect:
  output: [2, -3, 0, 6]
