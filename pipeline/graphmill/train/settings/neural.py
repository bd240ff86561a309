"""What the autograd trainer reads of a model: its settings, and the memory that follows from them. Imports no torch."""

import math
from abc import abstractmethod
from typing import Annotated, ClassVar

from pydantic import Field

from graphmill.config.base import Amount, Count, Name, OneOrMore, Repeats
from graphmill.config.model import Inputs
from graphmill.config.resources import Devices, InputSize, Resources
from graphmill.config.schema import Config
from graphmill.errors import InputError
from graphmill.runtime.usage import format_bytes, usable_memory
from graphmill.train.algorithm import DistributedAlgorithm
from graphmill.train.settings.placement import GraphSize, Placement, Room

Fanouts = Annotated[list[Annotated[int, Field(ge=1, le=4096)]], OneOrMore, Field(min_length=1, max_length=8)]

_ARC_BYTES = 16  # mapped from the temp folder: a neighbour, a weight and its place in an alias table
TABLE_SHARE = 0.8  # of a device, which leaves room for the batch. A larger table is sharded
_MIN_STEPS = 300  # small data gets more epochs, since a model needs some hundreds of steps to learn anything
_BATCH_COPIES = 4  # a layer's inputs and outputs, and their gradients


class NeuralSettings(DistributedAlgorithm):
    # Left out, the epochs and the batch follow from these and from the number of examples.
    USUAL_EPOCHS: ClassVar[int] = 3
    LARGEST_BATCH: ClassVar[int] = 4096

    #: Passes over the data. By default 3, or 12 for `lightgcn` and 10 with edge types, and more on small data.
    epochs: Repeats | None = None
    max_steps: Count | None = None  #: Train on at most so many batches, even if that is less than an epoch.
    #: For all ranks. By default up to 4,096; 32,768 for whole-graph `lightgcn`; 1,024 with edge types; 512 for
    #: `srgnn` or with labels.
    batch_size: Count | None = None
    learning_rate: Amount = 0.01  #: The peak learning rate. A supervised model has 0.001 by default.
    #: An L2 penalty on the weights, and on the rows that a step uses. A supervised model has 5e-4 by default.
    weight_decay: float = Field(0.0, ge=0, le=1e9)

    def usual_epochs(self, steps_per_epoch: int) -> int:
        return max(self.USUAL_EPOCHS, math.ceil(_MIN_STEPS / steps_per_epoch))

    def table_shape(self, relations: list[str]) -> str:
        return f"{self.algorithm}{' (supervised)' * self.inputs().labels} x {self.dim}"

    def table_width(self, num_relations: int) -> int:
        """The floats that are learnt for each node."""
        return self.dim

    def table_bytes(self, graph: GraphSize) -> int:
        return graph.nodes * (4 * self.table_width(graph.relations) + 5)

    def place(self, graph: GraphSize, room: Room) -> Placement:
        """The fastest that fits, or else the smallest."""
        table = self.table_bytes(graph)
        shards = room.ranks if room.free is not None and table > TABLE_SHARE * room.free else 1
        return Placement(math.ceil(table / shards), shards)

    @abstractmethod
    def batch_floats(self, size: InputSize, placement: Placement) -> int: ...

    def memory_fix(self) -> str:
        return "Lower dim, or add GPUs or hosts, over which the table is then sharded."

    def require_room(self, num_nodes: int, placement: Placement, free: int | None) -> None:
        if free is not None and placement.held > free:
            where = f"each of {placement.shards} ranks" if placement.shards > 1 else "a rank"
            raise InputError(
                f"{self.algorithm} needs {format_bytes(placement.held)} on {where} for {num_nodes:,} nodes x "
                f"{self.dim}, and a rank has {format_bytes(free)}.\n{self.memory_fix()}"
            )

    def foreseen_placement(self, config: Config, size: InputSize, devices: Devices) -> Placement:
        free = devices.memory or (None if config.train.launch else usable_memory() // devices.ranks)
        graph = GraphSize(size.num_nodes, 2 * size.num_edges, len(size.edges))
        return self.place(graph, Room(free, devices.ranks * config.train.hosts, devices.on_gpu))

    def estimate(self, config: Config, size: InputSize, devices: Devices) -> Resources:
        placement, row_bytes = self.foreseen_placement(config, size, devices), 4 * self.table_width(len(size.edges))
        self.require_room(size.num_nodes, placement, devices.memory)
        tables = row_bytes * (size.num_nodes + size.features.tokens)
        batch = _BATCH_COPIES * 4 * self.batch_floats(size, placement)
        on_device = placement.held + row_bytes * size.features.tokens + batch
        return Resources(
            memory=tables // placement.shards if devices.on_gpu else on_device,  # the final vectors come to the host
            disk=4 * size.num_nodes * self.dim + 2 * tables,  # as trained, and again in the version
            advice=self.memory_fix(),
            device_memory=on_device,
            checkpoint=tables,
        )


class GnnSettings(NeuralSettings):
    fanouts: Fanouts | None  #: How many neighbours to sample, with one entry for each layer.
    negatives: Repeats = 512  #: Negative samples, which many pairs share.
    temperature: Amount = 0.1  #: The softmax divides the cosines by this.
    weighted: bool = True  #: Let the edges' weights shape the means, the attention and the sampling.
    #: A walk model, `prone` or `fastrp` of the config, with the same `dim`, to start from.
    init_from: Name | None = None

    def place(self, graph: GraphSize, room: Room) -> Placement:
        return super().place(graph, room)._replace(fanouts=self.fanouts)

    def relation_floats(self, num_relations: int) -> int:
        """For each node, in the vectors that it has by relation."""
        return 0

    def inputs(self) -> Inputs:
        return super().inputs()._replace(start_from=self.init_from)

    def batch_floats(self, size: InputSize, placement: Placement) -> int:
        reach = math.prod(1 + each for each in placement.fanouts or [])
        nodes = (2 * (self.batch_size or self.LARGEST_BATCH) + self.negatives) * reach
        return self.table_width(len(size.edges)) * min(size.num_nodes, nodes)

    def estimate(self, config: Config, size: InputSize, devices: Devices) -> Resources:
        needs, num_arcs = super().estimate(config, size, devices), 2 * size.num_edges
        vectors, by_relation = (4 * size.num_nodes * each for each in (self.dim, self.relation_floats(len(size.edges))))
        # Each rank has its own copy of the layer that it reads and the one that it writes.
        layers = vectors + (by_relation or vectors) if self.foreseen_placement(config, size, devices).fanouts else 0
        return needs._replace(
            disk=needs.disk + 2 * by_relation, temp_disk=devices.ranks * layers + num_arcs * _ARC_BYTES
        )
