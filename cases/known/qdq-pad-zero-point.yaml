description: OpenVINO pads a quantized tensor with the integer 0, and not with its zero point
opset: 14
graph: |
  g (uint8[1,1,1] x) => (uint8[?,?,?] y)
    <float c1 = {0.0467}, uint8 c2 = {128}, int64[6] c3 = {0,0,1,0,0,1}> {
    t1 = DequantizeLinear (x, c1, c2)
    t2 = Pad (t1, c3)
    y = QuantizeLinear (t2, c1, c2)
  }
inputs:
  x: {value: [[[3]]]}
expect:
  y: [[[128, 3, 128]]]
