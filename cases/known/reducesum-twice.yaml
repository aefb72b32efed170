description: OpenVINO merges two sums over a negative axis into a sum over one axis
link: https://github.com/openvinotoolkit/openvino/issues/31833
opset: 13
graph: |
  g (float[1,2,2] x) => (float[?] y) <int64[1] last = {-1}> {
    t = ReduceSum <keepdims = 0> (x, last)
    y = ReduceSum <keepdims = 0> (t, last)
  }
inputs:
  x: {value: [[[1, 2], [3, 4]]]}
expect:
  y: [10]
