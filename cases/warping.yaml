name: gridsample-reflection
description: GridSample keeps reflecting a coordinate until it lies inside the image
op: GridSample
opset: 16
attributes: {padding_mode: reflection}
inputs:
  X: [[[[1, 2, 3], [4, 5, 6]]]]
  grid: {shape: [1, 2, 2, 2], random: {low: -5, high: 5, count: 20}}
---
name: roialign-half-pixel
description: On a ramp, each bin of RoiAlign averages to the value at its centre
op: RoiAlign
attributes: {output_height: 1, output_width: 2, sampling_ratio: 2}
inputs:
  X: [[[[0, 1, 2, 3, 4], [0, 1, 2, 3, 4]]]]
  rois: [[0.5, 0.5, 4.5, 1.5]]
  batch_indices: [0]
expect:
  Y: [[[[1, 3]]]]
