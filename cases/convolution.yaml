name: conv-uneven-pads
description: A grouped Conv whose pads and strides differ on every side
op: Conv
dtype: [float16, float32]
attributes: {group: 2, pads: [2, 0, 1, 1], strides: [2, 1]}
inputs:
  X: {shape: [1, 4, 7, 7], random: {std: 1, count: 4}}
  W: {shape: [6, 2, 3, 3], random: {std: 1}, constant: true}
---
name: convtranspose-output-shape
description: With output_shape, ConvTranspose crops an odd element from the beginning
op: ConvTranspose
attributes: {strides: [2], output_shape: [4]}
inputs:
  X: [[[1, 10]]]
  W: {value: [[[1, 2, 3]]], constant: true}
expect:
  Y: [[[2, 13, 20, 30]]]
