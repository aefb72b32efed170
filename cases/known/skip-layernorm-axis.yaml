description: ONNX Runtime fuses Add into LayerNormalization, and loses its axis
opset: 21
graph: |
  g (float[2,1,1] x1, float[2,1,1] x2) => (float[?,?,?] y)
    <float[1] c = {1}> {
    t = Add (x1, x2)
    y = LayerNormalization <axis = -3> (t, c)
  }
inputs:
  x1: {value: [[[1]], [[2]]]}
  x2: {value: [[[2]], [[3]]]}
expect:
  y: [[[-0.999995]], [[0.999995]]]
