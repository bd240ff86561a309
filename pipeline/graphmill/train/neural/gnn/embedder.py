"""A network on a graph: the vectors of a batch from its sampled neighbourhood, or of every node a layer at a time."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from torch import Tensor

from graphmill.dataset.features import Features
from graphmill.runtime.arrays import Array
from graphmill.store.location import Location
from graphmill.store.records import fingerprint
from graphmill.train.distributed.group import Group
from graphmill.train.job import GraphJob
from graphmill.train.neural.gnn.blocks import Block, Channel, make_block
from graphmill.train.neural.gnn.network import Network
from graphmill.train.neural.input_layer import InputLayer
from graphmill.train.neural.objective import Scratch
from graphmill.train.settings.placement import Placement
from graphmill.train.state import random_key
from graphmill.walks.arcs import View, has_weights, load_arcs

INFERENCE_FANOUT = 4096  # only a hub's neighbours are sampled
CHUNK_FLOATS = 1 << 23  # in the vectors of one chunk's targets and neighbours

MakeNetwork = Callable[["Embedder"], Network]


class Embedder:
    def __init__(
        self,
        job: GraphJob,
        group: Group,
        folder: Path,
        make_network: MakeNetwork,
        features: Features | None,
        placement: Placement,
    ) -> None:
        self.job, self._group, self._folder, model = job, group, folder, job.model
        self.channel = cache(self._load_channel)
        self.directions = [each.direction for each in job.graph.adjacencies if each.shards]
        self.relations = list(dict.fromkeys(way.relation for way in self.directions))
        self.fanouts, width = placement.fanouts, model.table_width(len(self.relations))
        self.inputs = InputLayer(job.num_nodes, width, features, group, placement.shards > 1, bool(job.labelled))
        self.network = make_network(self)
        self.channels = self.network.channels

    def _load_channel(self, view: View) -> Channel:
        job, name = self.job, "+".join(f"{way.relation}-{'backward' if way.backward else 'forward'}" for way in view)
        weighted = job.model.weighted and has_weights(job.graph, [view])
        arcs = load_arcs(
            self._folder / f"arcs-{fingerprint(name)}", Location(job.graph_url), job.graph, [view], weighted
        )
        named = job.graph.type_named
        ends = [named(way.src_type) for way in view], [named(way.dst_type) for way in view]
        owners, neighbors = (
            (min(each.first_row for each in kinds), max(each.stop_row for each in kinds)) for kinds in ends
        )
        return Channel(name, arcs, owners, neighbors)

    @property
    def connected(self) -> Array:
        """Which nodes have an edge."""
        connected: Array = np.any([channel.arcs.spans[:, 1] > 0 for channel in self.channels], axis=0)
        return connected

    def sample(self, rows: Array, step: int) -> list[Block]:
        """The neighbourhood of some ascending rows, from the last layer's block to the first's."""
        blocks = []
        for number, fanout in enumerate(self.fanouts or ()):
            key = random_key(self.job.seed, step, number)
            blocks.append(make_block(self.channels, rows, fanout, key, self.inputs.tensor))
            rows = blocks[-1].sources
        return blocks

    def batch(self, rows: Array, blocks: list[Block]) -> Tensor:
        """The vectors of the rows that `blocks` were sampled for."""
        if not blocks:
            return self.network.propagate(self.inputs(None)).index_select(0, self.inputs.tensor(rows))
        vectors = inputs = self.inputs(blocks[-1].sources, self.network.dropout)
        for number, block in enumerate(reversed(blocks)):
            inputs = inputs.index_select(0, block.own)
            vectors = self.network.layer(number, vectors, block, inputs)
        return vectors

    def everything(self, scratch: Scratch) -> Array:
        """The vectors of all nodes. The ranks share out each layer's chunks, and keep the layers on disk."""
        if not self.fanouts:
            return self.network.propagate(self.inputs(None)).cpu().numpy()
        group, tensor, below = self._group, self.inputs.tensor, None
        chunks = self._chunks()
        for number in range(len(self.fanouts)):
            layer = None
            for turn in range(0, len(chunks), group.size):
                rows = np.arange(*chunks[turn + group.rank]) if turn + group.rank < len(chunks) else np.arange(0)
                block = make_block(self.channels, rows, INFERENCE_FANOUT, random_key(self.job.seed, number), tensor)
                vectors = self.inputs(block.sources) if below is None else tensor(np.asarray(below[block.sources]))
                [results] = group.gather_rows(self.network.layer(number, vectors, block, self.inputs(rows)))
                layer = scratch(results[0].shape[1]) if layer is None else layer
                for (start, stop), result in zip(chunks[turn:], results, strict=False):
                    layer[start:stop] = result.cpu().numpy()
                group.heartbeat.step()
            below = layer
        assert below is not None
        return below

    def _chunks(self) -> list[tuple[int, int]]:
        sizes = 1 + sum(np.minimum(channel.arcs.spans[:, 1], INFERENCE_FANOUT) for channel in self.channels)
        _, starts = np.unique(np.cumsum(sizes) * self.inputs.ids.values.shape[1] // CHUNK_FLOATS, return_index=True)
        return list(pairwise([*starts.tolist(), self.job.num_nodes]))
