"""ComplEx (Trouillon et al. 2016), with a vector for each direction and the N3 penalty (Lacroix et al. 2018)."""

from pydantic import Field

from graphmill.models.neural.facts import FactModel
from graphmill.train.settings.facts import Join, Rows


class ComplEx(FactModel):
    """A vector is complex numbers: their real halves, and then their imaginary ones. An edge type multiplies them."""

    dim: int = Field(128, ge=2, le=4096, multiple_of=2)

    def query(self, nodes: Rows, edges: Rows, join: Join) -> Rows:
        (real, imaginary), (edge_real, edge_imaginary) = self._halves(nodes), self._halves(edges)
        return join([real * edge_real - imaginary * edge_imaginary, real * edge_imaginary + imaginary * edge_real])

    def squares(self, vectors: Rows) -> Rows:
        real, imaginary = self._halves(vectors * vectors)
        return real + imaginary

    def _halves(self, vectors: Rows) -> tuple[Rows, Rows]:
        return vectors[:, : self.dim // 2], vectors[:, self.dim // 2 :]
