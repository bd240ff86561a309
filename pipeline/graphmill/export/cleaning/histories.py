"""Emptying deleted users' rows among the histories and features that a recommender stores. Those rows have no ID."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from graphmill.runtime.arrays import Array
from graphmill.store.location import Location
from graphmill.store.weights import Weights, read_weight, weight_names


def emptied_histories(folder: Location, weights: Weights, removed: dict[str, Array]) -> Iterator[tuple[str, Any]]:
    """The arrays that change, by name. `removed` has the indices that each type's nodes were trained with."""
    names = weight_names(weights.arrays)
    for kind, users in removed.items():
        for task in (name for name in names if name.startswith(f"task-{kind}-") and len(users)):
            number, by_history = read_weight(folder, weights.arrays, task)
            for prefix in ("history", "user_tokens") if by_history else ():
                own = [name for name in names if name.startswith(f"{number}-{prefix}")]
                yield from _without_users({name: read_weight(folder, weights.arrays, name) for name in own}, users)


def _without_users(arrays: dict[str, Any], users: Array) -> Iterator[tuple[str, Any]]:
    """One of the arrays is a sparse matrix with a row for each user, and any others run beside its values."""
    for name, matrix in ((name, each) for name, each in arrays.items() if sparse.issparse(each)):
        lengths = np.diff(matrix.indptr)
        is_kept = ~np.isin(np.arange(len(lengths)), users)
        stays = np.repeat(is_kept, lengths)
        offsets = np.append(0, (lengths * is_kept).cumsum()).astype(matrix.indptr.dtype)
        yield name, sparse.csr_array((matrix.data[stays], matrix.indices[stays], offsets), matrix.shape)
        yield from ((other, values[stays]) for other, values in arrays.items() if other != name)
