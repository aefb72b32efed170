name: layernorm-constant-rows
description: A constant row normalizes to zero, whatever the constant
op: LayerNormalization
inputs:
  X: {shape: [1, 17], sweep: [0, 0.1, 1234.567, 30001.3]}
  Scale: {shape: [17], value: 1, constant: true}
---
name: instancenorm-offset
description: InstanceNormalization keeps the variance under an offset
op: InstanceNormalization
inputs:
  input: {shape: [1, 2, 67], random: {mean: 1000, std: 1, count: 10}}
  scale: [1, 2]
  B: [0, -1]
