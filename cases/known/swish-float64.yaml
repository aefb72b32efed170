description: ONNX Runtime fuses a Swish into QuickGelu, which has no float64 kernel
opset: 21
graph: |
  g (double[1] x) => (double[?] y)
    <double c = {1.702}> {
    t1 = Mul (x, c)
    t2 = Sigmoid (t1)
    y = Mul (x, t2)
  }
inputs:
  x: {value: [1]}
expect:
  y: [0.8457957659328212]
