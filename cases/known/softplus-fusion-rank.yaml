description: OpenVINO fuses a Softplus, and loses the rank that its constant adds
opset: 12
graph: |
  g (float[1] x) => (float[?,?] y)
    <float[1,1] c = {1}> {
    t1 = Exp (x)
    t2 = Add (t1, c)
    y = Log (t2)
  }
inputs:
  x: {value: [1]}
expect:
  y: [[1.3132616]]
