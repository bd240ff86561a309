"""`blend`'s chances for items and users with no events, of which its rankers have seen few or none."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphmill.dataset.interactions import Histories
from graphmill.models.recommenders.signals import Candidates
from graphmill.models.recommenders.signals.base import SCORE
from graphmill.models.recommenders.signals.content import NewContent, SimilarContent, asks_only_for_new
from graphmill.models.recommenders.signals.peers import PeerItems
from graphmill.models.recommenders.validation import Validation
from graphmill.runtime.arrays import Array

_ENOUGH_EXAMPLES = 300
_MIN_EXPONENT, _MAX_EXPONENT = 0.1, 2
_MIN_COSINE = 0.01


def cosine_exponent(validation: Validation) -> Array:
    """A new item's chance is multiplied by its cosine with the history, to this power.

    That orders new items by content where the ranker could not learn to, as hardly any was taken in the latest period.
    """
    num_examples = np.count_nonzero(validation.past.degrees[validation.truth.indices] == 0)
    return np.array([max(_MIN_EXPONENT, _MAX_EXPONENT * (1 - num_examples / _ENOUGH_EXAMPLES))], np.float32)


def with_newcomers(
    chances: Array, candidates: Candidates, histories: Histories, targets: Array, arrays: Mapping[str, Any]
) -> Array:
    """The rankers' chances, changed for the items that have no users and the users who have no items.

    `targets` are all the items that the lists may hold.
    """
    if NewContent.array in arrays:
        has_no_users, cosines = candidates.select([(NewContent.name, "has no users"), (NewContent.name, "cosine")]).T
        if asks_only_for_new(arrays, targets):
            # Among new items it counts whom they suit. By their chances, one sale would outweigh any content.
            return np.where(cosines > _MIN_COSINE, cosines, _MIN_COSINE * chances)
        chances = chances * cosines.clip(_MIN_COSINE, 1) ** (has_no_users * arrays["cosine_exponent"])
    if SimilarContent.array in arrays:
        # Behaviour says nothing about a history in which no item has users, such as a session on a new item's page.
        has_only_new = (histories.weights @ arrays["item_users"] == 0)[candidates.users]
        cosines = candidates.select([(SimilarContent.name, SCORE)])[:, 0]
        chances = np.where(has_only_new, chances * cosines.clip(_MIN_COSINE, 1) ** _MAX_EXPONENT, chances)
    if PeerItems.array in arrays:
        has_no_items = np.diff(histories.weights.indptr) == 0
        by_peers = np.exp(candidates.select([(PeerItems.name, "log chance")])[:, 0])
        chances = np.where(has_no_items[candidates.users], by_peers, chances)
    return chances
