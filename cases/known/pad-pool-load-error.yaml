description: ONNX Runtime fuses Pad into a pool, and then refuses the pads that it made
opset: 18
graph: |
  g (float[1,1,1,1] x) => (float[?,?,?,?] y)
    <int64[8] c = {0,0,0,1,0,0,1,2}> {
    t = Pad (x, c)
    y = AveragePool <kernel_shape = [2, 2]> (t)
  }
inputs:
  x: {value: [[[[1]]]]}
expect:
  y: [[[[0.25, 0.25, 0]]]]
