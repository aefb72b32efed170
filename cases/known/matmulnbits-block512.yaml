description: With blocks of 512 weights, the CPU provider multiplies by memory that it never wrote
link: https://github.com/microsoft/onnxruntime/issues/28551
op: MatMulNBits
dtype: float32
attributes: {K: 512, N: 1, block_size: 512}
inputs:
  A: {value: 1, shape: [1, 512]}
  B: {value: 187, shape: [1, 1, 256], constant: true}
  scales: {value: [0.25], constant: true}
expect:
  Y: [[384]]
