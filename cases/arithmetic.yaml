name: div-magnitudes
description: Div is right for every pair of magnitudes, as it would not be through a reciprocal
op: Div
dtype: [float16, float32]
inputs:
  A: {sweep: [tiny, 0.1, 3, max]}
  B: {sweep: [tiny, 0.1, -3, max]}
---
name: div-integers
description: Integer Div rounds toward zero; the zero divisor is undefined, and is not judged
op: Div
dtype: int32
inputs:
  A: {sweep: [-7, 7, 16777217]}
  B: {sweep: [-2, 0, 1, 3]}
---
name: mod-floats
description: Mod with fmod is exact, however large the quotient
op: Mod
attributes: {fmod: 1}
inputs:
  A: {sweep: [5.5, 1e10, max]}
  B: {sweep: [2, -3]}
