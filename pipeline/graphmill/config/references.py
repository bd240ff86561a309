"""What models, lists and sinks name in the rest of the config. Each function returns what is wrong, or nothing."""

import re
from collections.abc import Collection, Mapping

from graphmill.config.delivery import Sink
from graphmill.config.edges import Relation, directions_between
from graphmill.config.model import ModelSettings
from graphmill.config.sessions import SESSION, SESSIONS, USER, Sessions
from graphmill.config.topk import TopK
from graphmill.errors import suggest


def problem_with_shadows(name: str, models: Mapping[str, ModelSettings]) -> str | None:
    if all(model.shadow for model in models.values()):
        return "every model is a shadow, and a version needs one that cannot be left out. Remove shadow from one."
    inputs = models[name].inputs()
    for base in () if models[name].shadow else inputs.models:
        if base in models and models[base].shadow:
            return (
                f'{"members" if base in inputs.members else "init_from"} names "{base}", which is a shadow and may be '
                f'left out. Remove shadow from "{base}", or make this model a shadow too.'
            )
    return None


def problem_with_rules(model: ModelSettings, settings: TopK, listed_types: Collection[str]) -> str | None:
    if settings.same and model.lists_next_items(settings):
        return "same compares two nodes, and a next-item list is for a session. Remove it."
    if settings.max_lists and settings.new_items:
        return "new_items spreads new nodes over all lists, and max_lists limits that. Remove one of the two."
    if both := [name for name in settings.only if name in settings.exclude]:
        return f'"{both[0]}" is under both only and exclude. Remove it from one.'
    for (kind, column), key in settings.columns.items():
        if kind not in listed_types:
            return f'{key} needs a file with the column "{column}" for each {kind}. Name it in nodes.{kind}.path.'
    return None


def problem_with_edge_type(model: ModelSettings, settings: TopK, edges: Mapping[str, Relation]) -> str | None:
    """`edges` are the relations that are learnt from. Only the data can tell which edge types a column has."""
    if not model.inputs().edge_types:
        return settings.edge_type and f"{model.algorithm} ignores edge types. Remove edge_type, or use complex."
    if settings.edge_type is None and settings.from_ == settings.to:
        return None  # a list of similar nodes
    joining = [way.relation for way in directions_between(dict(edges), settings.from_, settings.to)]
    has_column = any(edges[name].edge_type is not None for name in joining)
    if not joining:
        return f"no relation leads from {settings.from_} to {settings.to}, so there is no edge to predict. Remove it."
    if settings.edge_type is None and (has_column or len(joining) > 1):
        return f"several types of edge join {settings.from_} to {settings.to}. Name one in edge_type."
    if settings.fallback and has_column and settings.edge_type not in joining:
        return "fallback lists what is popular over all edge types, and this list is for one. Remove fallback."
    if settings.edge_type is not None and not has_column and settings.edge_type not in joining:
        return f'edge_type is "{settings.edge_type}", which is no such relation. {suggest(settings.edge_type, joining)}'
    return None


def problem_with_ends(
    model: ModelSettings,
    settings: TopK,
    node_types: list[str],
    edges: Mapping[str, Relation],
    sessions: Sessions | None,
) -> str | None:
    if model.inputs().data == SESSIONS and sessions:
        if settings.to != (items := sessions.item_type):
            return f'to is "{settings.to}", but {model.algorithm} knows only items. Set to: {items}.'
        if settings.from_ != settings.to:
            return _problem_with_next_items(sessions, model, settings)
    for key, kind in (("from", settings.from_), ("to", settings.to)):
        if kind not in node_types:
            return f'{key} is "{kind}", which is no type of the graph. {suggest(kind, node_types)}'
    for key, name in _named_relations(settings):
        if name not in edges:
            return f'{key} has "{name}", which is no relation. {suggest(name, edges)}'
        if {edges[name].src_type, edges[name].dst_type} != {settings.from_, settings.to}:
            return f'{key} has "{name}", which does not join {settings.from_} to {settings.to}. Remove it.'
    if not model.vector_dim and _needs_vectors(model, settings):
        return f"{model.algorithm} has no vectors to compare or index. Remove metric, method and publish_index."
    if settings.publish_index and settings.method == "exact":
        return "publish_index needs an index, and method exact makes none. Remove one of the two."
    return None


def _named_relations(settings: TopK) -> list[tuple[str, str]]:
    return [*(("exclude", name) for name in settings.exclude), *(("only", name) for name in settings.only)]


def _needs_vectors(model: ModelSettings, settings: TopK) -> bool:
    return (
        settings.metric != model.metric
        or (settings.method == "faiss" and not model.inputs().members)
        or settings.publish_index
    )


def _problem_with_next_items(sessions: Sessions, model: ModelSettings, settings: TopK) -> str | None:
    if settings.from_ not in sessions.owners:
        if settings.from_ in (SESSION, USER):
            return f'from is "{settings.from_}", and the log has no such column. Name it in sessions.{settings.from_}.'
        return f'from is "{settings.from_}". {suggest(settings.from_, [*sessions.owners, sessions.item_type])}'
    for key, name in (each for each in _named_relations(settings) if each[1] != SESSIONS):
        verb = "leave out" if key == "exclude" else "keep to"
        return f'{key} has "{name}", but a next-item list can {verb} only its own clicks: [{SESSIONS}].'
    if _needs_vectors(model, settings):
        return "a next-item list has the model's own scores for every item. Remove metric, method and publish_index."
    return None


def problem_with_sink(sink: Sink, lists: list[str], tables: list[str]) -> str | None:
    """`lists` and `tables` are all that the config publishes. The answer starts with the rest of the key."""
    for key, named, known in (("lists", sink.lists or [], lists), ("vectors", sink.vectors, tables)):
        for each in (each for each in named if each not in known):
            return f'.{key}: the config publishes no "{each}". {suggest(each, known)}'
    if not (sink.vectors or (lists if sink.lists is None else sink.lists)):
        return ": it has nothing to serve. Give a model a topk list, or name vectors."
    if not re.match(r"(postgres(ql)?|rediss?)://|\$\{", sink.url):
        return ".url: it must start with postgresql://, redis:// or rediss://."
    if sink.vectors and sink.url.startswith("redis"):
        return ".vectors: only Postgres takes vectors. Remove the key."
    return None
