name: dft-prime-length
description: A one-sided DFT whose length is not a power of two
op: DFT
attributes: {onesided: 1}
inputs:
  input: {shape: [2, 17, 1], random: {std: 1, count: 4}}
---
name: hann-symmetric
description: A symmetric Hann window starts and ends at zero
op: HannWindow
attributes: {periodic: 0}
inputs:
  size: 5
expect:
  output: [0, 0.5, 1, 0.5, 0]
