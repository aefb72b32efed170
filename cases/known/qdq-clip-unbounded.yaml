description: OpenVINO gives 0 for a Clip with no bounds between quantize nodes
opset: 17
graph: |
  g (uint8[1] x) => (uint8[?] y)
    <float c1 = {0.0191}, float c2 = {0.0229}> {
    t1 = DequantizeLinear (x, c1)
    t2 = Clip (t1)
    y = QuantizeLinear (t2, c2)
  }
inputs:
  x: {value: [123]}
expect:
  y: [103]
