description: The CPU provider's Sigmoid exceeds 1 for a few inputs near 18
link: https://github.com/microsoft/onnxruntime/issues/22557
op: Sigmoid
opset: 13
dtype: float32
inputs:
  X: {value: [-16, -18, 17.844]}
expect:
  Y: [1.1253516e-07, 1.5229979e-08, 1]
