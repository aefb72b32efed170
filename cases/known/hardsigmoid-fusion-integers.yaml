description: OpenVINO fuses a hard sigmoid of integers, and rounds where Div truncates
opset: 24
graph: |
  g (int32[1] x) => (int32[?] y)
    <int32 c1 = {3}, int32 c2 = {6}, int32 c3 = {6}> {
    t1 = Add (x, c1)
    t2 = Relu (t1)
    t3 = Min (c2, t2)
    y = Div (t3, c3)
  }
inputs:
  x: {value: [2]}
expect:
  y: [0]
