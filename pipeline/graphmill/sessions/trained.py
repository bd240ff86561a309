"""A run's session model before it is published, for the stages that evaluate and export it."""

from graphmill.config.neural import SrGnn
from graphmill.sessions.recommender import Recommender
from graphmill.store.chunks import chunks_of, read_chunk_ids, read_vectors, read_weights
from graphmill.store.outputs import NodeType
from graphmill.store.run import Run


def item_type(run: Run) -> NodeType:
    assert run.config.sessions
    return run.graph.output.type_named(run.config.sessions.item_type)


def trained_recommender(run: Run, model: str) -> Recommender:
    """Its items are numbered by index, as in the stored sessions."""
    settings = run.config.models[model]
    assert isinstance(settings, SrGnn)
    parts = ((read_chunk_ids(run, chunk), *read_vectors(run, model, chunk)) for chunk in chunks_of(run, item_type(run)))
    return Recommender(read_weights(run, model), settings.max_clicks, parts)
