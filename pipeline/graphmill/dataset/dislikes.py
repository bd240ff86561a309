"""Which dislikes still stand. All the events between two nodes are in one block, whatever their relation."""

import numpy as np
import pyarrow as pa

from graphmill.config.edges import Relation
from graphmill.dataset.workspace import Workspace
from graphmill.runtime.arrays import Array, pair_keys

_NEVER = np.iinfo(np.int64).max
_DAY = 86_400_000_000  # in microseconds


def in_disliked_pair(space: Workspace, rows: pa.RecordBatch, src: Array, dst: Array) -> Array:
    """For each row, whether its pair has a dislike that no later row takes back. `src` and `dst` number the nodes.

    A row takes a dislike back only if it is known to be later, so the dislike wins a tie, or where a time is missing.
    """
    relations, settings = rows["relation"].to_numpy(), list(space.relations.values())
    weights = rows["weight"].to_numpy()
    times = rows["time"].to_numpy() if "time" in rows.schema.names else np.zeros(len(rows), np.int64)

    # Each pair gets one key in all relations, whichever way they point.
    turned = ~np.array([_is_one_way(each, settings) for each in settings])[relations] & (src > dst)
    keys = pair_keys(np.where(turned, dst, src), np.where(turned, src, dst))
    is_dislike = weights < 0
    pairs = np.unique(keys[is_dislike])
    if not len(pairs):
        return np.zeros(len(rows), bool)
    pair_of = np.searchsorted(pairs, keys).clip(max=len(pairs) - 1)
    has_dislike = pairs[pair_of] == keys

    # A dislike that has only the date of its partition may be from the end of that day.
    leeway = np.array([_DAY - 1 if each.time is None else 0 for each in settings])[relations]
    disliked_at = np.full(len(pairs), -_NEVER)
    np.maximum.at(disliked_at, pair_of[is_dislike], np.where(times == 0, _NEVER, times + leeway)[is_dislike])

    # A relation that serves only in `exclude` may be a log of what was shown, which says nothing of the user's mind.
    tells_taste = np.array([each.learn or each.has_dislikes for each in settings])[relations]
    takes_back = has_dislike & tells_taste & (weights > 0) & (times != 0) & (times > disliked_at[pair_of])
    stands = np.bincount(pair_of[takes_back], minlength=len(pairs)) == 0
    is_disliked: Array = has_dislike & stands[pair_of]
    return is_disliked


def _is_one_way(relation: Relation, relations: list[Relation]) -> bool:
    """Where arrows join nodes of one type, what `b` does says nothing of `a`'s dislike of `b`."""
    ends = relation.src_type, relation.dst_type
    return ends[0] == ends[1] and all(each.directed for each in relations if (each.src_type, each.dst_type) == ends)
