description: ONNX Runtime merges three quantize pairs, and makes a scale that it then refuses
opset: 17
graph: |
  g (float[1,1] x) => (float[?,?] y)
    <float c1 = {0.0229}, int8 c2 = {0}, float c3 = {0.0113}, int8 c4 = {5}, float c5 = {0.0229}, int8 c6 = {0}> {
    t1 = QuantizeLinear (x, c1, c2)
    t2 = DequantizeLinear (t1, c1, c2)
    t3 = QuantizeLinear (t2, c3, c4)
    t4 = DequantizeLinear (t3, c3, c4)
    t5 = QuantizeLinear (t4, c5, c6)
    y = DequantizeLinear (t5, c5, c6)
  }
inputs:
  x: {value: [[7]]}
expect:
  y: [[1.3740001]]
