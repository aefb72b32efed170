name: softmax-large-logits
description: Softmax of [x, 0] does not overflow
op: Softmax
dtype: [float16, float32]
pattern: [x, 0]
sweep: [lowest, -1000, -10, 0, 10, 1000, max]
---
name: logsoftmax-small-probabilities
description: LogSoftmax stays finite where Softmax underflows to zero
op: LogSoftmax
pattern: [x, 0]
sweep: [-10, -100, -1000, -1e30]
