"""The parts of a later log that are scored by themselves: some of its users, or some of its items."""

import numpy as np

from graphmill.backtest.histories import History
from graphmill.runtime.arrays import Array

ALL = "all"
SEGMENTS = {
    ALL: "all",
    "new_users": "new users",
    "light_users": "light users",
    "heavy_users": "heavy users",
    "new_items": "new items",
    "tail_items": "tail items",
}
_HEAD_SHARE = 0.2  # of the items with a history


def segment_masks(history: History, owners: Array, items: Array) -> dict[str, Array]:
    """Which pairs of an owner and an item are in each segment. Either may have a number that the version lacks."""
    of_owner, of_item = _counts_at(history.owner_counts, owners), _counts_at(history.item_counts, items)
    return {
        ALL: np.ones(len(owners), bool),
        "new_users": of_owner == 0,
        "light_users": (of_owner > 0) & (of_owner <= _quantile(history.owner_counts, 0.5)),
        "heavy_users": of_owner > _quantile(history.owner_counts, 0.5),
        "new_items": of_item == 0,
        "tail_items": (of_item > 0) & (of_item <= _quantile(history.item_counts, 1 - _HEAD_SHARE)),
    }


def _counts_at(counts: Array, indices: Array) -> Array:
    is_known = (indices >= 0) & (indices < len(counts))
    return np.where(is_known, counts[np.where(is_known, indices, 0)], 0)


def _quantile(counts: Array, share: float) -> float:
    """Among those that have a history."""
    return float(np.quantile(counts[counts > 0], share)) if counts.any() else 0
