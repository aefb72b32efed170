description: OpenVINO takes a chain for an L2 normalization though its sum drops an axis
opset: 17
graph: |
  g (float[1,2,1] x) => (float[?,?,?] y)
    <float c1 = {2}, int64[1] c2 = {2}, float c3 = {0.125}> {
    t1 = Pow (x, c1)
    t2 = ReduceSum <keepdims = 0> (t1, c2)
    t3 = Add (t2, c3)
    t4 = Sqrt (t3)
    y = Div (x, t4)
  }
inputs:
  x: {value: [[[1], [2]]]}
expect:
  y: [[[0.9428091, 0.49236596], [1.8856182, 0.9847319]]]
