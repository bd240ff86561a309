"""The signals and columns of a stored blend that does not name them. These lists are a format, and never change."""

from collections.abc import Mapping
from typing import Any

from graphmill.models.recommenders.signals.base import encode_names
from graphmill.models.recommenders.signals.other_model import signal_names

_SCORED = ["item_knn", "item_knn on recent items", "trending item_knn", "transitions"]
_SCORED += ["ease", "ease on recent items", "trending ease", "low rank"]
_TIMED = {"trending item_knn", "transitions", "trending ease"}
_OF_ITEM = ["popularity now", "popularity of the season", "popularity", "repeat rate", "age"]
_OF_HISTORY = ["weight lately", "age", "reciprocal rank", "rank", "size", "mean weight", "idle time"]


def with_names(arrays: Mapping[str, Any], others: list[str]) -> Mapping[str, Any]:
    """A blend's arrays, with `signals` and `ranker_columns` among them."""
    if "signals" in arrays:
        return arrays
    scored = [name for name in _SCORED if "transitions" in arrays or name not in _TIMED]
    signals = [*scored, "popular", "item", "own history", "history"]
    models = signal_names(others, taken=signals)
    columns = [
        *((name, "score") for name in [*scored, *models, "popular", "own history"]),
        *((name, "root") for name in scored),
        *((name, "gap to the best") for name in models),
        *(("item", feature) for feature in _OF_ITEM),
        *(("history", feature) for feature in _OF_HISTORY),
    ]
    return {**arrays, "signals": encode_names(signals), "ranker_columns": encode_names(columns)}
