description: OpenVINO sums over another axis when a Reshape comes first
opset: 14
graph: |
  g (float[1,2,1,2] x) => (float[?,?,?,?,?] y)
    <int64[5] c1 = {1,2,0,1,2}, int64[1] c2 = {-4}> {
    t = Reshape (x, c1)
    y = ReduceSum (t, c2)
  }
inputs:
  x: {value: [[[[1, 2]], [[3, 4]]]]}
expect:
  y: [[[[[4, 6]]]]]
