"""ProNE (Zhang et al. 2019)."""

from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from graphmill.models.spectral.base import Spectral
from graphmill.runtime.arrays import Array

if TYPE_CHECKING:
    from scipy import sparse


class ProNe(Spectral):
    """Factorizes the edges, and then spreads the factors over the graph."""

    SEARCH_SPACE: ClassVar = {"iterations": [1, 2, 3, 6]}

    iterations: int = Field(3, ge=1, le=100)  #: Power iterations of the randomized SVD.

    def embed(self, adjacency: "sparse.csr_array", keys: Array) -> Array:
        from graphmill.models.spectral.methods import prone

        return prone(adjacency, keys, self.dim, self.iterations)
