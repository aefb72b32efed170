description: ONNX Runtime turns a Gather of a Range into a Slice, which ends elsewhere for negative indices
opset: 19
graph: |
  g (float[2] x1, int64 x2) => (float[?] y)
    <int64 c1 = {-2}, int64 c2 = {0}> {
    t = Range (c1, c2, x2)
    y = Gather (x1, t)
  }
inputs:
  x1: {value: [1, 2]}
  x2: {value: 1}
expect:
  y: [1, 2]
