name: cast-to-float16
description: Cast rounds to the nearest float16, and overflows to inf
op: Cast
attributes: {to: float16}
sweep: [1.00048828125, 1.00146484375, 65504, 65519.996, 65520, 3e-8]
---
name: cast-to-bool
description: Only the zeros become false
op: Cast
attributes: {to: bool}
sweep: [-0.0, 0, tiny, 0.5, 256, inf, nan]
