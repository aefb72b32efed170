description: ONNX Runtime folds a Transpose into a MatMul with a vector, and then ignores it
opset: 19
graph: |
  g (float[2,2] x) => (float[2] y) <float[2] v = {10, 1}> {
    t = Transpose (x)
    y = MatMul (t, v)
  }
inputs:
  x: {value: [[1, 2], [3, 4]]}
expect:
  y: [13, 24]
