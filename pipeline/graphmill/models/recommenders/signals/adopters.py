"""A signal that tells the users who take items when they are new from those who wait."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphmill.dataset.interactions import decay
from graphmill.models.recommenders.signals.base import Pairs, Signal, Span, Training
from graphmill.runtime.arrays import Array, pair_keys
from graphmill.runtime.sparse import keys_of, rows_of

_EARLY_HALF_LIFE = 0.02  # of the time from an item's first event to the user's
_YOUNG_HALF_LIFE = 0.035  # of the time since an item's first event
_SHRINKAGE = 0.5  # items, so that a short history says less


class EarlyAdopters(Signal):
    """The share of a user's recent items that were new when the user took them, and that times the item's youth.

    An item with no events is as young as can be, so the ranker can learn whom to show the catalogue's new items.
    """

    name, array = "early adopter", "item_ages"

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        return {cls.array: training.log.item_ages} if training.timed else {}

    @classmethod
    def prepare(cls, arrays: Mapping[str, Any]) -> dict[str, Any]:
        return {"item_youths": decay(arrays[cls.array], _YOUNG_HALF_LIFE)}

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        batch, item_ages = self.batch, self.arrays[self.array]
        earliness, recent = (
            decay(item_ages[batch.own_items] - batch.histories.ages, _EARLY_HALF_LIFE),
            batch.span(Span.RECENT),
        )
        places = np.searchsorted(pair_keys(batch.own_users, batch.own_items), keys_of(recent))
        early, total = (
            np.bincount(rows_of(recent), each, batch.num_users)
            for each in (recent.data * earliness[places], recent.data)
        )
        shares = pairs.by_user(early / (total + _SHRINKAGE))
        return {"share": shares, "share times youth": shares * self.arrays["item_youths"][pairs.items]}
