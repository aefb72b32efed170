description: OpenVINO loses the rank that a constant adds after a Transpose
opset: 17
graph: |
  g (float[1,2] x) => (float[?,?,?] y)
    <float[1,1,1] c = {1}> {
    t = Transpose (x)
    y = Add (t, c)
  }
inputs:
  x: {value: [[2, 3]]}
expect:
  y: [[[3], [4]]]
