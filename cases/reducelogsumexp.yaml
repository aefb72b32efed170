description: ReduceLogSumExp of [x, x] is x + ln 2, and must not overflow
link: https://github.com/openvinotoolkit/openvino/issues/32839
op: ReduceLogSumExp
opset: [12, 18]
dtype: [float16, float32]
attributes: {axes: [0], keepdims: 1}
shape: [2]
sweep: [
  10, 11, 12, 87, 88, 89, 90, 708.74999, 708.75, 9999, max,
  -10, -88, -104, -708, -746, -9999, lowest,
]
