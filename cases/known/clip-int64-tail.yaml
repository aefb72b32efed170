description: Clip misjudges int64 values above 2^31; on the CPU provider only the tail is right
link: https://github.com/microsoft/onnxruntime/pull/32475
op: Clip
opset: 13
dtype: int64
inputs:
  input: {value: [3000000000, 3000000000, 3000000000]}
  min: {value: 0, constant: true}
  max: {value: 100, constant: true}
expect:
  output: [100, 100, 100]
