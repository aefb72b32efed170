description: The CPU provider's Erf turns NaN into 1
link: https://github.com/microsoft/onnxruntime/issues/28462
op: Erf
opset: 13
dtype: float32
inputs:
  input: {value: [0, nan, 1]}
expect:
  output: [0, nan, 0.8427008]
