name: quantize-ties-to-even
description: Halves round to even before an odd zero point is added
op: QuantizeLinear
inputs:
  x: [0.5, 1.5, 2.5, 3.5]
  y_scale: {value: 1, constant: true}
  y_zero_point: {value: 1, dtype: uint8, constant: true}
expect:
  y: [1, 3, 3, 5]
---
name: matmulinteger-full-range
description: Two products of 255 and 127 do not fit in 16 bits, and must not saturate
op: MatMulInteger
dtype: uint8
inputs:
  A: [[255, 255]]
  B: {value: [[127], [127]], dtype: int8, constant: true}
expect:
  Y: [[64770]]
