description: The CPU provider's LayerNormalization loses the variance under a large offset
link: https://github.com/microsoft/onnxruntime/issues/28463
op: LayerNormalization
opset: 17
dtype: float32
inputs:
  X: {value: [[30000, 30002], [50001, 50003], [70001, 70003]]}
  Scale: {value: [1, 1], constant: true}
expect:
  Y: [[-0.999995, 0.999995], [-0.999995, 0.999995], [-0.999995, 0.999995]]
