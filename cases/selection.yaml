name: topk-ties
description: Of equal values, TopK gives the lower index first
op: TopK
attributes: {k: 17}
shape: [1, 17]
sweep: [0, 1]
---
name: nms-overlap-at-threshold
description: A box whose overlap equals the threshold is kept
op: NonMaxSuppression
attributes: {max_output_boxes_per_class: [2], iou_threshold: [0.5]}
inputs:
  boxes: [[[0, 0, 2, 2], [0, 0, 2, 1]]]
  scores: [[[0.9, 0.8]]]
expect:
  selected_indices: [[0, 0, 0], [0, 0, 1]]
