"""From stored walks to the pairs of each block, on the rank that will train it."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from graphmill.kernels.sampling import Array, kernel
from graphmill.store.location import Location
from graphmill.store.outputs import NodeType
from graphmill.store.parts import read_array
from graphmill.train.distributed.group import Group
from graphmill.train.job import WalkJob
from graphmill.train.skipgram.backend import Routing
from graphmill.train.skipgram.schedule import Schedule


def _share(start: int, stop: int, group: Group) -> tuple[int, int]:
    first, last = (start + (stop - start) * rank // group.size for rank in (group.rank, group.rank + 1))
    return first, last


def read_sweeps(job: WalkJob, group: Group, position: int, step: int) -> Iterator[tuple[range, Tensor]]:
    """Yield each sweep's positions with this rank's share of its walks. The next is read meanwhile."""
    root, stored = Location(job.walks_url), job.walks.walks

    def read(positions: range) -> Tensor:
        start, stop = _share(positions.start, positions.stop, group)
        pieces = [np.empty((0, *stored.row_shape), np.int32)]
        while start < stop:  # later epochs go round the stored walks again
            first = start % stored.rows
            pieces.append(read_array(root, stored, first, min(stored.rows, first + stop - start), verify=False))
            start += len(pieces[-1])
        return torch.from_numpy(np.concatenate(pieces))

    sweeps = [range(*bounds) for bounds in pairwise([*range(position, job.num_walks, step), job.num_walks])]
    with ThreadPoolExecutor(1) as reader:
        upcoming = [reader.submit(read, positions) for positions in sweeps[:1]]
        for index, positions in enumerate(sweeps):
            walks = upcoming[0].result()
            upcoming = [reader.submit(read, positions) for positions in sweeps[index + 1 : index + 2]]
            yield positions, walks


@kernel
def _count(walks: Array, counts: Array) -> None:
    for walk in walks:
        if walk[1] >= 0:  # a walk of one node makes no pair
            for step, row in enumerate(walk):
                if row >= 0:
                    counts[step % len(counts), row] += 1


def count_visits(job: WalkJob, group: Group) -> tuple[Array, Array]:
    """How often each row is met as a source, and as a target. This pass also verifies the stored walks."""
    root, stored = Location(job.walks_url), job.walks.walks
    counts = np.zeros((1 if job.model.context_window else 2, job.num_nodes), np.int64)
    bounds = np.unique(np.cumsum([0, *(part.rows for part in stored.parts)]).clip(max=job.num_walks)).tolist()
    for start, stop in list(pairwise(bounds))[group.rank :: group.size]:
        _count(read_array(root, stored, start, stop), counts)
        group.heartbeat.step()
    group.sum(torch.from_numpy(counts))
    return counts[0], counts[-1]


def make_routing(schedule: Schedule, types: list[NodeType], num_partitions: int, group: Group) -> Routing:
    """Number the buckets by rank, then by the order in which that rank trains its blocks, then by type."""
    first_buckets = np.empty((num_partitions, num_partitions), np.int32)
    blocks = (block for rank in range(group.size) for block in schedule.blocks_of(rank))
    for number, (source, target) in enumerate(blocks):
        first_buckets[source.partition, target.partition] = number * len(types)
    type_stops = torch.tensor([kind.stop_row for kind in types], dtype=torch.int32)
    return Routing(torch.from_numpy(first_buckets).to(group.device), type_stops.to(group.device))


@dataclass(frozen=True)
class Inbox:
    """The pairs that the ranks have sent to this one, by sender and then by bucket."""

    pairs: Tensor
    starts: Array  # [senders, this rank's buckets]
    counts: Array

    def bucket(self, number: int) -> Tensor:
        spans = zip(self.starts[:, number].tolist(), self.counts[:, number].tolist(), strict=True)
        pieces = [self.pairs[start : start + count] for start, count in spans]
        return torch.cat(pieces) if len(pieces) > 1 else pieces[0]


def deal_pairs(pairs: Tensor, counts: Tensor, group: Group) -> Inbox:
    sent = counts.cpu().reshape(group.size, -1)
    received = group.all_to_all(sent, [1] * group.size, [1] * group.size).numpy()
    pairs = group.all_to_all(pairs, sent.sum(1).tolist(), received.sum(1).tolist())
    return Inbox(pairs, received.cumsum().reshape(received.shape) - received, received)
