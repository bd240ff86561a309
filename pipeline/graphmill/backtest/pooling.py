"""Means and intervals over one or more days. A user who comes on several days is one unit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.backtest.day import MODEL, Measured
from graphmill.ranking.measures import margin
from graphmill.runtime.arrays import Array


def pool(days: Sequence[Measured]) -> dict[str, Any]:
    """A margin is half of a 95% interval. `lead` is how far the model's NDCG lies above that contender's."""
    users = pc.dictionary_encode(pa.concat_arrays([day.owners for day in days])).indices.to_numpy()
    found: dict[str, Any] = {"users": len(np.unique(users))}
    if not len(users):
        return found
    own = np.concatenate([day.measures[MODEL].ndcg for day in days])
    for name in (name for name in days[0].measures if all(name in day.measures for day in days)):
        recall, ndcg = (np.concatenate(each) for each in zip(*(day.measures[name] for day in days), strict=True))
        measures = {"recall": recall, "ndcg": ndcg} | ({} if name == MODEL else {"lead": own - ndcg})
        found[name] = {}
        for key, values in measures.items():
            found[name] |= {key: round(float(values.mean()), 4), f"{key}_margin": round(user_margin(values, users), 4)}
    return found


def user_margin(values: Array, users: Array) -> float:
    """The margin of the mean of all values, where those of one user are not independent. Users count from 0."""
    # The mean is a ratio of two sums over users. To first order, its error is the mean of these terms.
    deviations = np.bincount(users, values - values.mean())
    return margin(deviations * len(deviations) / len(values))
