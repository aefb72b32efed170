name: exp-overflow
description: Exp stays finite up to ln(max), which is 88.72283 in float32
op: Exp
sweep: {from: 80, to: 90, step: 0.25}
---
name: sin-large-arguments
description: Sin needs an exact argument reduction far from zero
op: Sin
sweep: {from: 1, to: max, count: 200, scale: log}
---
name: log-edges
description: Log at zero, at the subnormals and at infinity
op: Log
dtype: [float16, float32]
sweep: [-1, 0, subnormal, tiny, 1, max, inf]
