name: reducemax-infinities
description: The largest of several -inf is -inf
op: ReduceMax
shape: [17]
sweep: [-inf, lowest, 0, inf]
---
name: reducel2-overflow
description: The norm of [x, x] is finite long after the squares have overflowed
op: ReduceL2
pattern: [x, x]
sweep: {from: 1, to: 1e30, count: 31, scale: log}
---
name: reducesum-exact
description: Whole numbers whose sum stays below 2^24 add up exactly, in any order
op: ReduceSum
tolerance: {ulp: 0}
shape: [4096]
sweep: [2049, -4095]
