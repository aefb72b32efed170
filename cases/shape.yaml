name: transpose-large-integers
description: Moving an int64 does not change it
op: Transpose
dtype: int64
shape: [2, 3]
sweep: [1, 16777217, 2147483648, max]
---
name: range-wrong-way
description: A Range whose step leads away from its limit is empty
op: Range
inputs:
  start: {value: 5, constant: false}
  limit: {value: 1, constant: false}
  delta: {value: 1, constant: false}
