name: cross-entropy-confident
description: A confident wrong answer has a large but finite loss
op: SoftmaxCrossEntropyLoss
inputs:
  scores: {pattern: [[x, 0]], sweep: [-10, 10, 100, 1000]}
  labels: [1]
