description: ONNX Runtime drops the truncating Cast from a chain of float to int32 to bool
link: https://github.com/microsoft/onnxruntime/issues/28089
opset: 13
graph: |
  g (float[4] x) => (bool[4] y) {
    t = Cast <to = 6> (x)
    y = Cast <to = 9> (t)
  }
inputs:
  x: {value: [0.75, -0.5, 0, 3]}
expect:
  y: [false, false, false, true]
