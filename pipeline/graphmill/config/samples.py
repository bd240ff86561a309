"""What the walks stage samples for a model. Models that ask for the same samples share them."""

from typing import Literal

from graphmill.config.base import Section


class Samples(Section):
    """Random walks, single edges, or the examples in sessions."""

    kind: Literal["walks", "edges", "sessions"]
    weighted: bool = True
    walks_per_node: int = 1
    walk_length: int = 2
    p: float = 1.0
    q: float = 1.0
    metapaths: list[str] = []
    epochs: int = 1  # of edges, which are drawn afresh for each epoch if they have weights
    max_clicks: int = 1
