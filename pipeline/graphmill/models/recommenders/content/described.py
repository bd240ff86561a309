"""The features of one blend's items and users, as its signals are given them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphmill.config.resources import FeatureSize
from graphmill.dataset.features import Column
from graphmill.dataset.log import Log
from graphmill.models.recommenders.content.items import NEIGHBORS, NEW_NEIGHBORS, SPONSORS, Content
from graphmill.models.recommenders.content.peers import MAX_ITEMS, Peers
from graphmill.runtime.arrays import Array


def stored_bytes(features: FeatureSize, num_items: int, num_user_rows: int) -> int:
    """At most. `num_items` counts the items that have features, and `num_user_rows` the rows of such users."""
    nearest = (2 * NEIGHBORS + NEW_NEIGHBORS + SPONSORS) * num_items  # by content, and through what is trending
    peer_items = min(MAX_ITEMS * features.tokens, num_user_rows)
    return 8 * (2 * features.values + nearest + peer_items)


class Described(NamedTuple):
    content: Content | None = None
    peers: Peers | None = None

    @classmethod
    def of(
        cls, items: Sequence[Column], users: Sequence[Column], log: Log, seed: int, gated: Mapping[str, Any]
    ) -> "Described":
        """A refit is given the `gated` model's arrays. It keeps their choice of columns, which its rankers read."""
        content = Content.of(items, log.sample, seed, gated.get("content_weights")) if items else None
        if content and "content_nearest" in gated:
            content.nearest = gated["content_nearest"]
        peers = Peers.of(users, log, seed, gated.get("peer_settings")) if users else None
        return cls(content if content and len(content.items) else None, peers)

    @property
    def items(self) -> Array:
        """Those that their content can place."""
        return self.content.items if self.content else np.empty(0, np.int64)

    def arrays(self) -> dict[str, Any]:
        arrays: dict[str, Any] = {"peer_settings": self.peers.settings} if self.peers else {}
        if content := self.content:
            arrays |= {"content_weights": content.weights, "content_nearest": content.nearest}
            arrays |= {"content_items": content.items}
        return arrays
