"""What the algorithms share that embed the whole graph by a few sparse products."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from graphmill.config.model import Inputs
from graphmill.config.resources import Devices, InputSize, Resources
from graphmill.config.schema import Config
from graphmill.runtime.arrays import Array
from graphmill.train.algorithm import Fitted, LocalAlgorithm

if TYPE_CHECKING:
    from scipy import sparse

    from graphmill.dataset.view import Dataset


class Spectral(LocalAlgorithm):
    dim: int = Field(128, ge=2, le=4096)  #: The length of each vector.
    weighted: bool = True  #: Follow the edges' weights. With false, every neighbour counts the same.
    warm_start: bool = True  #: Turn the vectors into the previous version's space. They are still fitted afresh.
    carry_days: int = Field(7, ge=0, le=700_000)  #: How long a warm model keeps a node that has left the graph.

    @abstractmethod
    def embed(self, adjacency: "sparse.csr_array", keys: Array) -> Array:
        """`keys` has a random number for each node, which is the same on every day."""

    def inputs(self) -> Inputs:
        return Inputs(warm_share=1 if self.warm_start else None, carry_days=self.carry_days)

    def training_settings(self) -> dict[str, Any]:
        warm = "warm_start", "carry_days"
        return {key: value for key, value in super().training_settings().items() if key not in warm}

    def table_shape(self, relations: list[str]) -> str:
        return f"{self.algorithm} x {self.dim}"

    def estimate(self, config: Config, size: InputSize, devices: Devices) -> Resources:
        vectors = 4 * size.num_nodes * self.dim
        return Resources(3 * vectors + 96 * size.num_edges, vectors, "Lower dim, or use a walk model on several hosts.")

    def prepare(self) -> None:
        from graphmill.models.spectral.linalg import compile_kernels

        compile_kernels()

    def fit(self, dataset: "Dataset") -> Fitted:
        adjacency = dataset.adjacency(self.weighted)
        known = np.diff(adjacency.indptr) > 0
        vectors = self.embed(adjacency, dataset.node_keys())
        return Fitted(vectors=dataset.by_type(vectors), known=dataset.by_type(known))
