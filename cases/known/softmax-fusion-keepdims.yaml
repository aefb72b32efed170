description: OpenVINO takes a chain for a Softmax though its sum drops an axis
opset: 19
graph: |
  g (float[1,1,2,1] x) => (float[?,?,?,?] y)
    <int64[1] c = {3}> {
    t1 = Exp (x)
    t2 = ReduceSum <keepdims = 0> (t1, c)
    y = Div (t1, t2)
  }
inputs:
  x: {value: [[[[1], [2]]]]}
expect:
  y: [[[[1, 0.36787942], [2.718282, 1]]]]
