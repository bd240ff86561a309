"""FastRP (Chen et al. 2019)."""

from typing import TYPE_CHECKING, Annotated, ClassVar

from pydantic import Field, field_validator

from graphmill.models.spectral.base import Spectral
from graphmill.runtime.arrays import Array

if TYPE_CHECKING:
    from scipy import sparse


class FastRp(Spectral):
    """Averages random vectors over each node's surroundings."""

    SEARCH_SPACE: ClassVar = {"step_weights": [[1, 1], [0, 1, 1], [0, 1, 2, 1], [0, 1, 1, 1, 1], [0, 0, 0, 1, 1, 1, 1]]}

    #: How much the nodes count that a walk reaches in one step, in two, and so on.
    step_weights: list[Annotated[float, Field(ge=0, le=1e9)]] = Field([0.0, 1.0, 1.0], max_length=64)

    @field_validator("step_weights")
    @classmethod
    def _some_step_counts(cls, weights: list[float]) -> list[float]:
        if not any(weights):
            raise ValueError("no step has a weight above 0. Give one to at least one step, as in [0, 1, 1].")
        return weights

    def embed(self, adjacency: "sparse.csr_array", keys: Array) -> Array:
        from graphmill.models.spectral.methods import fast_random_projection

        return fast_random_projection(adjacency, keys, self.dim, self.step_weights)
