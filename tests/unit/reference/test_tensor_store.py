"""Tensors in memory and on disk."""

import numpy as np

from ovcheck.reference.tensor_store import TensorStore


def test_tensors_beyond_the_memory_come_back_from_disk():
    store = TensorStore(memory=10_000)
    tensors = {str(seed): np.random.default_rng(seed).normal(size=(40, 30)).T for seed in range(4)}
    for name, tensor in tensors.items():
        store.put(name, tensor)
    assert [store[name] is store[name] for name in tensors] == [True, False, False, False]
    assert all(np.array_equal(store[name], tensor) for name, tensor in tensors.items())
    store.close()
