# One size and no promise: compare it with --env, --baseline or ovcheck diff.
description: Resizing a uint8 image should not be slow in Round
link: https://github.com/microsoft/onnxruntime/issues/23430
opset: 17
graph: |
  resize (uint8[1, 3, 390, 388] image) => (uint8[1, 3, 225, 224] resized)
  <int64[4] sizes = {1, 3, 225, 224}>
  {
    wide = Cast <to = 1> (image)
    scaled = Resize <mode = "linear"> (wide, "", "", sizes)
    rounded = Round (scaled)
    resized = Cast <to = 2> (rounded)
  }
inputs:
  image: {random: {low: 0, high: 255}}
timing: {}
