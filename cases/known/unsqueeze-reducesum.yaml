description: OpenVINO sums over another axis when an Unsqueeze with a negative axis comes first
opset: 13
graph: |
  g (float[1,2] x) => (float[?,?,?] y)
    <int64[1] c1 = {-1}, int64[1] c2 = {-2}> {
    t = Unsqueeze (x, c1)
    y = ReduceSum (t, c2)
  }
inputs:
  x: {value: [[1, 2]]}
expect:
  y: [[[3]]]
