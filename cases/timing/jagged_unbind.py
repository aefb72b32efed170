"""Two ways to pick every tenth of n samples from a jagged tensor. Only the returned function is timed."""

import torch


def jagged_batch(n):
    generator = torch.Generator().manual_seed(0)
    samples = [torch.rand(8 + position % 25, generator=generator) for position in range(n)]
    return torch.nested.as_nested_tensor(samples, layout=torch.jagged)


def by_index(n):
    batch = jagged_batch(n)
    return lambda: [batch[position] for position in range(0, n, 10)]


def by_unbind(n):
    batch = jagged_batch(n)
    return lambda: batch.unbind()[::10]
