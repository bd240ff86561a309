"""What the trainer reads of a model that learns a vector for each type of edge. Imports no torch."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from pydantic import Field

from graphmill.config.base import Amount, Repeats
from graphmill.config.model import Inputs
from graphmill.config.resources import Devices, InputSize, Resources
from graphmill.config.schema import Config
from graphmill.train.settings.neural import NeuralSettings
from graphmill.train.settings.placement import GraphSize, Placement

Rows = Any  # a matrix of NumPy's, or of torch's
Join = Callable[[list[Rows]], Rows]  # puts matrices side by side

_FACT_BYTES = 12  # mapped from the temp folder
_NODE_BYTES = 16  # for drawing negatives, in each direction
_WANTED_STEPS, _MOST_EPOCHS = 2500, 50


class FactSettings(NeuralSettings):
    """A fact's score is the dot product of its target's vector with a query, made from its source and its type."""

    USUAL_EPOCHS, LARGEST_BATCH = 10, 1024
    ON_SPHERE: ClassVar[bool] = False  # whether the nodes' vectors have the length 1
    SCORE_SCALE: ClassVar[float] = 1  # in the softmax

    negatives: Repeats = 1024  #: Negative samples, which many pairs share.
    learning_rate: Amount = 0.2  #: The peak learning rate.
    #: The weight of the penalty on the cubes of a fact's vectors (N3).
    regularization: float = Field(0.05, ge=0, le=100)

    @abstractmethod
    def query(self, nodes: Rows, edges: Rows, join: Join) -> Rows:
        """From the vectors of some nodes, and that of each one's edge type."""

    def squares(self, vectors: Rows) -> Rows:
        """Of the size of each number, for the penalty."""
        return vectors * vectors

    def inputs(self) -> Inputs:
        return super().inputs()._replace(edge_types=True)

    def usual_epochs(self, steps_per_epoch: int) -> int:
        """A sparse graph needs many, since a node is met only a few times in each."""
        return max(super().usual_epochs(steps_per_epoch), min(math.ceil(_WANTED_STEPS / steps_per_epoch), _MOST_EPOCHS))

    def table_bytes(self, graph: GraphSize) -> int:
        """Adagrad keeps a sum for each value."""
        return graph.nodes * (8 * self.dim + 1)

    def batch_floats(self, size: InputSize, placement: Placement) -> int:
        return self.dim * (6 * (self.batch_size or self.LARGEST_BATCH) + 2 * self.negatives * len(size.edges))

    def estimate(self, config: Config, size: InputSize, devices: Devices) -> Resources:
        needs, vectors = super().estimate(config, size, devices), 4 * size.num_nodes * self.dim
        return needs._replace(
            memory=needs.memory + 2 * _NODE_BYTES * size.num_nodes * len(size.edges),
            checkpoint=2 * needs.checkpoint,
            temp_disk=devices.ranks * vectors + 2 * _FACT_BYTES * size.rows,
        )
