# Needs PyTorch and --allow-code.
description: Picking samples from a jagged PyTorch tensor should take linear time
link: https://github.com/Ascend/TransferQueue/pull/36
timing: {n: [125, 250, 500, 1000], growth: linear}
alternatives:
  index: {python: "jagged_unbind.py:by_index"}
  unbind: {python: "jagged_unbind.py:by_unbind"}
