"""One sweep: this rank's walks become pairs, the pairs go to their blocks' ranks, and every block is trained."""

from itertools import count

import numpy as np
import torch
from torch import Tensor

from graphmill.train.distributed.group import Group
from graphmill.train.job import WalkJob
from graphmill.train.skipgram.backend import Backend, Negatives, Rates, Routing
from graphmill.train.skipgram.cpu_kernel import TILE
from graphmill.train.skipgram.host_memory import host_zeros
from graphmill.train.skipgram.layout import Layout
from graphmill.train.skipgram.partitions import Partitions
from graphmill.train.skipgram.samples import Inbox, deal_pairs, make_routing
from graphmill.train.skipgram.schedule import Block
from graphmill.train.state import random_key


def interleave(pairs: Tensor) -> Tensor:
    """Fill each tile from as many stretches of the pairs as it has places.

    Pairs that follow each other in a walk are alike, and would all push their shared negatives the same way. Each
    stretch keeps its order, so its rows are still in the cache when they are met again.
    """
    whole = len(pairs) - len(pairs) % TILE
    words = pairs.view(torch.int64).flatten()  # one for each pair, which is many times as quick to move
    mixed = torch.empty_like(words)
    torch.stack(words[:whole].tensor_split(TILE), dim=1, out=mixed[:whole].view(-1, TILE))
    mixed[whole:] = words[whole:]
    return mixed.view(torch.int32).view(-1, 2)


class Sweeper:
    def __init__(
        self, job: WalkJob, group: Group, backend: Backend, components: list[Partitions], layout: Layout
    ) -> None:
        self._job, self._group, self._backend, self._components = job, group, backend, components
        self._routings = [make_routing(each.schedule, job.types, each.count, group) for each in components]
        self._num_batches = layout.num_batches
        self._waiting_pairs = host_zeros((layout.waiting_pairs, 2), np.int32, group.device)

    def sweep(self, position: int, walks: Tensor, rate: float) -> int:
        """Train on the host's walks from `position` on. Returns the number of pairs that this rank trained."""
        return sum(self._sweep_component(number, position, walks, rate) for number in range(len(self._components)))

    def _sweep_component(self, number: int, position: int, walks: Tensor, rate: float) -> int:
        group, partitions = self._group, self._components[number]
        inboxes, buckets = self._deal(position, walks, self._routings[number]), count()
        for round_ in partitions.schedule.rounds:
            for block in round_.blocks[group.rank]:
                for kind, bucket in zip(range(len(self._job.types)), buckets, strict=False):
                    for batch, inbox in enumerate(inboxes):
                        key = random_key(self._job.seed, position + batch, group.rank, number, bucket)
                        self._train(partitions, block, kind, inbox.bucket(bucket, group.device), key, rate)
                group.heartbeat.step()
            partitions.start_moves(round_.moves)
        partitions.settle()
        return sum(len(inbox.pairs) for inbox in inboxes)

    def _deal(self, position: int, walks: Tensor, routing: Routing) -> list[Inbox]:
        """The pairs of each batch. Those of several batches wait in host memory."""
        if self._num_batches == 1:
            return [self._deal_batch(position, walks, routing)]
        inboxes, room = [], self._waiting_pairs
        for batch, some in enumerate(walks.tensor_split(self._num_batches)):
            inbox = self._deal_batch(position + batch, some, routing)
            size = len(inbox.pairs)  # the rank that has a hub may get more than was planned
            inbox = inbox._replace(pairs=room[:size].copy_(inbox.pairs) if size <= len(room) else inbox.pairs.cpu())
            inboxes.append(inbox)
            room = room[size:]
            self._group.heartbeat.step()
        return inboxes

    def _deal_batch(self, position: int, walks: Tensor, routing: Routing) -> Inbox:
        walks = walks.to(self._group.device)
        return deal_pairs(*self._backend.make_pairs(walks, self._draw_reach(position, walks), routing), self._group)

    def _draw_reach(self, position: int, walks: Tensor) -> Tensor | None:
        """As in word2vec, each node's window is cut to a random size, so that nearer nodes count for more."""
        if not (window := self._job.model.context_window):
            return None
        random = torch.Generator(walks.device).manual_seed(random_key(self._job.seed, position, self._group.rank))
        return torch.randint(1, window + 1, walks.shape, generator=random, dtype=torch.uint8, device=walks.device)

    def _train(self, partitions: Partitions, block: Block, kind: int, pairs: Tensor, key: int, rate: float) -> None:
        # A function of its own, so that a streamed block is off the card before the next one is loaded.
        if not len(pairs):
            return
        if self._job.model.context_window:
            pairs = interleave(pairs)
        source, target = partitions.for_block(block)
        pool = partitions.pools[block.target.partition][kind]
        negatives = Negatives(target.aliases[pool.start : pool.stop], pool.first_row, self._job.model.negatives, key)
        self._backend.train(source.rows, target.rows, pairs, negatives, Rates(rate, source.factors, target.factors))
