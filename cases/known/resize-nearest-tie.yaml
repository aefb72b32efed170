description: Nearest Resize rounds an exact tie down under round_prefer_ceil
link: https://github.com/openvinotoolkit/openvino/issues/36023
op: Resize
opset: 13
dtype: float32
attributes: {mode: nearest, nearest_mode: round_prefer_ceil, coordinate_transformation_mode: half_pixel}
inputs:
  X: {value: [[[[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19]]]]}
  sizes: {value: [1, 1, 1, 6], dtype: int64, constant: true}
expect:
  Y: [[[[1, 5, 8, 11, 15, 18]]]]
