description: OpenVINO turns the maximum of a Concat into the maximum of its parts, element by element
opset: 18
graph: |
  g (float[1,2] a, float[1,2] b) => (float[?] y) <int64[1] axes = {1}> {
    t = Concat <axis = 1> (a, b)
    y = ReduceMax <keepdims = 0> (t, axes)
  }
inputs:
  a: {value: [[1, 4]]}
  b: {value: [[3, 2]]}
expect:
  y: [4]
