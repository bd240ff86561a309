"""How much each pair of a user and an item is worth to a target. A pair is worth as much as its best event."""

import numpy as np
from scipy import sparse

from graphmill.dataset.interactions import Evidence
from graphmill.dataset.log import Log
from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import with_data

_PRIOR_USERS = 3  # of average worth, which every item is taken to have had
_WEAK_SHARE = 0.5  # of its item's mean worth, for a pair without the target


def best_of_pairs(pairs: Array, events: Array, worth: Array) -> Array:
    """The highest worth among the events of each of the ascending `pairs`, or 0. Both are `pair_keys`."""
    best, places = np.zeros(len(pairs), np.float32), np.searchsorted(pairs, events)
    is_wanted = np.append(pairs, -1)[places] == events
    np.maximum.at(best, places[is_wanted], worth[is_wanted].astype(np.float32))
    return best


def mean_worth(log: Log) -> Array:
    """For each item, over its users. With one event as the target, it is the share of them who went on to that."""
    totals, users = log.total(lambda shard: shard.by_item(shard.votes * _worth_of(shard))), log.degrees
    average = max(totals.sum() / max(users.sum(), 1e-30), 1e-6)
    means: Array = (totals + _PRIOR_USERS * average) / (users + _PRIOR_USERS)
    return means.astype(np.float32)


def by_worth(evidence: Evidence, pairs: sparse.csr_array, means: Array) -> sparse.csr_array:
    """A matrix with the cells of the evidence, times their worth. `means` is from `mean_worth`.

    A pair without the target stays in as a weak label, since targets are often few. It counts for next to nothing if
    its item is one that people only look at, and all such pairs together count for less than those with the target.
    """
    worth = _worth_of(evidence)
    return with_data(pairs, pairs.data * np.where(worth > 0, worth, _WEAK_SHARE * means[pairs.indices]))


def popularity_by_worth(log: Log, half_life: float | None, damped: bool = True) -> Array:
    """`log.popularity`, in which each user counts by what they were worth, if the log has a target."""
    if not log.has_worth:
        return log.popularity(half_life, damped)

    def of_shard(shard: Evidence, means: Array) -> Array:
        return shard.by_item(by_worth(shard, shard.matrix(False, half_life), means).data)

    totals: Array = log.total(of_shard, means=mean_worth(log))
    return totals.astype(np.float32)


def _worth_of(evidence: Evidence) -> Array:
    assert evidence.worth is not None
    return evidence.worth
