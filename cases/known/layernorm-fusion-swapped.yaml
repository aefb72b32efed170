description: ONNX Runtime takes a chain for a layer normalization though it subtracts the other way round
opset: 12
graph: |
  g (float[2] x) => (float[?] y)
    <float c1 = {2}, float c2 = {1e-05}, float[2] c3 = {3,4}, float[2] c4 = {4,5}> {
    t1 = ReduceMean <axes = [-1]> (x)
    t2 = Sub (t1, x)
    t3 = Pow (t2, c1)
    t4 = ReduceMean <axes = [-1]> (t3)
    t5 = Add (t4, c2)
    t6 = Sqrt (t5)
    t7 = Div (t2, t6)
    t8 = Mul (t7, c3)
    y = Add (t8, c4)
  }
inputs:
  x: {value: [5, 6]}
expect:
  y: [6.99994, 1.0000801]
