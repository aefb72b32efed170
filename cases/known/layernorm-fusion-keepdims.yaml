description: ONNX Runtime takes a chain for a layer normalization though its mean drops an axis
link: https://github.com/microsoft/onnxruntime/pull/31144
opset: 18
graph: |
  g (float[2,1,1] x) => (float[?,?,?] y)
    <int64[1] c1 = {-1}, float c2 = {2}, int64[1] c3 = {-1}, float c4 = {0.125}, float[1] c5 = {2.125}, float[1] c6 = {-2.25}> {
    t1 = ReduceMean <keepdims = 0> (x, c1)
    t2 = Sub (x, t1)
    t3 = Pow (t2, c2)
    t4 = ReduceMean (t3, c3)
    t5 = Add (t4, c4)
    t6 = Sqrt (t5)
    t7 = Div (t2, t6)
    t8 = Mul (t7, c5)
    y = Add (t8, c6)
  }
inputs:
  x: {value: [[[1]], [[2]]]}
expect:
  y: [[[-2.25], [-4.2534695]], [[-0.24653053], [-2.25]]]
