name: equal-large-integers
description: Equal tells neighbouring integers apart where a float32 or an int32 cannot
op: Equal
dtype: int64
combine: zip
inputs:
  A: {sweep: [1, 16777216, 4294967296]}
  B: {sweep: [1, 16777217, 0]}
---
name: less-special-values
description: Every comparison with NaN is false, and the zeros are equal
op: Less
inputs:
  A: {sweep: [-inf, -0.0, 0, inf, nan]}
  B: {sweep: [-inf, 0, inf, nan]}
