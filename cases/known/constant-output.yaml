description: OpenVINO's provider does not load a model in which ONNX Runtime folds an output to a constant
opset: 17
graph: |
  g (float[1] x) => (float[?] y1, float[?] y2)
    <float[1] c = {3}> {
    y1 = Neg (c)
    y2 = Neg (x)
  }
inputs:
  x: {value: [1]}
expect:
  y1: [-3]
  y2: [-1]
