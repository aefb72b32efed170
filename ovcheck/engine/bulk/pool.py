"""Aliases of names in `engine/shards.py` and `engine/workers.py`."""

from ovcheck.engine.shards import count_all
from ovcheck.engine.workers import Cores as WorkerPool

__all__ = ["WorkerPool", "count_all"]
