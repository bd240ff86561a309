"""Some of a list's owners, for what is measured or planned before the export."""

import numpy as np

from graphmill.dataset.view import Dataset
from graphmill.ranking.lists.queries import make_queries
from graphmill.ranking.lists.sessions import read_batch, session_batches
from graphmill.ranking.next_items import Recommender
from graphmill.ranking.stored import TrainedModel
from graphmill.ranking.topk import Queries
from graphmill.runtime.arrays import Array
from graphmill.store.chunks import spread


def active_nodes(dataset: Dataset, type: str, most: int) -> Array:
    """Some that have edges, from the busiest to the quietest."""
    active = np.flatnonzero(dataset.degrees(type))
    return active[spread(len(active), most)]


def sample_queries(model: TrainedModel, name: str, most: int) -> Queries | None:
    run, algorithm = model.run, model.run.config.models[model.name]
    dataset, settings = Dataset.of(run), algorithm.topk[name]
    if not algorithm.lists_next_items(settings):
        owners = active_nodes(dataset, settings.from_, most)
        return make_queries(dataset, settings, model.at(settings.from_, owners)) if len(owners) else None
    # Sessions are stored in hashed order, so the first are a sample.
    for batch in (each for each in session_batches(run) if (each.model, each.name) == (model.name, name)):
        ids, clicks = read_batch(run, batch)
        if len(ids):
            return Recommender(model, settings.to).queries(clicks.first(most), settings)
    return None
