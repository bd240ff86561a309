"""node2vec (Grover and Leskovec 2016)."""

from pydantic import Field

from graphmill.models.skipgram.base import WalkModel


class Node2Vec(WalkModel):
    """Skip-gram on random walks that are biased by where they came from."""

    p: float = Field(1.0, ge=1e-6, le=1e6)  #: The return parameter. A higher value makes a step back less likely.
    q: float = Field(1.0, ge=1e-6, le=1e6)  #: The in-out parameter. A higher value keeps a walk near its last node.
