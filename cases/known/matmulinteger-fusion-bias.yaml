description: ONNX Runtime fuses MatMulInteger with a scale for each row, and scales the bias too
opset: 18
graph: |
  g (uint8[2,1] x, float[2,1] rows) => (float[?,?] y)
    <uint8[1,2] w = {1,2}, float s = {0.5}, float[2] bias = {10,20}> {
    t1 = MatMulInteger (x, w)
    t2 = Cast <to = 1> (t1)
    t3 = Mul (rows, s)
    t4 = Mul (t2, t3)
    y = Add (t4, bias)
  }
inputs:
  x: {value: [[1], [2]]}
  rows: {value: [[2], [4]]}
expect:
  y: [[11, 22], [14, 28]]
