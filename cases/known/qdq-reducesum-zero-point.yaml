description: OpenVINO sums a quantized tensor, and takes its zero point off only once
opset: 24
graph: |
  g (uint8[2] x) => (float[?] y)
    <float c1 = {0.0467}, uint8 c2 = {128}> {
    t1 = DequantizeLinear (x, c1, c2)
    t2 = ReduceSum (t1)
    t3 = QuantizeLinear (t2, c1, c2)
    y = DequantizeLinear (t3, c1, c2)
  }
inputs:
  x: {value: [3, 4]}
expect:
  y: [-5.9776]
