description: OpenVINO casts a float to int64 by way of int32
link: https://github.com/openvinotoolkit/openvino/issues/35896
op: Cast
opset: 19
dtype: float32
attributes: {to: int64}
inputs:
  input: {value: [4294967296, -2.5]}
expect:
  output: [4294967296, -2]
