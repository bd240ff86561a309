"""DeepWalk (Perozzi et al. 2014)."""

from graphmill.models.skipgram.base import WalkModel


class DeepWalk(WalkModel):
    """Skip-gram on random walks."""
