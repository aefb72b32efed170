description: ONNX Runtime fuses Pad into AveragePool, and then leaves the zeros out of the mean
link: https://github.com/microsoft/onnxruntime/issues/26708
opset: 19
graph: |
  g (float[1,1,2,2] x) => (float[1,1,2,2] y) <int64[8] pads = {0,0,0,0,0,0,1,1}> {
    t = Pad(x, pads)
    y = AveragePool <kernel_shape = [2,2]> (t)
  }
inputs:
  x: {value: [[[[8, 8], [8, 8]]]]}
expect:
  y: [[[[8, 4], [4, 2]]]]
