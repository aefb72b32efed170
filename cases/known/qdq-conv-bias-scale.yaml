description: ONNX Runtime fuses a quantized Conv, and ignores the scale of its bias
opset: 17
graph: |
  g (uint8[1,1,1] x1, int8[1,1,1] x2) => (uint8[?,?,?] y)
    <float c1 = {0.0617}, float c2 = {0.0191}, int32[1] c3 = {477}, float c4 = {0.00471388}, float c5 = {0.0467}> {
    t1 = DequantizeLinear (x1, c1)
    t2 = DequantizeLinear (x2, c2)
    t3 = DequantizeLinear (c3, c4)
    t4 = Conv (t1, t2, t3)
    y = QuantizeLinear (t4, c5)
  }
inputs:
  x1: {value: [[[1]]]}
  x2: {value: [[[3]]]}
expect:
  y: [[[48]]]
