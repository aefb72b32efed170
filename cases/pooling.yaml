name: averagepool-counts-end-padding
description: With count_include_pad, padding at the end of an axis counts in the divisor
op: AveragePool
attributes: {kernel_shape: [2, 1], pads: [0, 0, 1, 0], count_include_pad: 1}
inputs:
  X: [[[[2], [4]]]]
expect:
  Y: [[[[3], [2]]]]
---
name: maxpool-below-zero
description: Padding never wins a maximum, however low the values are
op: MaxPool
attributes: {kernel_shape: [2, 2], pads: [1, 1, 1, 1]}
shape: [1, 1, 2, 2]
sweep: [-1, lowest, -inf]
