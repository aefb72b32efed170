description: OpenVINO moves a Transpose past a sum that drops an axis, and gets the order wrong
opset: 16
graph: |
  g (float[1,1,2] x) => (float[?,?] y)
    <int64[1] c = {0}> {
    t = Transpose <perm = [1, 2, 0]> (x)
    y = ReduceSum <keepdims = 0> (t, c)
  }
inputs:
  x: {value: [[[1, 2]]]}
expect:
  y: [[1], [2]]
