description: Appending to a sequence in a Loop should take linear time
link: https://github.com/microsoft/onnxruntime/issues/20696
opset: 17
# Splits x into n parts of ten values, and puts them together again.
graph: |
  rebuild (float[n, 10] x) => (float[n, 10] y) {
    parts = SplitToSequence (x)
    count = SequenceLength (parts)
    empty = SequenceEmpty <dtype = 1> ()
    go = Constant <value = bool {1}> ()
    rebuilt = Loop (count, go, empty) <
      body = step (int64 i, bool more, seq(float[1, 10]) before) => (bool again, seq(float[1, 10]) after) {
        again = Identity (more)
        part = SequenceAt (parts, i)
        after = SequenceInsert (before, part)
      }
    >
    y = ConcatFromSequence <axis = 0> (rebuilt)
  }
inputs:
  x: {random: {low: -1, high: 1}}
timing: {n: [500, 1000, 2000, 4000, 8000], growth: linear}
alternatives:
  # The same loop, which hands each part to a scan output.
  scan-output:
    graph: |
      collect (float[n, 10] x) => (float[n, 10] y) {
        parts = SplitToSequence <keepdims = 0> (x)
        count = SequenceLength (parts)
        go = Constant <value = bool {1}> ()
        y = Loop (count, go) <
          body = step (int64 i, bool more) => (bool again, float[10] part) {
            again = Identity (more)
            part = SequenceAt (parts, i)
          }
        >
      }
