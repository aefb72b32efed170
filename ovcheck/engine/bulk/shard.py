"""Aliases of names in `engine/shards.py`."""

from ovcheck.engine.shards import SweepJob, check_all, keep_freed_memory

__all__ = ["SweepJob", "check_all", "keep_freed_memory"]
