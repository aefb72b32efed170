description: ONNX Runtime fuses a quantized Gemm, and applies alpha to its bias too
link: https://github.com/microsoft/onnxruntime/issues/28130
opset: 24
graph: |
  g (uint8[1,1] x) => (float[?,?] y)
    <float c1 = {0.0523}, uint8[1,1] c2 = {131}, float c3 = {0.0523}, int32 c4 = {1371}, float c5 = {0.00273529}> {
    t1 = DequantizeLinear (x, c1)
    t2 = DequantizeLinear (c2, c3)
    t3 = DequantizeLinear (c4, c5)
    y = Gemm <alpha = 0.5> (t1, t2, t3)
  }
inputs:
  x: {value: [[1]]}
expect:
  y: [[3.929244]]
