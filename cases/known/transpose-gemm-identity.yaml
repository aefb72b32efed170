description: ONNX Runtime folds a Transpose that changes nothing into Gemm as a real one
opset: 17
graph: |
  g (float[2,2] x1, float[2,1] x2) => (float[?,?] y) {
    t = Transpose <perm = [0, 1]> (x1)
    y = Gemm (t, x2)
  }
inputs:
  x1: {value: [[1, 2], [3, 4]]}
  x2: {value: [[2], [3]]}
expect:
  y: [[8], [18]]
