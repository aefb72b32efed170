description: ONNX Runtime turns 1 / x * c into c / x, also for integers
opset: 19
graph: |
  g (int32[1] x) => (int32[?] y)
    <int32 c1 = {1}, int32[2] c2 = {3,4}> {
    t = Div (c1, x)
    y = Mul (t, c2)
  }
inputs:
  x: {value: [4]}
expect:
  y: [0, 0]
