name: slice-to-the-end
description: The largest int64 means "to the end", also when it is fed
op: Slice
inputs:
  data: [1, 2, 3, 4]
  starts: [1]
  ends: {value: [9223372036854775807], constant: false}
expect:
  output: [2, 3, 4]
---
name: scatter-adds-repeated-indices
description: With reduction add, every update to one element counts
op: ScatterElements
attributes: {reduction: add}
inputs:
  data: [1, 2, 3]
  indices: [0, -1, 0]
  updates: [10, 20, 30]
expect:
  output: [41, 2, 23]
