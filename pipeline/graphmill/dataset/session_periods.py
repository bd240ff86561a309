"""The latest period of the training sessions, and the one before it. A burst of sessions cannot fill either."""

import numpy as np
from pyspark.sql import DataFrame

from graphmill.dataset.votes import count_votes
from graphmill.spark.jobs import collect, query
from graphmill.store.splits import LATEST_SHARE, Split


def find_session_periods(clicks: DataFrame, sample_every: int) -> dict[Split, tuple[int, int, int]]:
    """The time, file and line at which the first session of each period ends. A period with no session is left out."""
    sample = collect(query(clicks.sparkSession, "sample_sessions", {"clicks": clicks}, sample_every=sample_every))
    newest_first = sorted(sample, key=lambda session: tuple(session.ending), reverse=True)
    sessions = np.arange(len(sample)).repeat([len(each.items) for each in newest_first])
    _, accounts = np.unique([each.account for each in newest_first], return_inverse=True)
    _, items = np.unique([item for each in newest_first for item in each.items], return_inverse=True)
    times = np.array([each.ending.time for each in newest_first], np.int64)
    votes = np.bincount(sessions, count_votes(accounts[sessions], items, times[sessions])).clip(max=1)

    starts, taken = {}, 0
    for split in (Split.latest, Split.second_latest):
        votes_so_far = votes[taken:].cumsum()
        if count := int(np.count_nonzero(votes_so_far <= round(LATEST_SHARE * votes[taken:].sum(), 6))):
            taken += count
            starts[split] = tuple(newest_first[taken - 1].ending)
    return dict(reversed(starts.items()))  # oldest first, as a later period overrides an earlier one
