"""The CPU backend: Numba kernels on a pool of threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from graphmill.runtime.arrays import Array
from graphmill.runtime.compiler import kernel
from graphmill.train.skipgram.backend import Negatives, Rates, Routing
from graphmill.train.skipgram.cpu_kernel import TILE, draw_negatives, train_pairs

_PAIRS_PER_CALL = 1 << 16  # small enough to keep the threads evenly busy


@kernel
def _sort_pairs(
    walks: Array, reach: Array, first_buckets: Array, type_stops: Array, cursors: Array, out: Array
) -> None:
    """Advance `cursors[bucket]` for each pair. Unless `out` is empty, write the pair there first."""
    num_partitions = np.uint32(len(first_buckets))
    partitions, places = np.empty(walks.shape[1], np.uint32), np.empty(walks.shape[1], np.uint32)
    for walk in range(len(walks)):
        length = 0
        while length < walks.shape[1] and walks[walk, length] >= 0:
            row = np.uint32(walks[walk, length])
            places[length], partitions[length] = row // num_partitions, row % num_partitions
            length += 1
        for target in range(0 if len(reach) else 1, length):
            kind, span = 0, reach[walk, target] if len(reach) else 1
            while walks[walk, target] >= type_stops[kind]:
                kind += 1
            first, stop = max(0, target - span), min(length, target + span + 1)
            if num_partitions == 1:  # the whole window lands in one bucket
                bucket = np.uint32(first_buckets[0, 0] + kind)
                cursor = np.uint64(cursors[bucket])
                cursors[bucket] += stop - first - 1
                for source in range(first, stop - 1 if len(out) else first):
                    out[cursor, 0], out[cursor, 1] = places[np.uint32(source + (source >= target))], places[target]
                    cursor += np.uint64(1)
                continue
            for source in range(first, stop):
                if source != target:
                    bucket = np.uint32(first_buckets[partitions[source], partitions[target]] + kind)
                    cursor = np.uint64(cursors[bucket])
                    cursors[bucket] += 1
                    if len(out):
                        out[cursor, 0], out[cursor, 1] = places[source], places[target]


class CpuBackend:
    def __init__(self, threads: int) -> None:
        self._threads, self._pool = threads, ThreadPoolExecutor(threads)
        self._loss = np.zeros(2)

    def make_pairs(self, walks: Tensor, reach: Tensor | None, routing: Routing) -> tuple[Tensor, Tensor]:
        reaches = np.empty((0, 0), np.uint8) if reach is None else reach.numpy()
        shares = list(zip(*(np.array_split(each, self._threads) for each in (walks.numpy(), reaches)), strict=True))
        tables = routing.first_buckets.numpy(), routing.type_stops.numpy()

        def sort(starts: Array, out: Array) -> Array:
            def work(share: tuple[Array, Array], start: Array) -> Array:
                # A copy with room to spare, so that two threads' cursors never share a cache line.
                cursors = np.concatenate([start, np.zeros(16, np.int64)])
                _sort_pairs(*share, *tables, cursors, out)
                return cursors[: len(start)]

            return np.stack(list(self._pool.map(work, shares, starts)))

        counts = sort(np.zeros((self._threads, routing.num_buckets), np.int64), np.empty((0, 2), np.int32))
        pairs = np.empty((counts.sum(), 2), np.int32)
        sort(counts.T.cumsum().reshape(-1, self._threads).T - counts, pairs)
        return torch.from_numpy(pairs), torch.from_numpy(counts.sum(0))

    def train(self, sources: Tensor, targets: Tensor, pairs: Tensor, negatives: Negatives, rates: Rates) -> None:
        tables, aliases, every = (sources.numpy(), targets.numpy()), negatives.aliases.numpy(), pairs.numpy()
        factors = rates.source_factors.numpy(), rates.target_factors.numpy()

        def work(start: int) -> tuple[float, int]:
            own = every[start : start + _PAIRS_PER_CALL]
            drawn = np.empty((-(len(own) // -TILE), negatives.per_tile), np.int32)
            draw_negatives(aliases, negatives.first_row, negatives.key + start, drawn)
            return train_pairs(tables, factors, own, drawn, rates.rate)

        starts = range(0, len(every), _PAIRS_PER_CALL)
        for result in self._pool.map(work, starts) if self._threads > 1 else map(work, starts):
            self._loss += result

    def take_loss(self) -> tuple[float, float]:
        (loss, count), self._loss = self._loss, np.zeros(2)
        return loss, count
