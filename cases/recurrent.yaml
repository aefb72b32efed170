name: lstm-peepholes
description: LSTM lets the cell state into its gates through P
op: LSTM
attributes: {hidden_size: 1}
inputs:
  X: [[[1]], [[-1]]]
  W: {value: [[[0.5], [0.5], [0.5], [1]]], constant: true}
  R: {value: [[[0.25], [0.25], [0.25], [0.25]]], constant: true}
  P: {value: [[1, 2, 3]], constant: true}
---
name: gru-both-directions
description: A bidirectional GRU on ordinary data
op: GRU
attributes: {hidden_size: 4, direction: bidirectional, linear_before_reset: 1}
inputs:
  X: {shape: [5, 2, 3], random: {std: 1, count: 4}}
  W: {shape: [2, 12, 3], random: {std: 0.5}, constant: true}
  R: {shape: [2, 12, 4], random: {std: 0.5}, constant: true}
