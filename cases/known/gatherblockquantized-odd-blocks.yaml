description: With an odd number of blocks in a row, the CPU provider reads the wrong packed zero point
op: com.microsoft.GatherBlockQuantized
dtype: uint8
attributes: {block_size: 16}
inputs:
  data: {value: 85, shape: [2, 8], constant: true}
  indices: [1]
  scales: {value: [[1], [1]], constant: true}
  zero_points: {value: [[1], [2]], constant: true}
expect:
  output: {value: 3, shape: [1, 16]}
