"""From stored walks to the pairs of each block, on the rank that will train it."""

import math
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import accumulate, cycle, pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from graphmill.runtime.arrays import Array
from graphmill.store.location import Location
from graphmill.store.outputs import NodeType, Part
from graphmill.store.parts import fill_from_part, overlapping, read_part
from graphmill.train.distributed.group import Group
from graphmill.train.job import WalkJob
from graphmill.train.skipgram.backend import Routing
from graphmill.train.skipgram.host_memory import host_zeros
from graphmill.train.skipgram.schedule import Schedule
from graphmill.walks.visits import count_rows

_MAX_READERS = 8


def _share(start: int, stop: int, group: Group) -> tuple[int, int]:
    first, last = (start + (stop - start) * rank // group.size for rank in (group.rank, group.rank + 1))
    return first, last


def read_sweeps(job: WalkJob, group: Group, position: int, step: int) -> Iterator[tuple[range, Tensor]]:
    """Yield each sweep's positions with this rank's share of its walks, which hold until the next are asked for.

    Threads read and verify the next sweep's parts meanwhile. Two buffers take turns, since new memory costs more to
    touch than to fill.
    """
    root, stored, threads = Location(job.walks_url), job.walks.walks, min(group.threads, _MAX_READERS)
    read = lru_cache(threads + 1)(partial(read_part, root, stored))  # sweeps may share a part
    shape = math.ceil(min(step, job.num_walks) / group.size), *stored.row_shape
    turns = cycle([host_zeros(shape, np.int32, group.device) for _ in range(2)])

    def copy(part: Part, first: int, out: Array) -> None:
        if not (len(out) == part.rows and fill_from_part(root, part, out)):
            out[:] = read(part)[first : first + len(out)]

    def begin(positions: range) -> tuple[Tensor, list[Future[None]]]:
        start, stop = _share(positions.start, positions.stop, group)
        rest, copies = (walks := next(turns)[: stop - start]).numpy(), []
        for epoch in range(start // stored.rows, stop // stored.rows + 1):  # later ones go round the walks again
            for part, first, last in overlapping(stored.parts, start - epoch * stored.rows, stop - epoch * stored.rows):
                copies.append(readers.submit(copy, part, first, rest[: last - first]))
                rest = rest[last - first :]
        return walks, copies

    sweeps = [range(*bounds) for bounds in pairwise([*range(position, job.num_walks, step), job.num_walks])]
    with ThreadPoolExecutor(threads) as readers:
        begun = map(begin, sweeps)
        coming = next(begun, None)
        for positions in sweeps:
            assert coming
            walks, copies = coming
            for each in copies:
                each.result()
            coming = next(begun, None)
            yield positions, walks


def count_visits(job: WalkJob, group: Group) -> tuple[Array, Array]:
    """How often each row is met as a source, and as a target. The walks stage has counted most, if not all."""
    root, stored = Location(job.walks_url), job.walks.walks
    dtype = np.int32 if stored.rows * stored.row_shape[0] < 2**31 else np.int64
    counts = np.zeros((job.num_nodes, 1 if job.model.context_window else 2), dtype)
    stops = accumulate(each.num_walks for each in job.walks.visits)
    counted = [each for each, stop in zip(job.walks.visits, stops, strict=True) if stop <= job.num_walks]
    for each in counted[group.rank :: group.size]:
        for part, first in zip(
            each.counts.parts, accumulate((p.rows for p in each.counts.parts), initial=0), strict=False
        ):
            found = read_part(root, each.counts, part)
            counts[first : first + part.rows] += found.view(np.int32) if dtype is np.int32 else found
            group.heartbeat.step()
    rest = overlapping(stored.parts, sum(each.num_walks for each in counted), job.num_walks)
    for part, first, last in list(rest)[group.rank :: group.size]:
        count_rows(read_part(root, stored, part)[first:last], counts)
        group.heartbeat.step()
    group.sum(torch.from_numpy(counts))
    return counts[:, 0], counts[:, -1]


def make_routing(schedule: Schedule, types: list[NodeType], num_partitions: int, group: Group) -> Routing:
    """Number the buckets by rank, then by the order in which that rank trains its blocks, then by type."""
    first_buckets = np.empty((num_partitions, num_partitions), np.int32)
    blocks = (block for rank in range(group.size) for block in schedule.blocks_of(rank))
    for number, (source, target) in enumerate(blocks):
        first_buckets[source.partition, target.partition] = number * len(types)
    type_stops = torch.tensor([kind.stop_row for kind in types], dtype=torch.int32)
    return Routing(torch.from_numpy(first_buckets).to(group.device), type_stops.to(group.device))


class Inbox(NamedTuple):
    """The pairs that the ranks have sent to this one, by sender and then by bucket."""

    pairs: Tensor
    starts: Array  # [senders, this rank's buckets]
    counts: Array

    def bucket(self, number: int, device: torch.device) -> Tensor:
        spans = zip(self.starts[:, number].tolist(), self.counts[:, number].tolist(), strict=True)
        pieces = [self.pairs[start : start + count].to(device) for start, count in spans]
        return torch.cat(pieces) if len(pieces) > 1 else pieces[0]


def deal_pairs(pairs: Tensor, counts: Tensor, group: Group) -> Inbox:
    sent = counts.cpu().reshape(group.size, -1)
    received = group.all_to_all(sent, [1] * group.size, [1] * group.size).numpy()
    pairs = group.all_to_all(pairs, sent.sum(1).tolist(), received.sum(1).tolist())
    return Inbox(pairs, received.cumsum().reshape(received.shape) - received, received)
