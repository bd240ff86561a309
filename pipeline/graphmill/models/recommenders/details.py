"""The ranker's columns that only help where it has many users to learn from. With few, it would fit their noise."""

from graphmill.models.recommenders.signals import Candidates
from graphmill.models.recommenders.signals.low_rank import FineRank
from graphmill.models.recommenders.signals.neighbors import ItemKnn
from graphmill.models.recommenders.signals.own_history import HistoryStatistics

MIN_USERS_FOR_DETAILS = 5000
DETAILS = {
    (ItemKnn.name, "concentration"),
    (ItemKnn.name, "norm of links"),
    (ItemKnn.name, "own share"),
    (HistoryStatistics.name, "mean popularity"),
    (FineRank.name, "cosine"),
}


def learnable(candidates: Candidates, num_users: int) -> Candidates:
    """With only the columns that a ranker can learn from so many users."""
    columns = [column for column in candidates.columns if num_users >= MIN_USERS_FOR_DETAILS or column not in DETAILS]
    return candidates._replace(features=candidates.select(columns), columns=columns)
