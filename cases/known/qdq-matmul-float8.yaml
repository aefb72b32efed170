description: The optimizer fuses a product of float8 tensors into an integer operator, and then refuses the model
graph: |
  <ir_version: 10, opset_import: ["" : 21]>
  g (float[1,2] x) => (float[1,1] y) <float s = {1}, float8e4m3fn z = {0}, float8e4m3fn[2,1] w = {56,64}> {
    q = QuantizeLinear (x, s, z)
    a = DequantizeLinear (q, s, z)
    b = DequantizeLinear (w, s, z)
    y = MatMul (a, b)
  }
inputs:
  x: [[3, 4]]
expect:
  y: [[11]]
