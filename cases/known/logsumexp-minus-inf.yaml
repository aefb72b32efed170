description: The CPU provider's ReduceLogSumExp of all -inf is NaN instead of -inf
link: https://github.com/microsoft/onnxruntime/issues/28461
op: ReduceLogSumExp
opset: 18
dtype: float32
inputs:
  data: {value: [-inf, -inf, -inf]}
expect:
  reduced: [-inf]
