"""Emptying deleted users' rows among the histories and features of a recommender, and the rules of a list.

Those rows have no ID. The arrays grow with the log, so each is read and changed a part at a time, as it is written.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from graphmill.runtime.arrays import Array
from graphmill.runtime.pieces import PiecedArray, PiecedMatrix
from graphmill.runtime.sparse import ranges
from graphmill.store.list_rules import BY_OWNER, ListRules
from graphmill.store.location import Location
from graphmill.store.mapped import pieced_array
from graphmill.store.weights import Weights, read_weight, weight_names


def emptied_histories(folder: Location, weights: Weights, removed: dict[str, Array]) -> Iterator[tuple[str, Any]]:
    """The arrays that change, by name. `removed` has the indices that each type's nodes were trained with."""
    names = weight_names(weights.arrays)
    for kind, users in removed.items():
        for task in (name for name in names if name.startswith(f"task-{kind}-") and len(users)):
            number, by_history = read_weight(folder, weights.arrays, task)
            for prefix in ("history", "user_tokens") if by_history else ():
                own = [name for name in names if name.startswith(f"{number}-{prefix}")]
                arrays = {name: read_weight(folder, weights.arrays, name, pieced_array) for name in own}
                yield from _without_users(arrays, np.unique(users))


def emptied_rules(folder: Location, rules: ListRules, removed: dict[str, Array]) -> Iterator[tuple[str, Any]]:
    """Likewise among what a list's rules keep of each owner."""
    owners = np.unique(removed.get(str(rules.owner_type), []))
    for name in sorted(weight_names(rules.arrays) & set(BY_OWNER)) if len(owners) else ():
        yield from _without_users({name: read_weight(folder, rules.arrays, name, pieced_array)}, owners)


def _without_users(arrays: dict[str, Any], users: Array) -> Iterator[tuple[str, Any]]:
    """One of the arrays is a sparse matrix with a row for each user, and any others run beside its values."""
    for name, matrix in ((name, each) for name, each in arrays.items() if isinstance(each, PiecedMatrix)):
        rows = users[users < matrix.shape[0]]
        entries = ranges(matrix.indptr[rows], matrix.indptr[rows + 1])
        data, indices = _without(matrix.data, entries), _without(matrix.indices, entries)
        yield name, PiecedMatrix(data, indices, _closed_up(matrix.indptr, entries), matrix.shape)
        yield from ((other, _without(values, entries)) for other, values in arrays.items() if other != name)


def _without(array: PiecedArray, entries: Array) -> PiecedArray:
    """`entries` ascend."""
    bounds = np.searchsorted(entries, array.starts)

    def piece(number: int) -> Array:
        return np.delete(array.piece(number), entries[bounds[number] : bounds[number + 1]] - array.starts[number])

    return PiecedArray(np.diff(array.starts - bounds).tolist(), piece, array.dtype)


def _closed_up(indptr: PiecedArray, entries: Array) -> PiecedArray:
    """Each row starts as much earlier as there are removed entries before it."""

    def piece(number: int) -> Array:
        starts: Array = indptr.piece(number) - np.searchsorted(entries, indptr.piece(number))
        return starts

    return PiecedArray(np.diff(indptr.starts).tolist(), piece, indptr.dtype)
