description: ONNX Runtime fuses Transpose and MatMul into an operator that has no float64 kernel
opset: 19
graph: |
  g (double[1,1,1] x1, double[1,1,1] x2) => (double[?,?,?] y) {
    t = Transpose <perm = [0, 2, 1]> (x1)
    y = MatMul (x2, t)
  }
inputs:
  x1: {value: [[[1]]]}
  x2: {value: [[[2]]]}
expect:
  y: [[[2]]]
