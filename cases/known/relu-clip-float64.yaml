description: ONNX Runtime does not load a Relu before a Clip in float64, as fusing them fails
link: https://github.com/microsoft/onnxruntime/issues/11836
opset: 14
graph: |
  g (double[2] x) => (double[2] y) <double low = {-1}, double high = {3}> {
    t = Relu (x)
    y = Clip (t, low, high)
  }
inputs:
  x: {value: [-2, 4]}
expect:
  y: [0, 3]
