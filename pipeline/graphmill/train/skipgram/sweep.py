"""One sweep: this rank's walks become pairs, the pairs go to their blocks' ranks, and every block is trained."""

from itertools import count

import torch
from torch import Tensor

from graphmill.train.distributed.group import Group
from graphmill.train.job import WalkJob
from graphmill.train.skipgram.backend import Backend, Negatives, Rates
from graphmill.train.skipgram.partitions import Partitions
from graphmill.train.skipgram.samples import deal_pairs, make_routing
from graphmill.train.skipgram.schedule import Block
from graphmill.train.state import random_key


class Sweeper:
    def __init__(self, job: WalkJob, group: Group, backend: Backend, components: list[Partitions]) -> None:
        self._job, self._group, self._backend, self._components = job, group, backend, components
        self._routings = [make_routing(each.schedule, job.types, each.count, group) for each in components]

    def sweep(self, position: int, walks: Tensor, rate: float) -> int:
        """Train on the walks from `position` on. Returns the number of pairs that this rank trained."""
        group, reach, num_pairs = self._group, self._draw_reach(position, walks), 0
        for number, (partitions, routing) in enumerate(zip(self._components, self._routings, strict=True)):
            inbox = deal_pairs(*self._backend.make_pairs(walks, reach, routing), group)
            num_pairs += len(inbox.pairs)
            buckets = count()
            for round_ in partitions.schedule.rounds:
                for block in round_.blocks[group.rank]:
                    for kind, bucket in zip(range(len(self._job.types)), buckets, strict=False):
                        if len(pairs := inbox.bucket(bucket)):
                            key = random_key(self._job.seed, position, group.rank, number, bucket)
                            self._train(partitions, block, kind, pairs, key, rate)
                    group.heartbeat.step()
                partitions.start_moves(round_.moves)
            partitions.settle()
        return num_pairs

    def _draw_reach(self, position: int, walks: Tensor) -> Tensor | None:
        """As in word2vec, each node's window is cut to a random size, so that nearer nodes count for more."""
        if not (window := self._job.model.context_window):
            return None
        random = torch.Generator(walks.device).manual_seed(random_key(self._job.seed, position, self._group.rank))
        return torch.randint(1, window + 1, walks.shape, generator=random, dtype=torch.uint8, device=walks.device)

    def _train(self, partitions: Partitions, block: Block, kind: int, pairs: Tensor, key: int, rate: float) -> None:
        # A function of its own, so that a streamed block is off the card before the next one is loaded.
        source, target = partitions.for_block(block)
        pool = partitions.pools[block.target.partition][kind]
        negatives = Negatives(target.aliases[pool.start : pool.stop], pool.first_row, self._job.model.negatives, key)
        self._backend.train(source.rows, target.rows, pairs, negatives, Rates(rate, source.factors, target.factors))
