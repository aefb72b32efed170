description: OpenVINO folds a Mul into a Conv's weights though it widens the input
opset: 17
graph: |
  g (float[1,2,1,1] x) => (float[?,?,?,?] y)
    <float[2] c1 = {2,3}, float[2,1,1,2] c2 = {3,4,5,6}> {
    t = Mul (x, c1)
    y = Conv <auto_pad = "SAME_UPPER", group = 2> (t, c2)
  }
inputs:
  x: {value: [[[[1]], [[2]]]]}
expect:
  y: [[[[18, 9]], [[56, 30]]]]
