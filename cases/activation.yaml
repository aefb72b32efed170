name: softplus-tails
description: Softplus is x for large x, and never negative
op: Softplus
opset: [17, 18]
dtype: [float16, float32]
sweep: [-100, -20, -10, 0, 10, 20, 100, max]
---
name: gelu-overflow
description: Gelu is x for large x, so it cannot overflow
op: Gelu
sweep: {from: 1, to: max, count: 100, scale: log}
---
name: sigmoid-saturation
description: Sigmoid never exceeds 1; this tries every float32 where it saturates
op: Sigmoid
sweep: {from: 17, to: 18, scale: bits}
