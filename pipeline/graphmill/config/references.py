"""What a model asks of the rest of the config. Each function returns what is wrong, or nothing."""

from typing import TYPE_CHECKING

from graphmill.config.metapath import parse_metapath
from graphmill.config.models import Metapath2Vec, SkipGram, TopK, Trainable
from graphmill.config.neural import Gnn, SrGnn
from graphmill.config.sessions import SESSION, SESSIONS, USER, Sessions
from graphmill.errors import suggest

if TYPE_CHECKING:
    from graphmill.config.schema import Config


def problem_with_model(config: "Config", model: Trainable) -> str | None:
    needed = "sessions" if isinstance(model, SrGnn) else "edges"
    if not getattr(config, needed):
        return f"{model.algorithm} trains on {needed}. Add the {needed} section."
    if model.is_supervised and not config.labels:
        return "supervised training needs labels. Add the labels section."
    if isinstance(model, Gnn) and model.init_from:
        walkers = {name: each for name, each in config.models.items() if isinstance(each, SkipGram)}
        if model.init_from not in walkers:
            return f'init_from is "{model.init_from}", which is no walk model. {suggest(model.init_from, walkers)}'
        if (dim := walkers[model.init_from].dim) != model.dim:
            return f'dim is {model.dim}, but it starts from "{model.init_from}", whose dim is {dim}. Make them equal.'
    for metapath in model.metapaths if isinstance(model, Metapath2Vec) else ():
        try:
            parse_metapath(metapath, config.edges)
        except ValueError as error:
            return str(error)
    return None


def problem_with_list(config: "Config", model: Trainable, settings: TopK) -> str | None:
    if isinstance(model, SrGnn) and config.sessions:
        if settings.to != config.sessions.item_type:
            return f'to is "{settings.to}", but srgnn has vectors only for items. Set to: {config.sessions.item_type}.'
        if settings.from_ != settings.to:
            return _problem_with_next_items(config.sessions, model, settings)
    for key, kind in (("from", settings.from_), ("to", settings.to)):
        if kind not in config.node_types:
            return f'{key} is "{kind}", which is no type of the graph. {suggest(kind, config.node_types)}'
    for name in settings.exclude:
        if name not in config.edges:
            return f'exclude has "{name}", which is no relation. {suggest(name, config.edges)}'
        if {config.edges[name].src_type, config.edges[name].dst_type} != {settings.from_, settings.to}:
            return f'exclude has "{name}", which does not join {settings.from_} to {settings.to}. Remove it.'
    if settings.publish_index and settings.method == "exact":
        return "publish_index needs an index, and method exact makes none. Remove one of the two."
    return None


def _problem_with_next_items(sessions: Sessions, model: SrGnn, settings: TopK) -> str | None:
    if settings.from_ not in sessions.owners:
        if settings.from_ in (SESSION, USER):
            return f'from is "{settings.from_}", and the log has no such column. Name it in sessions.{settings.from_}.'
        return f'from is "{settings.from_}". {suggest(settings.from_, [*sessions.owners, sessions.item_type])}'
    if others := [name for name in settings.exclude if name != SESSIONS]:
        return f'exclude has "{others[0]}", but a next-item list can leave out only its own clicks: [{SESSIONS}].'
    if settings.metric != model.metric or settings.method == "faiss" or settings.publish_index:
        return "a next-item list has the model's own scores for every item. Remove metric, method and publish_index."
    return None
