"""A recommender's log and its stored arrays, without a run."""

from types import SimpleNamespace

import numpy as np

from graphmill.dataset.interactions import Interactions
from graphmill.dataset.log import Log
from graphmill.spark.workers import Workers


def stored_model(arrays):
    """What a scorer reads, with these arrays in memory."""
    return SimpleNamespace(array_names=arrays, array=arrays.__getitem__, rows=arrays.__getitem__)


def log_from(events):
    """A log of one shard, which is in memory."""
    workers, num_users = Workers(), events.shape[0]
    stored = workers.map([events], Interactions.columns)
    return Log(workers, stored, lambda _: events, np.array([0, num_users]), events, np.arange(num_users))
