description: ONNX Runtime fuses Pad into MaxPool, and so the zeros no longer count
opset: 13
graph: |
  g (float[1,2,1,1,1] x) => (float[?,?,?,?,?] y)
    <int64[10] c = {0,0,1,0,0,0,0,1,1,0}> {
    t = Pad (x, c)
    y = MaxPool <kernel_shape = [2, 2, 1]> (t)
  }
inputs:
  x: {value: [[[[[1.625]]], [[[-3.75]]]]]}
expect:
  y: [[[[[1.625]], [[1.625]]], [[[0]], [[0]]]]]
