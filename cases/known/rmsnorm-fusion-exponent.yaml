description: ONNX Runtime takes a chain for an RMS normalization whatever its exponent is
opset: 24
graph: |
  g (float[1] x) => (float[?] y)
    <float c1 = {-2}, int64[1] c2 = {-1}, float c3 = {0.125}, float[1] c4 = {3.75}> {
    t1 = Pow (x, c1)
    t2 = ReduceMean (t1, c2)
    t3 = Add (t2, c3)
    t4 = Sqrt (t3)
    t5 = Div (x, t4)
    y = Mul (t5, c4)
  }
inputs:
  x: {value: [-2.5]}
expect:
  y: [-17.560984]
