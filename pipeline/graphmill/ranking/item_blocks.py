"""Blocks of items, for the tasks that find each item's strongest neighbours in a whole log.

A first job goes by shards, and sends each block the places at which its items occur. A second goes by blocks. It reads
the rest of those users' items from one mapped file, so no task holds a product that is not pruned yet.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from graphmill.dataset.log import Log
from graphmill.dataset.sharding import draws_of
from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import batch_starts
from graphmill.spark.outputs import Outputs, dealt

MAX_USERS_PER_ITEM = 50_000  # a more popular item's neighbours are found from a sample of so many
_BLOCK_ENTRIES = 50_000, 2_000_000
_ENTRIES_PER_ITEM = 30  # stand for its row of the result
_BLOCKS_PER_CORE = 4
_ENTRY = np.dtype([("item", np.int32), ("row", np.int32), ("value", np.float32)])


class ItemBlocks(NamedTuple):
    starts: Array  # of each block, and then the number of items
    shares: Array  # of each item's users who are in its sample

    @classmethod
    def of(cls, log: Log, entries_per_user: float = 1) -> "ItemBlocks":
        shares = MAX_USERS_PER_ITEM / np.maximum(log.degrees, np.float32(MAX_USERS_PER_ITEM))
        sizes = (entries_per_user * log.degrees * shares).astype(np.int64) + _ENTRIES_PER_ITEM
        budget = np.clip(sizes.sum() // (_BLOCKS_PER_CORE * log.workers.executors.num_cores), *_BLOCK_ENTRIES)
        return cls(np.array([0, *batch_starts(sizes, int(budget))[1:], len(sizes)]), shares)

    def send(self, items: Array, rows: Array, values: Array, users: Array) -> dict[str, Array]:
        """A shard's output with these entries. Those that a sample keeps stand for the others."""
        shares = self.shares[items]
        is_kept = shares == 1
        is_kept[~is_kept] = draws_of(users[~is_kept]) < shares[~is_kept]
        entries = np.empty(np.count_nonzero(is_kept), _ENTRY)
        entries["item"], entries["row"], entries["value"] = items[is_kept], rows[is_kept], (values / shares)[is_kept]
        block_of = np.arange(len(self.starts) - 1, dtype=np.int32).repeat(np.diff(self.starts))
        return dealt(entries, block_of[entries["item"]], len(self.starts) - 1)

    def finish(
        self, log: Log, sent: Outputs, rows_of: str, work: Callable[..., sparse.csr_array], **shared: Any
    ) -> sparse.csr_array:
        """The rows that `work` makes of each block's entries and its first item, one block below another.

        The entries are a matrix of the block's items by the rows of all shards' array `rows_of`.
        """
        first_rows, starts = np.cumsum([0, *sent.lengths(rows_of)]), self.starts.tolist()
        index_type = sparse.get_index_dtype(maxval=int(first_rows[-1]))

        def task(block: tuple[int, int, Array], **arrays: Any) -> dict[str, Any]:
            first, stop, spans = block
            entries = sent.received(spans, _ENTRY)
            rows = entries["row"] + first_rows[:-1].astype(index_type).repeat(spans[:, 1] - spans[:, 0])
            by_item = sparse.csr_array(
                (entries["value"], (entries["item"] - first, rows)), (stop - first, first_rows[-1])
            )
            return {"rows": work(by_item, first, **arrays)}

        blocks = list(zip(starts, starts[1:], sent.spans(len(starts) - 1), strict=False))
        finished = log.workers.map(blocks, task, **shared)
        return sparse.vstack(list(finished.each("rows")), "csr")
