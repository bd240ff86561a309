"""The config as a run's other trainings see it: with nothing held out, or with more."""

from typing import Any

from graphmill.config.schema import Config

VALIDATION_SHARE = 0.1  # of the training data, which is set aside as the latest period


def _with_split(config: Config, evaluate: dict[str, Any], sessions: dict[str, Any]) -> Config:
    changed = config.sessions and config.sessions.model_copy(update=sessions)
    return config.model_copy(update={"evaluate": config.evaluate.model_copy(update=evaluate), "sessions": changed})


def without_holdout(config: Config) -> Config:
    return _with_split(config, {"holdout": None}, {"test_days": None, "test_fraction": None})


def with_more_held_out(config: Config) -> Config:
    """Also holds out the latest period of the rest, from the data that the members learn from."""
    gates, sessions = config.evaluate, config.sessions
    learnt = {config.models[name].inputs().data for name in config.members or config.models}
    of_edges: dict[str, Any] = {}
    if "edges" in learnt:
        fraction = VALIDATION_SHARE + (gates.fraction if gates.holdout else 0)
        of_edges = {"holdout": gates.holdout or _listed_relation(config), "fraction": fraction}
    of_sessions: dict[str, Any] = {}
    if sessions and "sessions" in learnt:
        fraction = VALIDATION_SHARE + (sessions.test_fraction or 0)
        of_sessions = {"test_days": 2 * sessions.test_days} if sessions.test_days else {"test_fraction": fraction}
    return _with_split(config, of_edges, of_sessions)


def _listed_relation(config: Config) -> str:
    """The first that joins the two types of a list, and best of a list whose model has members."""
    models = sorted(config.models.values(), key=lambda model: not model.inputs().members)
    edges = config.learnt_edges
    joining = (
        name
        for model in models
        for each in model.topk.values()
        for name, relation in edges.items()
        if {relation.src_type, relation.dst_type} == {each.from_, each.to}
    )
    return next(joining, next(iter(edges)))
