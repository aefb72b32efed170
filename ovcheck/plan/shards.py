"""Shares out the work of a scan or a fuzz run among its shards. Light to import."""

from collections.abc import Mapping
from typing import NamedTuple


class ShardChoice(NamedTuple):
    """The K and N of `--shard K/N`."""

    number: int  # from 1
    of: int

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"

    def has_batch(self, batch: int) -> bool:
        """Whether the fuzz run's batch of that number, from 0, is this shard's.

        Each round of batches starts one shard later than the last. Otherwise a setting that every third
        batch has could fall to a single shard.
        """
        rounds, place = divmod(batch, self.of)
        return (place + rounds) % self.of == self.number - 1


WHOLE = ShardChoice(1, 1)


def share_out(costs: Mapping[str, int], shards: int) -> dict[str, int]:
    """The shard of each operator, in the order of `costs`. The dearest goes first, to the emptiest shard."""
    loads = dict.fromkeys(range(1, shards + 1), 0)
    chosen = {}
    for op in sorted(costs, key=lambda op: (-costs[op], op)):
        chosen[op] = min(loads, key=loads.__getitem__)
        loads[chosen[op]] += costs[op]
    return {op: chosen[op] for op in costs}
