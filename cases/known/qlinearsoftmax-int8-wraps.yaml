description: An int8 probability of 1 wraps around to the lowest value, where it should saturate
link: https://github.com/microsoft/onnxruntime/issues/29727
graph: |
  <ir_version: 9, opset_import: ["" : 18, "com.microsoft" : 1]>
  g (int8[1,2] x) => (int8[1,2] y) <float xs = {0.05}, int8 xz = {0}, float ys = {0.00390625}, int8 yz = {-128}> {
    y = com.microsoft.QLinearSoftmax <opset = 13> (x, xs, xz, ys, yz)
  }
inputs:
  x: {value: [[127, -128]]}
expect:
  y: [[127, -128]]
