description: OpenVINO fuses Min and Max, and loses the rank that a bound adds
opset: 21
graph: |
  g (float[1] x) => (float[?,?] y)
    <float c1 = {6}, float[1,1] c2 = {6}> {
    t = Min (x, c1)
    y = Max (t, c2)
  }
inputs:
  x: {value: [3]}
expect:
  y: [[6]]
