name: attention-large-scores
description: Causal attention does not overflow when its scores are in the thousands
op: Attention
attributes: {is_causal: 1}
inputs:
  Q: {shape: [1, 2, 4, 8], random: {std: 30, count: 4}}
  K: {shape: [1, 2, 4, 8], random: {std: 30}}
  V: {shape: [1, 2, 4, 8], random: {std: 1}}
---
name: rotary-interleaved
description: A quarter turn takes each interleaved pair (a, b) to (-b, a)
op: RotaryEmbedding
attributes: {interleaved: 1}
inputs:
  X: [[[[1, 2, 3, 4]]]]
  cos_cache: [[[0, 0]]]
  sin_cache: [[[1, 1]]]
expect:
  Y: [[[[-2, 1, -4, 3]]]]
