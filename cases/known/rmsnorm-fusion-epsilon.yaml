description: ONNX Runtime fuses an RMS normalization in float64, and loses its epsilon
opset: 17
graph: |
  g (double[1] x) => (double[?] y)
    <double c1 = {2}, double c2 = {0.125}, double[1] c3 = {-0.125}> {
    t1 = Pow (x, c1)
    t2 = ReduceMean <axes = [-1]> (t1)
    t3 = Add (t2, c2)
    t4 = Sqrt (t3)
    t5 = Div (x, t4)
    y = Mul (t5, c3)
  }
inputs:
  x: {value: [-1.34375]}
expect:
  y: [0.12088575685924072]
