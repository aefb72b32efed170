description: With ceil_mode, OpenVINO keeps a last window that starts in the padding
link: https://github.com/openvinotoolkit/openvino/issues/33369
op: AveragePool
opset: 22
dtype: float32
attributes: {kernel_shape: [2], strides: [2], pads: [1, 1], ceil_mode: 1}
inputs:
  X: {value: [[[2, 4, 6]]]}
expect:
  Y: [[[2, 5]]]
