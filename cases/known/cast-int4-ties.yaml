description: The CPU provider rounds a tie away from zero in a cast to int4, where it should go to even
op: Cast
opset: 21
dtype: float32
attributes: {to: int4}
inputs:
  input: {value: [0.5, 2.5, -2.5]}
expect:
  output: [0, 2, -2]
