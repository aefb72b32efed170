name: matmul-long-exact-sum
description: 4,096 whole numbers add up exactly in float32, unless the product is computed in fewer bits
op: MatMul
inputs:
  A: {shape: [1, 4096], sweep: [1, 2049, 4095]}
  B: {shape: [4096, 2], value: 1, constant: true}
tolerance: {ulp: 0}
---
name: gemm-transposes
description: Gemm applies both transposes, alpha and beta, when all dimensions are equal
op: Gemm
attributes: {transA: 1, transB: 1, alpha: 2, beta: 0.5}
inputs:
  A: [[1, 2], [3, 4]]
  B: [[5, 6], [7, 8]]
  C: [10, 20]
expect:
  Y: [[51, 72], [73, 102]]
