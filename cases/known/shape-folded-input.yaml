description: Once ONNX Runtime folds a Shape away, OpenVINO's provider reads the wrong input
opset: 20
graph: |
  g (float[1] x1, int64[1] x2) => (int64[?] y) {
    t = Shape (x1)
    y = Add (x2, t)
  }
inputs:
  x1: {value: [1]}
  x2: {value: [2]}
expect:
  y: [3]
