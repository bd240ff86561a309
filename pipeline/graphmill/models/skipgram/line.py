"""LINE (Tang et al. 2015)."""

from typing import Literal, Self

from pydantic import model_validator

from graphmill.config.base import Repeats
from graphmill.config.edges import open_directions
from graphmill.config.resources import InputSize
from graphmill.config.samples import Samples
from graphmill.config.schema import Config
from graphmill.models.skipgram.base import SkipGram
from graphmill.train.settings.skipgram import Component


class Line(SkipGram):
    """Skip-gram on single edges."""

    order: Literal[1, 2, "both"] = 2  #: The proximity to learn. With `both`, each has half of `dim`, at unit length.
    epochs: Repeats = 30  #: Samples for each edge and direction.

    @model_validator(mode="after")
    def _halves_are_whole(self) -> Self:
        if self.order == "both" and self.dim % 2:
            raise ValueError(f"order both gives half of dim to each order, and {self.dim} is odd. Make it even.")
        return self

    @property
    def components(self) -> list[Component]:
        dim = self.dim // 2 if self.order == "both" else self.dim
        first, second = Component("first_order", "first_order", dim), Component("input", "context", dim)
        return {1: [first], 2: [second], "both": [first, second]}[self.order]

    def samples(self) -> Samples:
        return Samples(kind="edges", weighted=self.weighted, epochs=self.epochs)

    def count_samples(self, config: Config, size: InputSize) -> tuple[int, int]:
        ways = open_directions(config.edges)
        arcs = sum(size.edges[way.relation] * (1 + config.edges[way.relation].symmetric) for way in ways)
        # One duplicate edge is enough to give a graph weights, and most input has some.
        return arcs, arcs * (self.epochs if self.weighted else 1)

    def table_shape(self, relations: list[str]) -> str:
        return f"order {self.order} x {self.dim}"
