name: resize-nearest-floor
description: Output 1 of 2 lies exactly on input 7 of 14, so floor must not give 6
op: Resize
attributes: {mode: nearest, nearest_mode: floor, coordinate_transformation_mode: asymmetric, sizes: [1, 1, 1, 2]}
inputs:
  X: [[[[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13]]]]
expect:
  Y: [[[[0, 7]]]]
---
name: resize-linear-offset
description: Linear Resize by an uneven ratio, on values far from zero
op: Resize
attributes: {mode: linear, sizes: [1, 2, 11, 5]}
inputs:
  X: {shape: [1, 2, 7, 9], random: {mean: 1000, std: 1, count: 4}}
